"""Turns a framework's arrays into the entries of a trace, and reads them where they lie."""

import os
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from twinrun_probe.link import Link
from twinrun_probe.record.entries import SCALAR, Entry, Group, HostPart, SlotOf
from twinrun_probe.record.recorder import DIGEST_SIZE, Recorder

from . import dlpack, keras_names

_NO_STREAMS = array("Q")
NUMBERS = (bool, int, float, complex)


class Item(NamedTuple):
    """An array or a number, with its place in a record."""

    component: int
    name: str
    value: Any
    flags: int = 0


class Part(NamedTuple):
    """What one device holds of an array."""

    suffix: str
    value: Any
    # Empty for the host.
    device: str = ""


def _as_bytes(view: Any) -> Any:
    return np.ascontiguousarray(view).reshape(-1).view(np.uint8)


class ArrayReader:
    """It is a `Tensors`. A framework's subclass says how its arrays lie on their devices."""

    tensor_type: Any
    weight_type: Any = ()

    def __init__(self, link: Link, recorder: Recorder) -> None:
        self.link, self.recorder = link, recorder
        self._threads = len(os.sched_getaffinity(0))
        # The devices, other than the host, on which arrays have been read.
        self.devices: set[str] = set()
        # It sees each item that is read, with its values on the host.
        self.observer: Callable[[Item, Any], object] | None = None

    def parts(self, tensor: Any) -> Iterable[Part]:
        """Nothing for an array that holds no numbers."""
        raise NotImplementedError

    def view(self, part: Any) -> Any:
        """A NumPy array, which shares the part's memory if that is the host's."""
        raise NotImplementedError

    def capsule(self, part: Any) -> object:
        """A DLPack capsule of a part on a GPU, once it has been computed."""
        raise NotImplementedError

    @property
    def model_type(self) -> Any:
        return keras_names.layer_classes()

    def _parts(self, value: Any) -> Iterable[Part]:
        if isinstance(value, (np.ndarray, np.generic, *NUMBERS)):
            plain = np.asarray(value)
            return [] if plain.dtype.kind in "OSU" else [Part("", plain)]
        return self.parts(value)

    def _on_host(self, part: Part) -> Any:
        return part.value if isinstance(part.value, np.ndarray) else self.view(part.value)

    def _on_device(self, item: Item, part: Part) -> Entry | None:
        self.devices.add(part.device)
        try:
            digest = dlpack.digest(self.recorder, self.capsule(part.value))
        except dlpack.NotReadableError as error:
            self.link.observe("HOST_COPY", subject=part.device, detail=str(error))
            return None
        name, dtype, shape = item.name + part.suffix, part.value.dtype.name, tuple(part.value.shape)
        return Entry(item.component, item.flags & ~SCALAR, name, dtype, shape, digest)

    def show(self, item: Item) -> None:
        """Hands the item to the observer, if there is one. Replicas hold nothing new."""
        if self.observer is not None and item.component:
            for part in self._parts(item.value):
                if "replica" not in part.suffix:
                    self.observer(item, self._on_host(part))

    def read_each(self, items: Iterable[Item]) -> list[list[Entry]]:
        """An item with the flag SCALAR keeps its value, if that is one small number."""
        found: list[list[Entry]] = []
        waiting, views, words = [], [], array("q")
        for item in items:
            found.append(entries := [])
            self.show(item)
            for part in self._parts(item.value):
                is_number = bool(item.flags & SCALAR) and tuple(part.value.shape) == ()
                if part.device and not is_number and (read := self._on_device(item, part)):
                    entries.append(read)
                    continue
                view = self._on_host(part)
                name, flags = item.name + part.suffix, item.flags & ~SCALAR
                entries.append(Entry(item.component, flags, name, view.dtype.name, view.shape, b""))
                if is_number and view.nbytes <= DIGEST_SIZE:
                    entries[-1].flags, entries[-1].value = item.flags, view.tobytes()
                    continue
                views.append(view := view if view.flags.c_contiguous else view.copy("C"))
                words.extend((view.__array_interface__["data"][0], view.nbytes, 0))
                waiting.append(entries[-1])
        digests = self.recorder.digest(words, self._threads) if waiting else b""
        for index, entry in enumerate(waiting):
            entry.value = digests[index * DIGEST_SIZE : (index + 1) * DIGEST_SIZE]
        return found

    def read(self, items: Iterable[Item]) -> list[Entry]:
        return [entry for entries in self.read_each(items) for entry in entries]

    def take(self, group: Group) -> list[Entry]:
        named = zip(group.names, group.tensors, strict=True)
        return self.read(Item(group.component, name, one, group.flags) for name, one in named)

    def in_place(self, group: Group, slot_of: SlotOf) -> None:
        """These frameworks move their arrays at every step."""

    def host_parts(self, name: str, tensor: Any) -> Iterator[HostPart]:
        for part in self._parts(tensor):
            view = self._on_host(part)
            yield HostPart(name + part.suffix, view.dtype.name, view.shape, _as_bytes(view), view)

    def has_nan(self, part: HostPart) -> bool:
        return "float" in part.dtype and bool(np.isnan(part.tensor).any())

    def as_number(self, tensor: Any) -> float | None:
        views = [self._on_host(part) for part in self._parts(tensor)][:1]
        return float(views[0].reshape(())) if views and views[0].size == 1 else None

    def members(self, model: Any, path: str, *, attributes: bool) -> Iterator[tuple[str, object]]:
        for item in keras_names.of_model(model, path):
            if item.component:
                yield item.name, keras_names.value_of(item.variable)

    def keep_until_read(self, tensors: Iterable[Any]) -> None:
        """Each array is read before the call that asks for it returns."""

    def threads(self) -> int:
        return self._threads

    def gpu_streams(self) -> "array[int]":
        return _NO_STREAMS


def loss_first(results: Sequence[tuple[str, Any]]) -> list[tuple[str, Any, bool]]:
    """Marks the loss among a step's results: one that is named so, or else the first float."""
    floats = [
        name
        for name, value in results
        if tuple(getattr(value, "shape", "?")) == () and "float" in value.dtype.name
    ]
    named = (name for name in floats if name.rpartition(".")[2] == "loss")
    loss = next(named, next((name for name in floats if "loss" in name), next(iter(floats), None)))
    return [("loss" if name == loss else name, value, name == loss) for name, value in results]
