"""The session: all that the probe knows in one process."""

import contextlib
import ctypes
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

from .framework import FRAMEWORKS, Framework
from .interpreter.patches import Imports
from .interpreter.user_code import UserCode
from .link import Link, contained, reference, script_name
from .record.contents import Contents
from .record.entries import Tensors
from .record.recorder import Recorder

T = TypeVar("T")

_ABILITIES = ("ABILITY_SOURCE_LINES", "ABILITY_RERUN", "ABILITY_ANSWER_CALLS")


def in_side_thread() -> bool:
    return threading.current_thread() is not threading.main_thread()


def launch_name() -> str:
    """The script, and what its launcher calls this process. It is the same in every run."""
    if rank := os.environ.get("RANK"):
        return f"{script_name()}, rank {rank}"
    places = (("node", "TWINRUN_NODE"), ("task", "TWINRUN_TASK"), ("local rank", "LOCAL_RANK"))
    known = (f", {word} {os.environ[name]}" for word, name in places if name in os.environ)
    return script_name() + "".join(known)


class Session:
    """Making a session or one of its parts changes nothing in the process: `install` does that.

    So a test can make any number of them, each on a probe folder of its own.
    """

    def __init__(self, folder: str) -> None:
        self.link = link = Link(folder)
        self.recorder = Recorder(link.library)
        self.config = link.config
        # A twinrun.v1.RunPlan.
        self.plan: dict[str, Any] = link.config["plan"]
        # In a record the run is the user's real one, so nothing may be kept from it or added to it.
        self.is_record = "part" in self.plan
        start = os.stat(os.path.join(folder, "config.json")).st_mtime
        self.user_code = UserCode(self.config["root"], self.config["folder"], start)
        self.imports = Imports(self.user_code.file, link.fail)
        # Those that the script has imported.
        self.frameworks: list[Framework] = []
        # Called once as the process ends, with whether it failed.
        self.end_listeners: list[Callable[[bool], object]] = []
        # Called after those, for what must wait until each framework has written its last step.
        self.last_listeners: list[Callable[[bool], object]] = []
        # Called before the process waits for the worker to end it.
        self.stop_listeners: list[Callable[[], object]] = []
        self.forked = self.ending = False
        # Whether the process has sent tensors to a single other rank, or got them from one.
        self.is_stage = False
        self._joined: int | None = None
        self._parts: dict[object, Any] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return reference("session")

    def part(self, kind: Callable[["Session"], T]) -> T:
        """The session's one object of that class, which is made on first use."""
        if kind not in self._parts:
            self._parts[kind] = kind(self)
        return self._parts[kind]  # type: ignore[no-any-return]

    @contained
    def say_hello(self, /, **fields: int) -> None:
        """Sends a twinrun.v1.ProbeHello, with any further fields of it."""
        names = [framework.name for framework in self.frameworks]
        probe = {"language": "LANGUAGE_PYTHON", "abilities": _ABILITIES, "frameworks": names}
        self.link.send(hello={"probe": probe, "python": sys.executable, **fields})

    def contents(self, reader: Tensors, **options: bool) -> Contents:
        return Contents(reader, self.recorder, self.config["root"], **options)

    def leader(self, value: object = None) -> Framework | None:
        """The framework that trains, of those that are loaded. `value` may be a tensor of it."""

        def claim(framework: Framework) -> tuple[bool, ...]:
            is_its_tensor = isinstance(value, framework.tensors.tensor_type)
            return is_its_tensor, framework.is_training(), framework.name == FRAMEWORKS[0]

        several = len(self.frameworks) > 1
        return max(self.frameworks, key=claim) if several else next(iter(self.frameworks), None)

    def rank(self) -> int | None:
        """This process's rank in a distributed run."""
        for framework in self.frameworks:
            if (rank := framework.rank()) is not None:
                self._joined = rank
                return rank
        given = os.environ.get("RANK", "")
        if not given and self._joined is not None and not self.forked:
            return self._joined
        # Slurm's tasks and a run's nodes are told apart even if they never join.
        if not given and not self.is_child():
            given = os.environ.get("TWINRUN_TASK") or os.environ.get("TWINRUN_NODE", "")
        return int(given) if given.isdecimal() and int(given) < 2**31 else None

    def is_child(self) -> bool:
        """Whether this process was forked, or started by multiprocessing."""
        module = sys.modules.get("multiprocessing.process")
        return self.forked or (module is not None and module.parent_process() is not None)

    def is_pooled(self) -> bool:
        """Whether timing may decide what this thread is given to do."""
        return in_side_thread() or (self.is_child() and self.rank() is None)

    def in_loader_worker(self) -> bool:
        return any(framework.in_loader_worker() for framework in self.frameworks)

    def is_training(self) -> bool:
        return any(framework.is_training() for framework in self.frameworks)

    def steps_so_far(self) -> int:
        steps = 0
        for framework in self.frameworks:
            steps += framework.steps_so_far()
        return steps

    @contained
    def note_exception(self, error: BaseException) -> None:
        """Reports an exception that ends a process or a thread, if that one could have trained."""
        if self.frameworks and not isinstance(error, SystemExit) and not self.in_loader_worker():
            summary = "".join(traceback.format_exception_only(error)).strip()
            self.link.observe("EXCEPTION", detail=summary, **self.user_code.raising_line(error))

    def before_stopping(self) -> None:
        for listener in self.stop_listeners:
            listener()
        for output in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                output.flush()

    def end(self, failed: bool) -> None:
        if not self.ending:
            self.ending = True
            for listener in (*self.end_listeners, *self.last_listeners):
                listener(failed)

    def end_on_sigterm(self) -> None:
        """A pool ends its idle workers with SIGTERM, which must not cut their traces short."""

        def handle(number: int, _frame: FrameType | None) -> None:
            if not self.ending:  # Otherwise the process is on its way out, and is left to finish.
                self.end(failed=False)
                signal.signal(number, signal.SIG_DFL)
                os.kill(os.getpid(), number)

        # A handler would put the process's end off until its Python runs again.
        if self.is_record or in_side_thread():
            return
        if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, handle)
            # A script may have taken the preloaded library out of its children's environment.
            if repeat := getattr(ctypes.CDLL(None), "twinrun_preload_repeat_sigterm", None):
                repeat()


class Part:
    """The base of the classes that `Session.part` makes."""

    def __init__(self, session: Session) -> None:
        self.session, self.link = session, session.link

    def __reduce__(self) -> tuple[object, ...]:
        return self.session.part, (type(self),)

    def install(self) -> None:
        """Puts the part's wrappers and listeners in place. It is called once."""
