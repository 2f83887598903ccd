"""The clock, as a cause and as the source of the durations in a run's results."""

import collections
import os
import resource
import sys
import threading
import time
import zlib
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.patches import Function, Wrapping
from twinrun_probe.results import times
from twinrun_probe.session import Session

from .cause import Cause, Pin, Request

_CLOCKS = (*times.CLOCKS, "thread_time")
_START = 1_700_000_000
_TICK_NS = 1_000_003
# Sums of this and of a run's offset are exact in binary, so equal durations have equal bits.
LONG_TICK = 1.375
_BYTES_IN_USE = 3 << 30
# Other libraries use the monotonic clock for their time-outs, which must go on working.
_TIME_BY_MONOTONIC = ("", "lightning", "pytorch_lightning")


class _Thread(threading.local):
    """Each thread has clocks of its own, or their timing would show in the answers."""

    def __init__(self) -> None:
        self.now_ns = _START * 10**9
        # By package, since how often one reads the clock may depend on the real time.
        self.readings: collections.Counter[str] = collections.Counter()


class Clock(Cause):
    """Its pin gives the user's code a clock that ticks once for each reading."""

    kind = pin_kind = "CLOCK"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._thread = _Thread()

    def watch(self) -> None:
        self._time, self._localtime = time.time, time.localtime
        self.intercept(time, "sleep", *_CLOCKS, *(name + "_ns" for name in _CLOCKS))
        for name in ("asctime", "ctime", "gmtime", "localtime", "strftime"):
            patches.stand_in(time, name, self._calendar)
        self.session.imports.when_imported("datetime", self._watch_datetime)

    def _now(self, caller: FrameType | None) -> Any:
        return self.answer("time.time", caller, (), self._time)

    def _watch_datetime(self, module: ModuleType) -> None:
        def now(cls: Any, tz: object = None) -> Any:
            return cls.fromtimestamp(self._now(sys._getframe().f_back), tz)

        def utcnow(cls: Any) -> Any:
            seconds = self._now(sys._getframe().f_back)
            return cls.fromtimestamp(seconds, module.timezone.utc).replace(tzinfo=None)

        for method in (now, utcnow):
            patches.set_on_builtin(module.datetime, method.__name__, classmethod(method))

    def _calendar(self, caller: FrameType | None, original: Function, /, *args: Any) -> Any:
        """Stands in for the functions that take the present time when they are given none."""
        name = original.__name__
        if args[name == "strftime" :] not in ((), (None,)) or (name == "strftime" and not args):
            return original(*args)
        if name in ("strftime", "asctime"):
            return original(*args[: name == "strftime"], self._localtime(self._now(caller)))
        return original(self._now(caller))

    def pinned(self, request: Request, real: Callable[[], Any]) -> Any:
        thread = self._thread
        if request.name == "time.sleep":
            real()
            thread.now_ns += int(request.args[0] * 1e9)
            return None
        thread.now_ns += _TICK_NS
        return thread.now_ns if request.name.endswith("_ns") else thread.now_ns / 1e9


def _filled(result: Any, value: float) -> Any:
    if type(result) in (int, float):
        return type(result)(value)
    if not isinstance(result, (list, tuple)):
        return result
    fields = [_filled(field, value) for field in result]
    return type(result)(*fields) if hasattr(result, "_fields") else type(result)(fields)


def always(value: float) -> Wrapping:
    """Wraps a function so that every number in its result is that value."""
    return lambda original: lambda *args, **kwargs: _filled(original(*args, **kwargs), value)


class Durations(Cause):
    """Its pin gives a run clocks on which every run of the same code takes the same time.

    Each reading moves a clock on by more than a second, so that no duration looks like a real one.
    The user's clock starts at another moment in each run, so a seed taken from it still differs.
    """

    pin_kind = "DURATIONS"

    def pin(self, pin: Pin) -> None:
        session, thread = self.session, _Thread()
        offset = zlib.crc32(session.plan["name"].encode()) / 2**12

        def reading(package: str, clock: str, real: float) -> float:
            if clock == "monotonic" and package not in _TIME_BY_MONOTONIC:
                return real
            thread.readings[package] += 1
            return _START + thread.readings[package] * LONG_TICK + (0 if package else offset)

        session.part(times.Times).substitute = reading
        # With a listener, dates are worked out from `time.time` too.
        session.part(Clock).listen(lambda _request, real: real())
        patches.wrap(os, "times", always(LONG_TICK))
        patches.wrap(resource, "getrusage", always(_BYTES_IN_USE >> 10))
        session.imports.wrap("psutil", "Process.memory_info", always(_BYTES_IN_USE))
        for path in ("cpu_percent", "Process.cpu_percent"):
            session.imports.wrap("psutil", path, always(LONG_TICK))
