"""Marks torch's objects for the journal."""

import functools
from array import array
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .. import native, torch_private, values
from ..values import Entry
from . import marks
from .marks import Mark

_HEX = 16


@functools.lru_cache(maxsize=4096)
def _type(dtype: torch.dtype, shape: torch.Size) -> str:
    return f"{values.dtype_name(dtype)}{list(shape)}"


def storage(tensor: Tensor) -> int:
    try:
        return tensor.data_ptr() - int(tensor.storage_offset()) * tensor.element_size()
    except RuntimeError:
        return 0


def fills_storage(tensor: Tensor) -> bool:
    return storage(tensor) != 0 and tensor.untyped_storage().nbytes() == tensor.nbytes


def _digests(tensors: Sequence[Tensor], limit: int | None = None) -> list[str]:
    words = array("q")
    layouts = list(map(values.layout, tensors))
    for tensor, layout in zip(tensors, layouts, strict=True):
        size = tensor.nbytes if layout or limit is None else min(tensor.nbytes, limit)
        words.extend((tensor.data_ptr(), size, native.address(layout) if layout else 0))
    text = native.digest(words, torch.get_num_threads()).hex()
    return [text[i : i + _HEX] for i in range(0, len(text), 2 * native.DIGEST_SIZE)]


def _mark_other(tensor: Tensor) -> Mark:
    """For a tensor that is sparse, wrapped or on a device."""
    try:
        with torch_private.without_dispatch_modes():
            parts = _digests([part for _, part in values.plain_parts(tensor)])
        digest = parts[0] if len(parts) == 1 else marks.scalar(parts).digest
        return Mark(marks.TENSOR, digest, storage(tensor), _type(tensor.dtype, tensor.shape))
    except (values.UnreadableError, RuntimeError, NotImplementedError, TypeError):
        return Mark(marks.OPAQUE)


def mark_all(tensors: Sequence[Tensor], limit: int | None = None) -> list[Mark]:
    """With one call of the recorder. Of a contiguous tensor it reads at most `limit` bytes."""
    plain = list(map(values.is_plain, tensors))
    digests = iter(
        _digests([t for t, is_plain in zip(tensors, plain, strict=True) if is_plain], limit)
    )
    return [
        Mark(marks.TENSOR, next(digests), storage(t), _type(t.dtype, t.shape))
        if is_plain
        else _mark_other(t)
        for t, is_plain in zip(tensors, plain, strict=True)
    ]


def generator_state(generator: torch.Generator) -> bytes:
    return torch_private.host_bytes(generator.get_state())


def mark_object(value: object) -> Mark | None:
    """None unless it is torch's."""
    kind = type(value)
    if issubclass(kind, Tensor):
        with torch_private.without_torch_function():
            return mark_all([value], marks.MAX_BYTES)[0]  # type: ignore[list-item]
    if issubclass(kind, torch.Generator):
        return Mark(marks.GENERATOR, marks.digest(generator_state(value)), id(value))  # type: ignore[arg-type]
    # Operators show what a model does with its weights, at far less cost.
    return Mark(marks.OPAQUE, "", id(value)) if issubclass(kind, nn.Module) else None


def mark_entry(entry: Entry) -> Mark:
    """With the digest that the same value has as an operator's output or a variable."""
    if entry.component == native.LEARNING_RATE and entry.dtype == "float64":
        return marks.scalar(array("d", entry.data)[0])
    is_digest = not entry.raw and not entry.flags & native.SCALAR
    digest = entry.data if is_digest else native.digest_bytes(entry.data)
    return Mark(marks.TENSOR, digest.hex()[:_HEX])
