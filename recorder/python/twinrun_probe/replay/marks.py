"""Sums up any Python value as a twinrun.v1.JournalValue, without running the script's own code."""

import argparse
import collections
import functools
import hashlib
import io
import itertools
import json
import marshal
import os
import pathlib
import sys
from collections.abc import Callable, Iterable
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from .. import patches, places, run

# JournalValue.Kind.
PLAIN, TENSOR, UNDEFINED, OPAQUE, SET, GENERATOR, UNSEEDED, SEED_LOST = range(8)

# Of a larger array, or of a container's items or objects beyond these, only a part is read.
MAX_BYTES = 4 << 20
_MAX_ITEMS = 10_000
_MAX_OBJECTS = 200
_MAX_DEPTH = 5

_SCALARS = frozenset((int, float, complex, bool, str, bytes, type(None)))
_CODE = (type, ModuleType, FunctionType, BuiltinFunctionType, MethodType, patches.StandIn)
_RUN_FOLDERS = (run.CONFIG["root"], run.CONFIG["scratch"])


_quoted = functools.lru_cache(maxsize=4096)(json.dumps)


class Mark(NamedTuple):
    kind: int
    digest: str = ""
    storage: int = 0
    type: str = ""

    def json(self, name: str, *, whole: bool = False) -> str:
        kind, digest, storage, type_name = self
        return (
            f'{{"kind":{kind},"name":{_quoted(name)},"digest":"{digest}","storage":{storage},'
            f'"type":"{type_name}","whole":{"true" if whole else "false"}}}'
        )


# Marks torch's objects once torch is loaded, and gives None for others.
mark_torch_object: Callable[[object], Mark | None] | None = None


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()


def _printed(value: object) -> str:
    try:
        return repr(value)
    except ValueError:  # An integer with more digits than Python will print.
        return marshal.dumps(value, 2).hex()  # type: ignore[arg-type]


def _without_folders(text: str) -> str:
    """Each run has folders of its own, which are no difference between the runs."""
    for folder in _RUN_FOLDERS:
        text = text.replace(folder, "")
    return text


def _mark_text(text: str) -> Mark:
    return Mark(PLAIN, digest(_without_folders(text).encode(errors="replace")))


_mark_short_text = functools.lru_cache(maxsize=4096)(_mark_text)


def scalar(value: object) -> Mark:
    text = _printed(value)
    return _mark_short_text(text) if len(text) < 200 else _mark_text(text)


def file(path: str, storage: int = 0) -> Mark:
    """Of an open file. Its folder may have a date in its name, so only its own name is given."""
    name = os.path.basename(path).encode(errors="replace").decode()
    return Mark(OPAQUE, "", storage, "file " + _quoted(name, ensure_ascii=False)[1:-1])


def _array(array: Any) -> Mark:
    base = array
    while isinstance(base.base, type(array)):
        base = base.base
    if array.dtype.kind == "O":
        return _Walk().mark(array.flat[:_MAX_ITEMS].tolist())._replace(storage=id(array))
    count = MAX_BYTES // max(array.itemsize, 1)
    part = array if array.size <= count else array.flat[:: array.size // count + 1]
    kind = f"{array.dtype.name}{list(array.shape)}"
    address = base.__array_interface__["data"][0]
    return Mark(TENSOR, digest(kind.encode() + part.tobytes()), address, kind)


def _generator_state(value: Any) -> object:
    """None unless it is a generator of Python's or NumPy's."""
    kind = type(value)
    if (random := sys.modules.get("_random")) and issubclass(kind, random.Random):
        return random.Random.getstate(value)
    if str(kind.__module__).startswith("numpy.random"):
        bits = getattr(value, "bit_generator", None) or getattr(value, "_bit_generator", value)
        return getattr(bits, "state", None)
    return None


def _is_users(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return kind.__module__ == "__main__" or bool(file and places.user_file(file))


class _Walk:
    def __init__(self) -> None:
        self._objects = _MAX_OBJECTS

    def mark(self, value: Any, depth: int = 0) -> Mark:
        kind = type(value)
        if kind in _SCALARS or kind is range or issubclass(kind, pathlib.PurePath):
            return scalar(value[:_MAX_ITEMS] if kind in (str, bytes) else value)
        self._objects -= 1
        if self._objects < 0 or depth > _MAX_DEPTH or issubclass(kind, _CODE):
            return Mark(OPAQUE)
        if kind in (io.TextIOWrapper, io.BufferedWriter) and isinstance(value.name, str):
            return file(value.name, id(value))
        if mark_torch_object and (found := mark_torch_object(value)):
            return found
        if numpy := sys.modules.get("numpy"):
            if issubclass(kind, numpy.ndarray):
                return _array(numpy.asarray(value))
            if issubclass(kind, numpy.generic):
                return scalar(value.item())
        if (state := _generator_state(value)) is not None:
            return Mark(GENERATOR, self.mark(state, depth + 1).digest, id(value))
        if issubclass(kind, (set, frozenset)):
            items = [item for item in value if type(item) in _SCALARS]
            # Only its size, where a part would depend on its order.
            small = len(value) <= _MAX_ITEMS
            texts = sorted(map(_without_folders, map(_printed, items))) if small else []
            return Mark(SET, scalar((len(value), texts)).digest, id(value))
        if (parts := self._parts(value)) is None:
            return Mark(OPAQUE, "", id(value))
        return Mark(PLAIN, "".join(self._fold(part, depth + 1) for part in parts), id(value))

    def _parts(self, value: Any) -> list[Iterable[object]] | None:
        kind = type(value)
        for base in (list, tuple, collections.deque):
            if issubclass(kind, base):
                return [itertools.chain([base.__len__(value)], base.__iter__(value))]
        if issubclass(kind, dict):
            return [dict.keys(value), dict.values(value)]
        if kind.__name__ in ("DataFrame", "Series") and kind.__module__.startswith("pandas"):
            head = value.head(_MAX_ITEMS)
            return [[head.to_numpy(), *(axis.to_numpy() for axis in head.axes)]]
        if kind in (argparse.Namespace, SimpleNamespace) or _is_users(kind):
            return [list(object.__getattribute__(value, "__dict__").values())]
        return None

    def _fold(self, part: Iterable[object], depth: int) -> str:
        items = list(itertools.islice(part, _MAX_ITEMS))
        if not _SCALARS.issuperset(map(type, items)):
            items = [self.mark(item, depth).digest for item in items[:_MAX_OBJECTS]]
        return scalar(items).digest


def mark(value: object) -> Mark | None:
    """None for code: classes, modules and functions."""
    if issubclass(type(value), _CODE):
        return None
    try:
        return _Walk().mark(value)
    except Exception:  # As when another thread changes it meanwhile.
        return Mark(OPAQUE, "", id(value))
