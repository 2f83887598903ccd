"""Turns tensors and plain values into what a trace stores."""

import dataclasses
import functools
import struct
from array import array
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from . import native, run, torch_private


# These two are plain classes with slots, which are several times as quick to make as named tuples.
@dataclasses.dataclass(slots=True)
class Entry:
    """A value that has been read already, so it stays the same whatever the script does next."""

    component: int
    flags: int
    name: str
    dtype: str
    shape: Sequence[int]
    # The digest, or with the flag SCALAR the value itself.
    data: bytes
    # If true, `data` is instead the bytes that are still to be digested.
    raw: bool = False

    def renamed(self, name: str, flags: int = 0) -> "Entry":
        flags |= self.flags
        return Entry(self.component, flags, name, self.dtype, self.shape, self.data, self.raw)


@dataclasses.dataclass(slots=True)
class Group:
    """Live tensors of one component, which are read when their record is written."""

    component: int
    flags: int
    names: list[str]
    tensors: list[Tensor]


class UnreadableError(Exception):
    """The tensor has no data that the probe can reach."""


_PLAIN_TYPES = (Tensor, torch.nn.Parameter)


@functools.cache
def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def has_its_data(tensor: Tensor) -> bool:
    """False for a storage that was freed under its tensor, as FSDP does."""
    # Such a tensor's address is its offset from null.
    offset = tensor.storage_offset()
    return tensor.data_ptr() != (offset and offset * tensor.element_size()) or not tensor.numel()


def is_plain(tensor: Tensor) -> bool:
    """Whether the recorder can read the tensor where it lies."""
    # Tensors with no memory of their own, such as those under vmap, raise or have a null address.
    try:
        return (
            type(tensor) in _PLAIN_TYPES
            and tensor.is_cpu
            and not (tensor.is_nested or tensor.is_quantized or tensor.is_conj() or tensor.is_neg())
            and tensor.layout is torch.strided
            and has_its_data(tensor)
        )
    except RuntimeError:
        return False


def layout(tensor: Tensor) -> "array[int] | None":
    """The layout field of a twinrun_tensor."""
    if tensor.is_contiguous():
        return None
    return array("q", (tensor.element_size(), tensor.dim(), *tensor.shape, *tensor.stride()))


def plain_parts(tensor: Tensor) -> Iterator[tuple[str, Tensor]]:
    """Plain tensors that together hold all of this one's data, each with a suffix for its name."""
    if is_plain(tensor):
        yield "", tensor
    elif torch.nn.parameter.is_lazy(tensor):
        return
    elif (inner := torch_private.inner_tensors(tensor)) is not None:
        for suffix, part in inner:
            yield from ((suffix + rest, plain) for rest, plain in plain_parts(part))
    elif torch_private.is_all_zeros_without_storage(tensor):
        yield "", torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu")
    elif tensor.is_meta or not has_its_data(tensor):
        raise UnreadableError("it is on the meta device" if tensor.is_meta else "it has no storage")
    else:
        plain = tensor.detach().as_subclass(Tensor).resolve_conj().resolve_neg().cpu()
        if not is_plain(plain):
            raise UnreadableError(f"it is a {type(tensor).__name__}")
        yield "", plain


def readable_parts(name: str, tensor: Tensor) -> list[tuple[str, Tensor]]:
    """`plain_parts`, named. A tensor that cannot be read is reported, and gives none."""
    try:
        return [(name + suffix, part) for suffix, part in plain_parts(tensor)]
    except (UnreadableError, RuntimeError, NotImplementedError) as error:
        report_skipped(name, str(error).partition("\n")[0])
        return []


def report_skipped(name: str, reason: str) -> None:
    run.observe("SKIPPED", subject=name, detail=reason)


def _digest(component: int, flags: int, parts: list[tuple[str, Tensor]]) -> list[Entry]:
    layouts = [layout(tensor) for _, tensor in parts]
    words = array("q")
    for (_, tensor), strides in zip(parts, layouts, strict=True):
        words.extend((tensor.data_ptr(), tensor.nbytes, native.address(strides) if strides else 0))
    digests = native.digest(words, torch.get_num_threads())
    size = native.DIGEST_SIZE
    return [
        Entry(
            component, flags, name, dtype_name(t.dtype), t.shape, digests[i * size : (i + 1) * size]
        )
        for i, (name, t) in enumerate(parts)
    ]


def take(group: Group) -> list[Entry]:
    """Digests the group's tensors now."""
    entries: list[Entry] = []
    waiting: list[tuple[str, Tensor]] = []
    for name, tensor in zip(group.names, group.tensors, strict=True):
        if is_plain(tensor):
            waiting.append((name, tensor))
        else:
            # At once, so that there is never more than one copy from a device on the host.
            entries += _digest(group.component, group.flags, waiting + readable_parts(name, tensor))
            waiting = []
    return entries + _digest(group.component, group.flags, waiting) if waiting else entries


def take_scalar(component: int, flags: int, name: str, tensor: Tensor) -> list[Entry]:
    """The bits of a one-element tensor. A larger one is digested."""
    parts = [(name, tensor)] if is_plain(tensor) else readable_parts(name, tensor)
    if len(parts) != 1 or parts[0][1].numel() != 1:
        return _digest(component, flags, parts)
    plain = parts[0][1]
    data = torch_private.host_bytes(plain)
    return [Entry(component, flags | native.SCALAR, name, dtype_name(plain.dtype), (), data)]


def number(component: int, flags: int, name: str, value: float) -> Entry:
    return Entry(component, flags | native.SCALAR, name, "float64", (), struct.pack("d", value))


def blob(component: int, flags: int, name: str, data: bytes) -> Entry:
    return Entry(component, flags, name, "bytes", (), data, True)


def numeric_array(component: int, name: str, value: Any) -> list[Entry]:
    """A NumPy array, if it holds numbers."""
    # The padding inside a long double is not initialised.
    if value.dtype.kind not in "biufc" or value.dtype.char in "gG":
        return []
    whole = value if value.ndim and value.flags.c_contiguous else value.copy("C").reshape(-1)
    words = array("q", (whole.__array_interface__["data"][0], whole.nbytes, 0))
    digest = native.digest(words, torch.get_num_threads())
    return [Entry(component, 0, name, value.dtype.name, value.shape, digest)]
