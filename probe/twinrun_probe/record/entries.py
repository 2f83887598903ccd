"""What a trace stores, and the protocol by which a framework's arrays become that."""

import dataclasses
import struct
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

# The trace format's components and slot flags.
INPUT, RNG, LOSS, GRADIENT, PARAMETER, BUFFER, OPTIMIZER = range(1, 8)
LEARNING_RATE, SCHEDULER, SCALER, OUTPUT = range(8, 12)
CARRIED, SCALAR, OPTIONAL, AUXILIARY, CLUE = 1, 2, 4, 8, 16


class Reading(Protocol):
    handle: int

    def wait(self) -> bytes: ...


@dataclasses.dataclass(slots=True, eq=False)
class Awaited:
    """A value that is on its way from a GPU."""

    reading: Reading
    index: int
    size: int

    def wait(self) -> bytes:
        return self.reading.wait()[16 * self.index : 16 * self.index + self.size]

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
    tensors: list[Any]


def number(component: int, flags: int, name: str, value: float) -> Entry:
    return Entry(component, flags | SCALAR, name, "float64", (), struct.pack("d", value))


def blob(component: int, flags: int, name: str, data: bytes) -> Entry:
    return Entry(component, flags, name, "bytes", (), data, True)


class HostPart(NamedTuple):
    """All or part of a tensor, as row-major bytes that last as long as `tensor` does."""

    name: str
    dtype: str
    shape: Sequence[int]
    data: Any
    tensor: Any


class InPlace(Protocol):
    """A group as twinrun_entry words, which are kept from step to step."""

    words: "array[int]"

    def follow(self, group: Group) -> bool:
        """Takes the tensors' present addresses. False if anything else about them has changed."""


# Given a tensor's name, dtype and shape, it returns its slot in the trace.
SlotOf = Callable[[str, str, Sequence[int]], int]


class Tensors(Protocol):
    """Reads the tensors of one framework. One that cannot be read is reported and left out."""

    # Each is a class, or a tuple of them.
    tensor_type: Any
    # A weight that is handed to a model is no input.
    weight_type: Any

    @property
    def model_type(self) -> Any: ...

    def take(self, group: Group) -> list[Entry]:
        """Digests the tensors now, without waiting for a GPU."""

    def in_place(self, group: Group, slot_of: SlotOf) -> InPlace | None:
        """Returns None if the recorder cannot read some tensor as it lies."""

    def host_parts(self, name: str, tensor: Any) -> Iterator[HostPart]:
        """Gives all of the tensor's data on the host."""

    def has_nan(self, part: HostPart) -> bool: ...

    def as_number(self, tensor: Any) -> float | None:
        """Returns None unless the tensor has one element."""

    def members(self, model: Any, path: str, *, attributes: bool) -> Iterator[tuple[str, object]]:
        """Names a model's weights below the path, and on request its plain attributes too."""

    def keep_until_read(self, tensors: Iterable[Any]) -> None:
        """Keeps the framework from reusing their memory while a GPU has yet to read them."""

    def threads(self) -> int:
        """How many threads may digest."""

    def gpu_streams(self) -> "array[int]":
        """This thread's CUDA streams, by the GPU's index."""
