"""Finds the tensors and numbers inside a script's own objects: batches, outputs, checkpoints."""

import sys
from array import array
from collections import UserDict, deque
from types import FunctionType, MethodType, ModuleType
from typing import Any

from .entries import Entry, Group, Tensors, blob
from .recorder import Recorder

_MAX_DEPTH = 32
# Objects of unknown classes are entered this many levels deep. Beyond that lie trainers and
# datasets, not batches.
_MAX_OBJECT_DEPTH = 3
_NUMBERS = (int, float, complex, bool)
_OPAQUE = (str, bytes, type, ModuleType, FunctionType, MethodType, type(None))


class Contents:
    """The tensors, arrays and numbers of some objects, each with its path, such as `["x"][0]`.

    Text is left out: in a batch or a checkpoint it is a file name or a date far more often than
    something that training consumes. None of the objects' own code runs.
    """

    def __init__(
        self,
        reader: Tensors,
        recorder: Recorder,
        root: str,
        *,
        enter_models: bool = False,
        thorough: bool = False,
    ) -> None:
        """Stored baselines hold what is found without `thorough`, so that must not change.

        With it, inherited slots and a model's plain attributes count too, and caches do not.
        """
        self._reader, self._recorder, self._root = reader, recorder, root
        self._enter_models, self._thorough = enter_models, thorough
        self.tensors: list[tuple[str, Any]] = []
        self.arrays: list[tuple[str, Any]] = []
        self.numbers: list[tuple[str, object]] = []
        self._seen: set[int] = set()

    def add(self, path: str, value: object, depth: int = 0, objects: int = 0) -> None:
        kind = type(value)
        if kind in _NUMBERS:
            self.numbers.append((path, value))
        elif issubclass(kind, self._reader.tensor_type):
            self.tensors.append((path, value))
        elif issubclass(kind, _OPAQUE) or depth > _MAX_DEPTH or id(value) in self._seen:
            pass
        elif (numpy := sys.modules.get("numpy")) and issubclass(kind, numpy.ndarray):
            self._seen.add(id(value))
            self._add_array(path, numpy.asarray(value), depth + 1, objects)
            self._seen.remove(id(value))
        elif numpy and issubclass(kind, numpy.generic):
            self.add(path, numpy.generic.item(value), _MAX_DEPTH + 1)
        else:
            self._seen.add(id(value))
            self._add_container(path, value, depth + 1, objects)
            self._seen.remove(id(value))

    def _add_array(self, path: str, array: Any, depth: int, objects: int) -> None:
        if array.dtype.names:
            for name in array.dtype.names:
                self._add_array(f'{path}["{name}"]', array[name], depth, objects)
        elif array.dtype.kind == "O":  # As `numpy.save` makes of a dict.
            self.add(path, array.tolist(), depth, objects)
        else:
            self.arrays.append((path, array))

    def _add_container(self, path: str, value: Any, depth: int, objects: int) -> None:
        kind = type(value)
        if issubclass(kind, (list, tuple, deque)):
            items = list(value)
            if items and all(type(item) in _NUMBERS for item in items):
                self.numbers.append((path, items))
            else:
                for i, item in enumerate(items):
                    self.add(f"{path}[{i}]", item, depth, objects)
        elif issubclass(kind, (dict, UserDict)):
            pairs = list(dict.items(value if issubclass(kind, dict) else value.data))
            for i, (key, item) in enumerate(pairs):
                label = key if type(key) in _NUMBERS else f"#{i}"
                if type(key) is str:
                    # Lightning keeps scores by their files' paths, which differ between jobs.
                    label = '"' + key.removeprefix(self._root + "/") + '"'
                self.add(f"{path}[{label}]", item, depth, objects)
        elif issubclass(kind, self._reader.model_type):
            members = self._reader.members(value, path, attributes=self._thorough)
            for name, item in members if self._enter_models else ():
                self.add(name, item, depth, objects)
        # The keys and values that a language model keeps grow with each token, and are no result.
        elif objects < _MAX_OBJECT_DEPTH and not (
            self._thorough and kind.__name__.endswith("Cache")
        ):
            for name, item in _attributes(value, inherited=self._thorough):
                known = len(self.numbers)
                self.add(f"{path}.{name}", item, depth, objects + 1)
                # An unknown object's numbers are as likely to be timers as data.
                del self.numbers[known:]

    def take(self, component: int, *, with_numbers: bool) -> list[Entry]:
        """Digests what was found."""
        names, tensors = [name for name, _ in self.tensors], [t for _, t in self.tensors]
        entries = self._reader.take(Group(component, 0, names, tensors))
        for name, value in self.arrays:
            if value.dtype.kind in "biufc":
                digest = self._digest_array(value)
                entries.append(Entry(component, 0, name, value.dtype.name, value.shape, digest))
        if with_numbers:
            entries += [blob(component, 0, name, exact(n)) for name, n in self.numbers]
        return entries

    def _digest_array(self, value: Any) -> bytes:
        whole = value if value.ndim and value.flags.c_contiguous else value.copy("C").reshape(-1)
        if value.dtype.char in "gG":  # The last 6 bytes of a long double are not initialised.
            whole = whole.reshape(-1).view("uint8").reshape(-1, 16)[:, :10].copy()
        words = array("q", (whole.__array_interface__["data"][0], whole.nbytes, 0))
        return self._recorder.digest(words, self._reader.threads())


def _attributes(value: object, *, inherited: bool) -> list[tuple[str, object]]:
    found: list[tuple[str, object]] = []
    names = ["__dict__"]
    for owner in type(value).__mro__ if inherited else [type(value)]:
        slots = getattr(owner, "__slots__", ())
        names += [slots] if isinstance(slots, str) else slots
    for name in dict.fromkeys(names):
        try:
            item = object.__getattribute__(value, name)
        except AttributeError:
            continue
        found += list(item.items()) if name == "__dict__" else [(name, item)]
    return found


def exact(numbers: object) -> bytes:
    """Bytes that differ whenever the numbers do: `repr` keeps all of a float's bits."""
    try:
        return repr(numbers).encode()
    except ValueError:  # An integer with more digits than Python will print.
        many = numbers if isinstance(numbers, list) else [numbers]
        return repr([hex(n) if isinstance(n, int) else n for n in many]).encode()
