"""Reads the state of Python's and NumPy's global generators where it lies in memory.

Asking for it builds hundreds of objects, which on a small model costs as much as digesting a third
of its weights.
"""

import ctypes
import functools
import struct
import sys
from collections.abc import Callable
from typing import Any

# A Mersenne Twister: 624 words and a position.
_TWISTER = ctypes.c_char * (625 * 4)


@functools.lru_cache(maxsize=1)
def _python_reader(generator: Any) -> Callable[[], bytes]:
    def ask() -> bytes:
        *words, position = generator.getstate()[1]
        return struct.pack("625I", position, *words)

    # CPython keeps the state straight after the object's header, which is checked here.
    start = object.__basicsize__
    if type(generator).__basicsize__ >= start + ctypes.sizeof(_TWISTER):
        in_place = memoryview(_TWISTER.from_address(id(generator) + start)).tobytes
        if in_place() == ask():
            return in_place
    return ask


@functools.lru_cache(maxsize=1)
def _numpy_reader(bits: Any) -> Callable[[], bytes]:
    def ask() -> bytes:
        parts = sys.modules["numpy.random"].get_state(legacy=False)["state"].values()
        return b"".join(p.tobytes() if hasattr(p, "tobytes") else repr(p).encode() for p in parts)

    if type(bits).__name__ != "MT19937":
        return ask
    return memoryview(_TWISTER.from_address(bits.ctypes.state_address)).tobytes


def states() -> list[tuple[str, bytes]]:
    """Of those that have been imported, each with its module's name."""
    found = []
    if python := getattr(sys.modules.get("random"), "_inst", None):
        found.append(("random", _python_reader(python)()))
    if numpy := getattr(sys.modules.get("numpy.random"), "get_bit_generator", None):
        found.append(("numpy.random", _numpy_reader(numpy())()))
    return found
