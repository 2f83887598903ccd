"""Recognizes the saved states of random number generators by their structure.

Such states are never compared. An unused generator's state differs in every run, and a difference
in a used one shows in the values that were drawn from it.
"""

import struct
from collections.abc import Sequence
from typing import Any

_WORDS = 624
TORCH_STATE_BYTES = 5056
GPU_STATE_BYTES = 16


def is_torchs(data: bytes) -> bool:
    """Recognizes torch's CPU state, which has each 32-bit Mersenne Twister word in 64 bits."""
    if len(data) != TORCH_STATE_BYTES:
        return False
    _seed, left, seeded, position, *words = struct.unpack_from(f"<QiiQ{_WORDS}Q", data)
    return bool(0 < left <= _WORDS and seeded == 1 and position <= _WORDS and max(words) < 2**32)


def is_a_gpus(name: str, data: bytes) -> bool:
    """A GPU's state is just a seed and an offset divisible by 4, so the name must fit as well."""
    named = any(word in name.lower() for word in ("cuda", "rng", "random", "generator"))
    return named and len(data) == GPU_STATE_BYTES and data[8] % 4 == 0 and not any(data[14:])


def as_bytes(numbers: Sequence[Any]) -> bytes:
    """Returns b"" unless the list could be a torch state, as `twinrun.checkpoint` saves it."""
    fits = len(numbers) in (TORCH_STATE_BYTES, GPU_STATE_BYTES)
    return bytes(numbers) if fits and all(type(n) is int and 0 <= n < 256 for n in numbers) else b""


def is_state(value: Any) -> bool:
    if isinstance(value, dict):
        return isinstance(value.get("bit_generator"), str) and "state" in value
    if not isinstance(value, (list, tuple)):
        return False
    if len(value) == 3 and type(value[0]) is int and isinstance(value[1], (list, tuple)):
        return value[0] == 3 and len(value[1]) == _WORDS + 1
    if len(value) == 5 and type(value[0]) is str:
        return value[0] == "MT19937"
    return is_torchs(as_bytes(value))
