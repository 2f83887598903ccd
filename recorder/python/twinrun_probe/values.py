"""Turns tensors and plain values into what a trace stores."""

import dataclasses
import functools
import struct
from array import array
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from . import gpus, native, run, torch_private


@dataclasses.dataclass(slots=True, eq=False)
class Awaited:
    """A value that is on its way from a GPU."""

    reading: native.Reading
    index: int
    size: int

    def wait(self) -> bytes:
        start = self.index * native.DIGEST_SIZE
        return self.reading.wait()[start : start + self.size]

    def __eq__(self, other: object) -> bool:
        return self.wait() == (other.wait() if isinstance(other, Awaited) else other)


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
    value: bytes | Awaited
    # If true, `value` is instead the bytes that are still to be digested.
    raw: bool = False

    @property
    def data(self) -> bytes:
        """Waits for a GPU if need be. Writing the entry to a trace does not."""
        return self.value if isinstance(self.value, bytes) else self.value.wait()

    def renamed(self, name: str, flags: int = 0) -> "Entry":
        flags |= self.flags
        return Entry(self.component, flags, name, self.dtype, self.shape, self.value, self.raw)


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


def place(tensor: Tensor) -> int | None:
    """Where the recorder can read the tensor as it lies. None if it cannot."""
    # Tensors with no memory of their own, such as those under vmap, raise or have a null address.
    try:
        if (
            type(tensor) not in _PLAIN_TYPES
            or (tensor.is_nested or tensor.is_quantized or tensor.is_conj() or tensor.is_neg())
            or tensor.layout is not torch.strided
            or not has_its_data(tensor)
        ):
            return None
    except RuntimeError:
        return None
    if tensor.is_cpu:
        return native.HOST
    return gpus.place(tensor.get_device()) if tensor.is_cuda else None


def is_on_host(tensor: Tensor) -> bool:
    return place(tensor) == native.HOST


def layout(tensor: Tensor) -> "array[int] | None":
    """The layout field of a twinrun_tensor."""
    if tensor.is_contiguous():
        return None
    return array("q", (tensor.element_size(), tensor.dim(), *tensor.shape, *tensor.stride()))


def plain_parts(tensor: Tensor, *, on_host: bool = False) -> Iterator[tuple[str, Tensor]]:
    """Tensors that the recorder can read, and that together hold all of this one's data.

    Each has a suffix for its name. They stay on a GPU where they can, unless `on_host`.
    """
    if is_on_host(tensor) if on_host else place(tensor) is not None:
        yield "", tensor
    elif torch.nn.parameter.is_lazy(tensor):
        return
    elif (inner := torch_private.inner_tensors(tensor)) is not None:
        for suffix, part in inner:
            for rest, plain in plain_parts(part, on_host=on_host):
                yield suffix + rest, plain
    elif torch_private.is_all_zeros_without_storage(tensor):
        yield "", torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu")
    elif tensor.is_meta or not has_its_data(tensor):
        raise UnreadableError("it is on the meta device" if tensor.is_meta else "it has no storage")
    else:
        plain = tensor.detach().as_subclass(Tensor).resolve_conj().resolve_neg()
        if not (plain.is_cpu or plain.is_cuda):
            run.observe(
                "HOST_COPY", subject=str(plain.device), detail="twinrun has no kernel for it"
            )
        if on_host or place(plain) is None:
            plain = plain.cpu()
        if place(plain) is None:
            raise UnreadableError(f"it is a {type(tensor).__name__}")
        yield "", plain


def readable_parts(name: str, tensor: Tensor, *, on_host: bool = False) -> list[tuple[str, Tensor]]:
    """`plain_parts`, named. A tensor that cannot be read is reported, and gives none."""
    try:
        return [(name + suffix, part) for suffix, part in plain_parts(tensor, on_host=on_host)]
    except (UnreadableError, RuntimeError, NotImplementedError) as error:
        report_skipped(name, str(error).partition("\n")[0])
        return []


def report_skipped(name: str, reason: str) -> None:
    run.observe("SKIPPED", subject=name, detail=reason)


