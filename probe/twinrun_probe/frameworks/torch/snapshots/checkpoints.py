"""Lets a snapshot leave out the tensors that the script has just saved in files of its own.

In such a tensor's place it has a dict, whose "tensor" is the dtype, the shape and the digest.
"""

import os
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from twinrun_probe.frameworks.torch.tensors.reader import TensorReader
from twinrun_probe.record.entries import PARAMETER, Entry

from .state import places

Identity = tuple[str, tuple[int, ...], bytes]


def identity(entry: Entry) -> Identity:
    return entry.dtype, tuple(entry.shape), entry.data


def _identities(tensors: list[Tensor], reader: TensorReader) -> list[Identity | None]:
    """None for a tensor that is read in several parts, as a sparse or a sharded one is."""
    plain = [tensor if type(tensor) in (Tensor, torch.nn.Parameter) else None for tensor in tensors]
    read = reader.take_unnamed(PARAMETER, plain)
    return [identity(one[0]) if len(one) == 1 and not one[0].name else None for one in read]


def _is_safetensors(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(9)[8:] == b"{"


def can_be_read(path: str) -> bool:
    """Whether the file is one of `torch.save` or of safetensors."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        start = file.read(1024)
    return (start.startswith(b"PK") and b"/data.pkl" in start) or _is_safetensors(path)


def leave_out(
    state: dict[str, Any], saved: dict[str, set[Identity]], reader: TensorReader
) -> list[str]:
    """`saved` has the tensors of each file. Returns the files that the snapshot then needs."""
    found = list(places(state, Tensor))
    needed: dict[str, None] = {}
    identities = _identities([table[key][0] for table, key in found], reader)
    for (table, key), own in zip(found, identities, strict=True):
        if path := next((path for path in (*needed, *saved) if own in saved[path]), None):
            table[key], needed[path] = ({"tensor": own}, table[key][1]), None
    return list(needed)


def _load(path: str) -> object:
    if _is_safetensors(path):
        from safetensors.torch import load_file

        return load_file(path)
    # The worker has checked that these are the bytes that the script itself saved.
    return torch.load(path, map_location="cpu", weights_only=False, mmap=True)


def fill_in(state: dict[str, Any], paths: Iterable[str], reader: TensorReader) -> None:
    """Raises KeyError if the files lack a tensor."""
    contents = reader.contents(enter_models=True)
    for path in paths:
        contents.add("", _load(path))
    tensors = [tensor for _, tensor in contents.tensors]
    known = dict(zip(_identities(tensors, reader), tensors, strict=True))
    for table, key in places(state, dict):
        stand_in, device = table[key]
        if "tensor" in stand_in:
            table[key] = (known[stand_in["tensor"]].detach(), device)
