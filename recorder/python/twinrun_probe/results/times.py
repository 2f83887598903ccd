"""Notes where times and made-up names come from, so that they are known again in a run's files.

Every call gives what it would without the probe, unless the plan pins durations.
"""

import os
import sys
import time
from collections.abc import Callable
from types import CodeType, FrameType, ModuleType
from typing import Any

from .. import faults, lifetime, patches, places, run
from ..patches import Function
from . import provenance

CLOCKS = ("time", "monotonic", "perf_counter", "process_time")
# Of each line that reads a clock, this many first readings are kept, and its last.
_READINGS_PER_LINE = 3000
_MOST_NAMES = 5000
_DAY = 86_400
# They only hand a call on.
_GO_BETWEENS = {"patches", "unrepeatable", "replay.sources"}
_GO_BETWEENS |= {"experiments.durations", "experiments.pins"}
# These wait and retry by the clock, and write none of it down.
_PLUMBING = {"asyncio", "botocore", "concurrent", "filelock", "grpc", "http", "httpcore", "httpx"}
_PLUMBING |= {"multiprocessing", "queue", "selectors", "socket", "ssl", "subprocess", "threading"}
_PLUMBING |= {"torch", "twinrun_probe", "urllib3"}

# Given the package that reads a clock, or "" for the user's code, the clock and its value in
# seconds, this gives the value to go on with.
substitute: Callable[[str, str, float], float] | None = None

_wall_clock = time.time
_mktime = time.mktime
# By the code's id, which the entry keeps alive: its package, or None for plumbing.
_packages: dict[int, tuple[str | None, CodeType]] = {}
# By file, line and clock: each reading's place among all of them, and its value.
_readings: dict[tuple[str, int, str], list[tuple[int, float]]] = {}
_count = 0
_names: set[str] = set()


def _package_of(frame: FrameType) -> str | None:
    code = frame.f_code
    if id(code) not in _packages:
        package, _, rest = places.module_of(frame).partition(".")
        if package == "twinrun_probe" and rest in _GO_BETWEENS:
            _packages[id(code)] = ("twinrun_probe", code)
        else:
            own = "" if places.is_users(frame) else package
            _packages[id(code)] = (None if own in _PLUMBING else own, code)
    return _packages[id(code)][0]


def _watch_clock(clock: str, suffix: str, per_second: int) -> None:
    def read(caller: FrameType | None, original: Function, /) -> Any:
        global _count
        value = original()
        while caller is not None and (package := _package_of(caller)) == "twinrun_probe":
            caller = caller.f_back
        if caller is None or package is None:
            return value
        seconds = value / per_second
        if substitute is not None and (other := substitute(package, clock, seconds)) != seconds:
            seconds, value = other, type(value)(other * per_second)
        _count += 1
        kept = _readings.setdefault((caller.f_code.co_filename, caller.f_lineno, clock), [])
        kept[_READINGS_PER_LINE:] = [(_count, seconds)]
        return value

    patches.stand_in(time, clock + suffix, read)


def _keep_name(name: str) -> None:
    if len(_names) < _MOST_NAMES:
        _names.add(name)


@faults.contained
def _is_now(moment: Any) -> bool:
    try:
        seconds = _mktime(moment)
    except (OverflowError, TypeError, ValueError):
        return False
    recent = [kept[-1][1] for (_, _, clock), kept in list(_readings.items()) if clock == "time"]
    return any(abs(seconds - now) < _DAY for now in (_wall_clock(), *recent))


def _format_time(_caller: object, original: Function, /, *args: Any) -> Any:
    text = original(*args)
    if len(_names) < _MOST_NAMES and text not in _names and (len(args) < 2 or _is_now(args[1])):
        _names.add(text)
    return text


def _naming(original: Function) -> Function:
    def make_up_name(*args: Any, **kwargs: Any) -> Any:
        name = original(*args, **kwargs)
        _keep_name(str(name))
        return name

    return make_up_name


def _watch_names(*functions: str) -> Callable[[ModuleType], None]:
    def watch(module: ModuleType) -> None:
        for function in functions:
            if hasattr(module, function):
                patches.wrap(module, function, _naming)

    return watch


def _noting_speeds(original: Function) -> Function:
    """Transformers rounds its speeds too far for them to be traced to the clock's readings."""

    def speed_metrics(*args: Any, **kwargs: Any) -> Any:
        speeds = original(*args, **kwargs)
        faults.contained(provenance.note)("speeds", values=speeds)
        return speeds

    return speed_metrics


def _watch_speeds(module: ModuleType) -> None:
    if hasattr(module, "speed_metrics"):
        patches.wrap(module, "speed_metrics", _noting_speeds)


@faults.contained
def write_down(_failed: bool = False) -> None:
    """As the process ends, or reaches the step to stop at."""
    if lifetime.in_loader_worker():
        return
    numpy = getattr(sys.modules.get("numpy"), "__file__", None)
    provenance.note(
        "process",
        pids=[os.getpid(), os.getppid()],
        readings=[(*site, kept[:]) for site, kept in list(_readings.items())],
        names=list(_names),
        numpy=numpy and os.path.dirname(os.path.dirname(numpy)),
    )
    _readings.clear()
    _names.clear()


def _start_afresh() -> None:
    """A forked child leaves its parent's readings to that, but for those that it may time from."""
    for kept in _readings.values():
        del kept[:-1]
    _names.clear()


def install() -> None:
    os.register_at_fork(after_in_child=_start_afresh)
    for clock in CLOCKS:
        _watch_clock(clock, "", 1)
        _watch_clock(clock, "_ns", 10**9)
    patches.stand_in(time, "strftime", _format_time)
    patches.when_imported("uuid", _watch_names("uuid1", "uuid4"))
    patches.when_imported("secrets", _watch_names("token_hex", "token_urlsafe"))
    patches.when_imported("wandb.sdk.lib.runid", _watch_names("generate_id"))
    patches.when_imported("transformers.trainer_utils", _watch_speeds)
    lifetime.end_listeners.append(write_down)
    run.stop_listeners.append(write_down)