def _digests(tensors: list[Tensor]) -> list[bytes | Awaited]:
    """Of tensors that the recorder can read, with one call of it."""
    words: list[int] = []
    layouts = []
    for tensor in tensors:
        layouts.append(strides := layout(tensor))
        words += (tensor.data_ptr(), tensor.nbytes, native.address(strides) if strides else 0)
    size = native.DIGEST_SIZE
    if all(tensor.is_cpu for tensor in tensors):
        digests = native.digest(array("q", words), torch.get_num_threads())
        return [digests[at : at + size] for at in range(0, len(digests), size)]
    entries = array("q")
    for i, tensor in enumerate(tensors):
        entries.extend(((place(tensor) or 0) * native.PLACE, *words[3 * i : 3 * i + 3]))
    reading = native.Reading(entries, torch.get_num_threads(), gpus.streams())
    return [Awaited(reading, i, size) for i in range(len(tensors))]


def take_each(group: Group) -> list[list[Entry]]:
    """Digests the group's tensors now, and gives the entries of each."""
    found: list[list[Entry]] = []
    waiting: list[tuple[list[Entry], str, Tensor]] = []

    def digest_waiting() -> None:
        digests = _digests([tensor for _, _, tensor in waiting])
        for (own, name, t), digest in zip(waiting, digests, strict=True):
            own.append(
                Entry(group.component, group.flags, name, dtype_name(t.dtype), t.shape, digest)
            )
        waiting.clear()

    for name, tensor in zip(group.names, group.tensors, strict=True):
        found.append([])
        if place(tensor) is not None:
            waiting.append((found[-1], name, tensor))
            continue
        parts = readable_parts(name, tensor)
        waiting += [(found[-1], *part) for part in parts]
        # At once, so that there is never more than one copy from a device on the host.
        if any(part.is_cpu for _, part in parts):
            digest_waiting()
    if waiting:
        digest_waiting()
    return found


def take(group: Group) -> list[Entry]:
    return [entry for entries in take_each(group) for entry in entries]


def take_usual(component: int, name: str, tensor: Tensor) -> Entry:
    """As `take`, and quicker, for a contiguous tensor that is on the host."""
    digest = native.digest(
        array("q", (tensor.data_ptr(), tensor.nbytes, 0)), torch.get_num_threads()
    )
    return Entry(component, 0, name, dtype_name(tensor.dtype), tensor.shape, digest)


def take_scalar(component: int, flags: int, name: str, tensor: Tensor) -> list[Entry]:
    """The bits of a one-element tensor. A larger one is digested."""
    parts = [(name, tensor)] if place(tensor) is not None else readable_parts(name, tensor)
    if len(parts) != 1 or parts[0][1].numel() != 1:
        return take(Group(component, flags, [name for name, _ in parts], [t for _, t in parts]))
    plain = parts[0][1]
    value: bytes | Awaited
    if plain.is_cpu:
        value = torch_private.host_bytes(plain)
    else:
        head = native.VERBATIM + (place(plain) or 0) * native.PLACE
        entry = array("q", (head, plain.data_ptr(), plain.nbytes, 0))
        value = Awaited(native.Reading(entry, 1, gpus.streams()), 0, plain.nbytes)
    return [Entry(component, flags | native.SCALAR, name, dtype_name(plain.dtype), (), value)]


def number(component: int, flags: int, name: str, value: float) -> Entry:
    return Entry(component, flags | native.SCALAR, name, "float64", (), struct.pack("d", value))


def blob(component: int, flags: int, name: str, data: bytes) -> Entry:
    return Entry(component, flags, name, "bytes", (), data, True)


def numeric_array(component: int, name: str, value: Any) -> list[Entry]:
    """A NumPy array, if it holds numbers."""
    if value.dtype.kind not in "biufc":
        return []
    whole = value if value.ndim and value.flags.c_contiguous else value.copy("C").reshape(-1)
    if value.dtype.char in "gG":  # The last 6 bytes of a long double are not initialised.
        whole = whole.reshape(-1).view("uint8").reshape(-1, 16)[:, :10].copy()
    words = array("q", (whole.__array_interface__["data"][0], whole.nbytes, 0))
    digest = native.digest(words, torch.get_num_threads())
    return [Entry(component, 0, name, value.dtype.name, value.shape, digest)]
