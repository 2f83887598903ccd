"""The SHA-256 of a model's weights: of the row-major bytes of its `state_dict`, end to end."""

import ctypes
import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from . import run, values
from .torch_private import Holder

_CAN_HOLD_NAN = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


class Weights(NamedTuple):
    """An `IndexedModel` of evidence.proto, with which a weights file can be checked later."""

    label: str
    sha256: str
    tensors: list[dict[str, object]]


def index(models: Iterable[Weights]) -> str:
    return json.dumps({"models": [model._asdict() for model in models]}, separators=(",", ":"))


def saved_tensors(holders: Iterable[Holder]) -> Iterator[tuple[str, Tensor]]:
    for holder in holders:
        for name, tensor in (*holder.parameters.items(), *holder.buffers.items()):
            if tensor is not None and name not in holder.unsaved_buffers:
                yield holder.prefix + name, tensor


def read(label: str, tensors: Iterable[tuple[str, Tensor]]) -> Weights:
    """Also reports the first tensor that holds NaN, since a match of NaNs says little."""
    digest = hashlib.sha256()
    seen_nan = False
    listed: list[dict[str, object]] = []
    first_names: dict[int, str] = {}
    for name, tensor in tensors:
        for part_name, part in values.readable_parts(name, tensor, on_host=True):
            key = part_name.removeprefix(label + ".")
            listed.append(
                {"name": key, "dtype": values.dtype_name(part.dtype), "shape": part.shape}
            )
            if part_name == name and first_names.setdefault(id(tensor), key) != key:
                listed[-1]["tied_to"] = first_names[id(tensor)]
            if part.numel() == 0:
                continue
            whole = part.detach().contiguous()
            digest.update((ctypes.c_char * whole.nbytes).from_address(whole.data_ptr()))
            if not seen_nan and whole.dtype in _CAN_HOLD_NAN and _has_nan(whole):
                seen_nan = True
                run.observe("NAN_WEIGHTS", subject=name)
    return Weights(label, digest.hexdigest(), listed)


def _has_nan(tensor: Tensor) -> bool:
    # In pieces too small for torch to use its threads, which are gone in a forked child.
    return any(bool(piece.max().isnan()) for piece in tensor.view(-1).split(32_000))
