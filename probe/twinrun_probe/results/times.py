"""Notes where times and made-up names come from, so that they are known again in a run's files.

Every call gives what it would without the probe, unless the plan pins durations.
"""

import os
import sys
import time
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from twinrun_probe import link
from twinrun_probe.framework import FRAMEWORKS
from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.patches import Function
from twinrun_probe.interpreter.user_code import package_of
from twinrun_probe.link import contained
from twinrun_probe.session import Part, Session

CLOCKS = ("time", "monotonic", "perf_counter", "process_time")
# Of each line that reads a clock, this many first readings are kept, and its last.
_READINGS_PER_LINE = 3000
_MOST_NAMES = 5000
_DAY = 86_400
# These wait and retry by the clock, and write none of it down.
_PLUMBING = {"asyncio", "botocore", "concurrent", "filelock", "grpc", "http", "httpcore", "httpx"}
_PLUMBING |= {"multiprocessing", "queue", "selectors", "socket", "ssl", "subprocess", "threading"}
_PLUMBING |= {"urllib3", *FRAMEWORKS}
_NAME_MAKERS = {
    "uuid": ("uuid1", "uuid4"),
    "secrets": ("token_hex", "token_urlsafe"),
    "wandb.sdk.lib.runid": ("generate_id",),
}


class Times(Part):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        # Given the package that reads a clock, or "" for the user's code, the clock and its value
        # in seconds, this gives the value to go on with.
        self.substitute: Callable[[str, str, float], float] | None = None
        # By the code's id, which the entry keeps alive: its package, or None for plumbing.
        self._packages: dict[int, tuple[str | None, CodeType]] = {}
        # By file, line and clock: each reading's number among all of them, and its value.
        self._readings: dict[tuple[str, int, str], list[tuple[int, float]]] = {}
        self._count = 0
        self._names: set[str] = set()

    def install(self) -> None:
        os.register_at_fork(after_in_child=self._after_fork)
        for clock in CLOCKS:
            self._watch_clock(clock, "", 1)
            self._watch_clock(clock, "_ns", 10**9)
        patches.stand_in(time, "strftime", self._format_time)
        for module, functions in _NAME_MAKERS.items():
            for function in functions:
                self.session.imports.wrap(module, function, self._naming)
        self.session.imports.wrap("transformers.trainer_utils", "speed_metrics", self._speeds)
        self.session.end_listeners.append(self._write_down)
        self.session.stop_listeners.append(self._write_down)

    def _package_of(self, frame: FrameType) -> str | None:
        code = frame.f_code
        if id(code) not in self._packages:
            package = "" if self.session.user_code.runs_in(frame) else package_of(frame)
            self._packages[id(code)] = (None if package in _PLUMBING else package, code)
        return self._packages[id(code)][0]

    def _watch_clock(self, clock: str, suffix: str, per_second: int) -> None:
        def read(caller: FrameType | None, original: Function, /) -> Any:
            value = original()
            # The probe never reads these clocks itself, so its frames are wrappers to look past.
            while caller is not None and (package := self._package_of(caller)) == "twinrun_probe":
                caller = caller.f_back
            if caller is None or package is None:
                return value
            seconds = value / per_second
            if self.substitute and (other := self.substitute(package, clock, seconds)) != seconds:
                seconds, value = other, type(value)(other * per_second)
            self._count += 1
            site = (caller.f_code.co_filename, caller.f_lineno, clock)
            self._readings.setdefault(site, [])[_READINGS_PER_LINE:] = [(self._count, seconds)]
            return value

        patches.stand_in(time, clock + suffix, read)

    @contained
    def _is_now(self, moment: Any) -> bool:
        try:
            seconds = time.mktime(moment)
        except (OverflowError, TypeError, ValueError):
            return False
        recent = [kept[-1][1] for site, kept in list(self._readings.items()) if site[2] == "time"]
        return any(abs(seconds - now) < _DAY for now in (link.time(), *recent))

    def _format_time(self, _caller: object, original: Function, /, *args: Any) -> Any:
        text, names = original(*args), self._names
        is_new = len(names) < _MOST_NAMES and text not in names
        if is_new and (len(args) < 2 or self._is_now(args[1])):
            names.add(text)
        return text

    def _naming(self, original: Function) -> Function:
        def pass_call_on(*args: Any, **kwargs: Any) -> Any:
            name = original(*args, **kwargs)
            if len(self._names) < _MOST_NAMES:
                self._names.add(str(name))
            return name

        return pass_call_on

    @contained
    def _note_speeds(self, speeds: object) -> None:
        self.link.note_provenance("speeds", values=speeds)

    def _speeds(self, original: Function) -> Function:
        """Transformers rounds its speeds too far for them to be traced to the clock's readings."""

        def speed_metrics(*args: Any, **kwargs: Any) -> Any:
            self._note_speeds(speeds := original(*args, **kwargs))
            return speeds

        return speed_metrics

    @contained
    def _write_down(self, _failed: bool = False) -> None:
        if self.session.in_loader_worker():
            return
        numpy = getattr(sys.modules.get("numpy"), "__file__", None)
        self.link.note_provenance(
            "process",
            pids=[os.getpid(), os.getppid()],
            readings=[(*site, kept[:]) for site, kept in list(self._readings.items())],
            names=list(self._names),
            numpy=numpy and os.path.dirname(os.path.dirname(numpy)),
        )
        self._readings.clear()
        self._names.clear()

    def _after_fork(self) -> None:
        """The parent writes its own readings down. A child keeps those that it may time from."""
        for kept in self._readings.values():
            del kept[:-1]
        self._names.clear()
