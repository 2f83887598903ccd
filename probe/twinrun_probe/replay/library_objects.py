"""Digests the objects that a library keeps in native code, such as a tokenizer or a data frame."""

import contextlib
import hashlib
import pickle
import sys
from types import BuiltinFunctionType, MethodDescriptorType
from typing import Any

# The probe describes their objects itself, or they hold nothing that varies.
_KNOWN_WELL = {*sys.stdlib_module_names, "numpy", "pandas", "torch", "twinrun_probe"}
_PICKLING = ("__getstate__", "__reduce__", "__reduce_ex__")
_ROWS = 10_000
# Each class gets this many bytes in a process, and a digest costs at least the second number.
_BYTES_PER_CLASS = 64 << 20
_LEAST_BYTES = 16 << 10


def library_of(thing: object) -> str:
    return str(type(thing).__module__).partition(".")[0]


def _is_native(thing: object) -> bool:
    """Whether compiled code pickles it, so that no Python of the script or a library runs."""
    methods = (vars(kind).get(name) for kind in type(thing).__mro__[:-1] for name in _PICKLING)
    own = next(filter(None, methods), None)
    # pybind11 wraps its functions as methods.
    compiled = isinstance(
        getattr(own, "__func__", own), (BuiltinFunctionType, MethodDescriptorType)
    )
    return compiled and library_of(thing) not in _KNOWN_WELL


def _native_contents(thing: Any) -> object:
    """None if it has none."""
    if library_of(thing) == "polars":
        # Its pickles also hold how the threads happened to split the rows.
        kind = type(thing).__name__
        if kind == "Series":
            return thing.head(_ROWS).to_list()
        return thing.head(_ROWS).rows() if kind == "DataFrame" else None
    if library_of(thing) == "pyarrow" and hasattr(thing, "to_pylist"):
        return thing.slice(0, _ROWS).to_pylist()
    if _is_native(thing):
        return thing
    with contextlib.suppress(AttributeError):
        return list(filter(_is_native, object.__getattribute__(thing, "__dict__").values())) or None
    return None


class _Digest:
    def __init__(self) -> None:
        self.hash, self.size = hashlib.blake2b(digest_size=8), 0

    def write(self, data: Any) -> None:
        self.hash.update(data)
        self.size += memoryview(data).nbytes


class LibraryObjects:
    def __init__(self) -> None:
        self._spent: dict[type, int] = {}

    def digest(self, thing: object) -> str:
        """Is empty unless the object has native contents that can be read."""
        kind = type(thing)
        if library_of(thing) in _KNOWN_WELL or self._spent.get(kind, 0) > _BYTES_PER_CLASS:
            return ""
        written = _Digest()
        try:
            if (contents := _native_contents(thing)) is None:
                return ""
            pickler = pickle.Pickler(written)
            # Otherwise equal contents give other bytes if they share other objects.
            pickler.fast = True
            pickler.dump(contents)
        except Exception:
            return ""
        finally:
            self._spent[kind] = self._spent.get(kind, 0) + max(written.size, _LEAST_BYTES)
        return written.hash.hexdigest()
