"""Sums up any Python value as a twinrun.v1.JournalValue, without running the script's own code."""

import argparse
import collections
import functools
import hashlib
import io
import itertools
import marshal
import os
import pathlib
import sys
from collections.abc import Callable, Iterable, Iterator
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.user_code import UserCode

from .library_objects import LibraryObjects, library_of

# JournalValue.Kind.
PLAIN, TENSOR, UNDEFINED, OPAQUE, SET, GENERATOR, UNSEEDED, SEED_LOST, LIBRARY = range(9)

# Of a larger array, or of a container's items or objects beyond these, only a part is read.
MAX_BYTES = 4 << 20
_MAX_ITEMS = 10_000
_MAX_OBJECTS = 200
_MAX_DEPTH = 5

_SCALARS = frozenset((int, float, complex, bool, str, bytes, type(None)))
_CODE = (type, ModuleType, FunctionType, BuiltinFunctionType, MethodType, patches.StandIn)

# A twinrun.v1.JournalValue, as JSON will have it.
Fields = dict[str, object]


class Value(NamedTuple):
    kind: int
    digest: str = ""
    storage: int = 0
    type: str = ""

    def named(self, name: str, *, whole: bool = False) -> Fields:
        kind, digest, storage, type_name = self
        return {"kind": kind, "name": name, "digest": digest, "storage": storage,
                "type": type_name, "whole": whole}  # fmt: skip


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()


def _printed(value: object) -> str:
    try:
        return repr(value)
    except ValueError:  # An integer with more digits than Python will print.
        return marshal.dumps(value, 2).hex()  # type: ignore[arg-type]


def file(path: str, storage: int = 0) -> Value:
    """Its folder may have a date in its name, so only the file's own name is given."""
    return Value(OPAQUE, "", storage, "file " + os.path.basename(path))


def _generator_state(value: Any) -> object:
    """None unless it is a generator of Python's or NumPy's."""
    kind = type(value)
    if (random := sys.modules.get("_random")) and issubclass(kind, random.Random):
        return random.Random.getstate(value)
    if str(kind.__module__).startswith("numpy.random"):
        bits = getattr(value, "bit_generator", None) or getattr(value, "_bit_generator", value)
        return getattr(bits, "state", None)
    return None


class Describer:
    """Makes a `Value` of any object. It cuts the run's own folders out of texts, as they differ."""

    def __init__(self, user_code: UserCode, run_folders: Iterable[str]) -> None:
        self._user_code, self._run_folders = user_code, run_folders
        self._short_text = functools.lru_cache(maxsize=4096)(self._text)
        self._library_objects = LibraryObjects()
        # Each describes the objects of one framework, and gives None for others.
        self.frameworks: list[Callable[[object], Value | None]] = []

    def _without_folders(self, text: str) -> str:
        for folder in self._run_folders:
            text = text.replace(folder, "")
        return text

    def _text(self, text: str) -> Value:
        return Value(PLAIN, digest(self._without_folders(text).encode(errors="replace")))

    def plain(self, thing: object) -> Value:
        """For numbers, texts and lists of them."""
        text = _printed(thing)
        return self._short_text(text) if len(text) < 200 else self._text(text)

    def describe(self, thing: object) -> Value | None:
        """Returns None for code: classes, modules and functions."""
        if issubclass(type(thing), _CODE):
            return None
        try:
            return self._walk(thing, 0, itertools.count(1))
        except Exception:  # Another thread may have changed it meanwhile.
            return Value(OPAQUE, "", id(thing))

    def _walk(self, thing: Any, depth: int, objects: Iterator[int]) -> Value:
        kind = type(thing)
        if kind in _SCALARS or kind is range or issubclass(kind, pathlib.PurePath):
            return self.plain(thing[:_MAX_ITEMS] if kind in (str, bytes) else thing)
        if next(objects) > _MAX_OBJECTS or depth > _MAX_DEPTH or issubclass(kind, _CODE):
            return Value(OPAQUE)
        if kind in (io.TextIOWrapper, io.BufferedWriter) and isinstance(thing.name, str):
            return file(thing.name, id(thing))
        for describe in self.frameworks:
            if found := describe(thing):
                return found
        if numpy := sys.modules.get("numpy"):
            if issubclass(kind, numpy.ndarray):
                return self._array(numpy.asarray(thing))
            if issubclass(kind, numpy.generic):
                return self.plain(thing.item())
        if (state := _generator_state(thing)) is not None:
            return Value(GENERATOR, self._walk(state, depth + 1, objects).digest, id(thing))
        if issubclass(kind, (set, frozenset)):
            # Of a large set only the size is taken, since a part would depend on its order.
            items = [i for i in thing if type(i) in _SCALARS] if len(thing) <= _MAX_ITEMS else []
            texts = sorted(map(self._without_folders, map(_printed, items)))
            return Value(SET, self.plain((len(thing), texts)).digest, id(thing))
        if (parts := self._parts(thing)) is None:
            # Its digest is only a hint, so it must not become a part of a container's.
            native = "" if depth else self._library_objects.digest(thing)
            return (
                Value(LIBRARY, native, id(thing), library_of(thing))
                if native
                else Value(OPAQUE, "", id(thing))
            )
        return Value(PLAIN, "".join(self._fold(p, depth + 1, objects) for p in parts), id(thing))

    def _array(self, array: Any) -> Value:
        if array.dtype.kind == "O":
            items = array.flat[:_MAX_ITEMS].tolist()
            return self._walk(items, 0, itertools.count(1))._replace(storage=id(array))
        base = array
        while isinstance(base.base, type(array)):
            base = base.base
        count = MAX_BYTES // max(array.itemsize, 1)
        part = array if array.size <= count else array.flat[:: array.size // count + 1]
        kind = f"{array.dtype.name}{list(array.shape)}"
        address = base.__array_interface__["data"][0]
        return Value(TENSOR, digest(kind.encode() + part.tobytes()), address, kind)

    def _parts(self, thing: Any) -> list[Iterable[object]] | None:
        kind = type(thing)
        for base in (list, tuple, collections.deque):
            if issubclass(kind, base):
                return [itertools.chain([base.__len__(thing)], base.__iter__(thing))]
        if issubclass(kind, dict):
            return [dict.keys(thing), dict.values(thing)]
        if kind.__name__ in ("DataFrame", "Series") and kind.__module__.startswith("pandas"):
            head = thing.head(_MAX_ITEMS)
            return [[head.to_numpy(), *(axis.to_numpy() for axis in head.axes)]]
        source = getattr(sys.modules.get(kind.__module__), "__file__", None)
        is_users = kind.__module__ == "__main__" or (source and self._user_code.file(source))
        if kind in (argparse.Namespace, SimpleNamespace) or is_users:
            return [list(object.__getattribute__(thing, "__dict__").values())]
        return None

    def _fold(self, part: Iterable[object], depth: int, objects: Iterator[int]) -> str:
        items = list(itertools.islice(part, _MAX_ITEMS))
        if not _SCALARS.issuperset(map(type, items)):
            items = [self._walk(item, depth, objects).digest for item in items[:_MAX_OBJECTS]]
        return self.plain(items).digest
