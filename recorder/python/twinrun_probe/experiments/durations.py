"""Gives a run clocks on which every run of the same code takes the same time.

Each reading moves a clock on by more than a second, so that no duration looks like a real one. The
user's clock starts at another moment in each run: a seed that is taken from it must still differ.
"""

import collections
import os
import resource
import threading
import zlib
from types import ModuleType
from typing import Any

from .. import patches, run, unrepeatable
from ..results import times

_START = 1_700_000_000
# Sums of this and of the offset are exact in binary, so equal durations have equal bits.
_TICK = 1.375
_OFFSET = zlib.crc32(run.CONFIG["plan"]["name"].encode()) / 2**12
_BYTES_IN_USE = 3 << 30
# Other libraries use the monotonic clock for their time-outs, which must go on working.
_TIME_BY_MONOTONIC = ("", "lightning", "pytorch_lightning")


class _Thread(threading.local):
    def __init__(self) -> None:
        # By package, since how often one reads the clock may depend on the real time.
        self.readings: collections.Counter[str] = collections.Counter()


_thread = _Thread()


def _reading(package: str, clock: str, real: float) -> float:
    if clock == "monotonic" and package not in _TIME_BY_MONOTONIC:
        return real
    _thread.readings[package] += 1
    return _START + _thread.readings[package] * _TICK + (0 if package else _OFFSET)


def _filled(result: Any, value: float) -> Any:
    """The same number, list or named tuple, with that value in every place."""
    if type(result) in (int, float):
        return type(result)(value)
    if not isinstance(result, (list, tuple)):
        return result
    fields = [_filled(field, value) for field in result]
    return type(result)(*fields) if hasattr(result, "_fields") else type(result)(fields)


def _fix_result(owner: Any, name: str, value: float) -> None:
    def make(original: patches.Function) -> patches.Function:
        def measure(*args: Any, **kwargs: Any) -> Any:
            return _filled(original(*args, **kwargs), value)

        return measure

    if hasattr(owner, name):
        patches.wrap(owner, name, make)


def _pin_psutil(psutil: ModuleType) -> None:
    _fix_result(psutil.Process, "memory_info", _BYTES_IN_USE)
    for owner in (psutil, psutil.Process):
        _fix_result(owner, "cpu_percent", _TICK)


def pin() -> None:
    times.substitute = _reading
    # With a listener, dates are worked out from `time.time` too.
    unrepeatable.listen("CLOCK", lambda _request, real: real())
    _fix_result(os, "times", _TICK)
    patches.when_imported(
        "torch", lambda torch: _fix_result(torch.cuda.Event, "elapsed_time", _TICK)
    )
    patches.when_imported("psutil", _pin_psutil)
    _fix_result(resource, "getrusage", _BYTES_IN_USE >> 10)
