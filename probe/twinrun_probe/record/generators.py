"""The global generators. The state of Python's and NumPy's is read where it lies in memory.

Asking for it builds hundreds of objects, which on a small model costs as much as digesting a third
of its weights.
"""

import ctypes
import functools
import struct
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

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


class Access(NamedTuple):
    """How a framework's generator is read and set. `read` gives None until it is in use."""

    read: Callable[[], bytes | None]
    write: Callable[[bytes], object]


class GlobalGenerators:
    """Reads and sets all of them, by their modules' names, for snapshots and experiments."""

    def __init__(self, _session: object) -> None:
        self.of_frameworks: dict[str, Access] = {}

    def states(self) -> dict[str, bytes]:
        """These are quick to read, and only good for comparing."""
        own = ((name, access.read()) for name, access in self.of_frameworks.items())
        return dict(states()) | {name: state for name, state in own if state is not None}

    def whole_state(self, name: str) -> Any:
        if name in self.of_frameworks:
            return self.of_frameworks[name].read()
        module = sys.modules[name]
        return module.getstate() if name == "random" else module.get_state(legacy=False)

    def whole_states(self) -> dict[str, Any]:
        return {name: self.whole_state(name) for name in self.states()}

    def set_state(self, name: str, state: Any) -> None:
        if name in self.of_frameworks:
            self.of_frameworks[name].write(state)
        else:
            module = sys.modules[name]
            (module.setstate if name == "random" else module.set_state)(state)
