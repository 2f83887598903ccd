"""The calls whose results need not repeat. A replay records them, and a pin answers for them.

Nothing is wrapped until something listens, so ordinary runs are left alone.
"""

import linecache
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from . import patches, places
from .patches import Function

CLOCKS = ("time", "monotonic", "perf_counter", "process_time", "thread_time")

# What these ask of the system names files and connections, and never reaches training.
_PLUMBING = {"asyncio", "copy", "copyreg", "importlib", "logging", "multiprocessing", "pickle"}
_PLUMBING |= {"shutil", "socket", "subprocess", "tempfile", "twinrun_probe"}
# These only hand a request on.
_GO_BETWEENS = {"glob", "numpy", "os", "pathlib", "random", "secrets", "torch", "uuid"}
_SEEDED_STATE = re.compile(r"\bRandomState\((?:seed=)?(\w+)\)")


class Request(NamedTuple):
    """One call, as the user's code made it."""

    # A twinrun.v1.Cause.Kind, without its prefix.
    kind: str
    # Such as "time.monotonic_ns".
    name: str
    # The innermost frame of the user's.
    frame: FrameType
    # A library stands between that frame and the call.
    indirect: bool
    args: tuple[Any, ...]


# Each gets the request and a function that gives its result, and returns the result to go on with.
Listener = Callable[[Request, Callable[[], Any]], Any]
_listeners: dict[str, list[Listener]] = {}


def _is_thrown_away(frame: FrameType) -> bool:
    """`RandomState(0)` asks for entropy, and only then looks at its seed."""
    call = _SEEDED_STATE.search(linecache.getline(frame.f_code.co_filename, frame.f_lineno or 0))
    return call is not None and (call[1].isdecimal() or frame.f_locals.get(call[1]) is not None)


def _users_frame(frame: FrameType | None) -> tuple[FrameType, bool] | None:
    indirect = False
    while frame is not None and not places.is_users(frame):
        if "RandomState" in frame.f_code.co_names and _is_thrown_away(frame):
            return None
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        # The probe's own wrappers of calls that seed or name something are no plumbing.
        if package == "twinrun_probe" and frame.f_code.co_name in (
            "seed",
            "set_by_script",
            "make_up_name",
        ):
            package = "random"
        if package in _PLUMBING:
            return None
        indirect |= package not in _GO_BETWEENS
        frame = frame.f_back
    return None if frame is None or patches.in_library_import() else (frame, indirect)


def _answer(
    kind: str, name: str, caller: FrameType | None, args: Any, real: Callable[[], Any]
) -> Any:
    if kind in ("ENTROPY", "FILE_ORDER"):
        found = _users_frame(caller)
    else:
        # Libraries read clocks and ids all the time, for their own ends.
        found = (caller, False) if caller and places.is_users(caller) else None
    if found is None:
        return real()
    request = Request(kind, name, *found, args)

    def ask(listeners: list[Listener]) -> Any:
        return listeners[0](request, lambda: ask(listeners[1:])) if listeners else real()

    return ask(_listeners[kind])


def _watch(kind: str, module: ModuleType, *names: str) -> None:
    for name in names:

        def call(caller: FrameType | None, original: Function, /, *args: Any, **kwargs: Any) -> Any:
            full = f"{module.__name__}.{original.__name__}"
            return _answer(kind, full, caller, args, lambda: original(*args, **kwargs))

        patches.stand_in(module, name, call)


def _watch_random(random: ModuleType) -> None:
    # NumPy asks for its entropy through this.
    if not isinstance(random._urandom, patches.StandIn):
        _watch("ENTROPY", random, "_urandom")

    def make(original: Function) -> Function:
        def seed(self: object, a: object = None, *args: Any, **kwargs: Any) -> Any:
            if a is None:
                a = _answer("ENTROPY", "seed", sys._getframe(1), (32,), lambda: _urandom(32))
            return original(self, a, *args, **kwargs)

        return seed

    patches.wrap(random.Random, "seed", make)
    # The module's own `seed` is a method that was bound before that.
    patches.wrap(random, "seed", _seeding_global)


def _seeding_global(original: Function) -> Function:
    def seed(a: object = None, *args: Any, **kwargs: Any) -> Any:
        if a is None:
            a = _answer("ENTROPY", "seed", sys._getframe(1), (32,), lambda: _urandom(32))
        return original(a, *args, **kwargs)

    return seed


def _watch_torch(torch: ModuleType) -> None:
    def seed(self: Any) -> int:
        data = _answer("ENTROPY", "seed", sys._getframe(1), (8,), lambda: _urandom(8))
        number = int.from_bytes(data, "little")
        self.manual_seed(number)
        return number

    patches.set_on_builtin(torch.Generator, "seed", seed)


def _watch_datetime(module: ModuleType) -> None:
    def now(cls: Any, tz: object = None) -> Any:
        seconds = _answer("CLOCK", "time.time", sys._getframe(1), (), _time)
        return cls.fromtimestamp(seconds, tz)

    def utcnow(cls: Any) -> Any:
        seconds = _answer("CLOCK", "time.time", sys._getframe(1), (), _time)
        return cls.fromtimestamp(seconds, module.timezone.utc).replace(tzinfo=None)

    for method in (now, utcnow):
        patches.set_on_builtin(module.datetime, method.__name__, classmethod(method))


def _calendar(caller: FrameType | None, original: Function, /, *args: Any) -> Any:
    """For the functions that take the present time when they are given none."""
    name = original.__name__
    if args[name == "strftime" :] not in ((), (None,)) or (name == "strftime" and not args):
        return original(*args)
    seconds = _answer("CLOCK", "time.time", caller, (), _time)
    if name in ("strftime", "asctime"):
        return original(*args[: name == "strftime"], _localtime(seconds))
    return original(seconds)


class _Listing:
    """What `os.scandir` gives, over entries that have been read already."""

    def __init__(self, entries: list[Any]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self._entries)

    def __enter__(self) -> "_Listing":
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def close(self) -> None:
        pass


def _scandir(caller: FrameType | None, original: Function, /, *args: Any, **kwargs: Any) -> Any:
    def read() -> list[Any]:
        return list(original(*args, **kwargs))

    return _Listing(_answer("FILE_ORDER", "os.scandir", caller, args, read))


_urandom, _time, _localtime = os.urandom, time.time, time.localtime


def _install(kind: str) -> None:
    if kind == "ENTROPY":
        _watch(kind, os, "urandom")
        patches.when_imported("random", _watch_random)
        patches.when_imported("torch", _watch_torch)
    elif kind == "CLOCK":
        _watch(kind, time, "sleep", *CLOCKS, *(name + "_ns" for name in CLOCKS))
        for name in ("asctime", "ctime", "gmtime", "localtime", "strftime"):
            patches.stand_in(time, name, _calendar)
        patches.when_imported("datetime", _watch_datetime)
    elif kind == "PROCESS_ID":
        _watch(kind, os, "getpid", "getppid")
        patches.when_imported("threading", lambda m: _watch(kind, m, "get_native_id", "get_ident"))
    elif kind == "FILE_ORDER":
        _watch(kind, os, "listdir")
        patches.stand_in(os, "scandir", _scandir)
    elif kind == "UNINITIALISED_MEMORY":
        patches.when_imported("numpy", lambda numpy: _watch(kind, numpy, "empty", "empty_like"))


def listen(kind: str, listener: Listener) -> None:
    """Listeners that come later stand nearer to the real call."""
    if kind not in _listeners:
        _listeners[kind] = []
        _install(kind)
    _listeners[kind].append(listener)
