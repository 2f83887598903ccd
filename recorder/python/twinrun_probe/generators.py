"""Reads the state of the global random number generators."""

import ctypes
import marshal
import sys
from typing import Any

import torch

from . import native, torch_private, values
from .values import Entry

# NumPy's mt19937_state: 624 words and a position.
_MT19937_SIZE = 625 * 4


def _numpy_state(random: Any) -> bytes:
    bits: Any = random.get_bit_generator() if hasattr(random, "get_bit_generator") else None
    if type(bits) is random.MT19937:  # The usual case, ten times as fast as get_state.
        return ctypes.string_at(bits.ctypes.state_address, _MT19937_SIZE)
    parts = random.get_state(legacy=False)["state"].values()
    return b"".join(p.tobytes() if hasattr(p, "tobytes") else repr(p).encode() for p in parts)


def take() -> list[Entry]:
    states = {"torch": torch_private.generator_state()}
    if (python := sys.modules.get("random")) is not None and hasattr(python, "getstate"):
        # Version 2 writes equal values as equal bytes, whatever objects they are.
        states["random"] = marshal.dumps(python.getstate(), 2)
    if (numpy := sys.modules.get("numpy.random")) is not None and hasattr(numpy, "get_state"):
        states["numpy.random"] = _numpy_state(numpy)
    if torch.cuda.is_initialized():
        for index, generator in enumerate(torch.cuda.default_generators):
            states[f"torch.cuda:{index}"] = torch_private.host_bytes(generator.get_state())
    return [values.blob(native.RNG, 0, name, state) for name, state in states.items()]
