"""This process's journal file, in the form of twinrun.v1.JournalLine, and its threads' lanes."""

import functools
import os
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar

from twinrun_probe.link import as_json, describe_fault, monotonic_ns
from twinrun_probe.session import Part, Session, in_side_thread, launch_name

from . import untraced
from .values import Describer, Fields

P = ParamSpec("P")
T = TypeVar("T")

_VERSION = 1
_MAX_BYTES = 128 << 20
_LINES_PER_WRITE = 256

# JournalSite.Kind.
OPERATOR, COMPILED, STATEMENT, RESULT, RETURN, DRAW, SEED, SOURCE, RECORD, GAP, RERUN = range(1, 12)
KERNEL, COLLECTIVE = 12, 13


class Site(NamedTuple):
    """A twinrun.v1.JournalSite."""

    kind: int
    name: str = ""
    file: str = ""
    line: int = 0
    module: str = ""
    backward_node: str = ""
    source: str = "KIND_UNSPECIFIED"
    indirect: bool = False
    unordered: bool = False
    also_at: tuple[str, ...] = ()
    on_gpu: bool = False


class Lane:
    """What the journal knows of one thread."""

    def __init__(self) -> None:
        self.step = 1
        self.depth = 0
        # The file and line that are under way, unless they have been recorded often enough.
        self.line: tuple[str, int] | None = None
        # Set while the probe itself is at work.
        self.busy = False
        # The global generators as they were last seen. Empty if that is out of date.
        self.generators: dict[str, tuple[bytes, object]] = {}
        # How often each statement or site has been recorded. Each traced step starts afresh.
        self.counts: dict[object, int] = {}
        self.operators = 0
        # The step of the latest model call of evaluation, and its number since that step.
        self.calls = (0, 0)
        # The framework's object that records this thread's operators. It has the field `lane`.
        self.tracer: Any = None
        self.key = ""
        self.number = -1

    def admits(self, what: object, limit: int) -> bool:
        count = self.counts[what] = self.counts.get(what, 0) + 1
        return count <= limit


class _Thread(threading.local):
    def __init__(self) -> None:
        self.lane = Lane()


class Journal(Part):
    """Thread-safe. A fault in it ends the journal, while the run and its trace go on."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.journal = self
        # A twinrun.v1.Replay.
        self.plan: dict[str, Any] = session.plan.get("replay", {})
        self._first = int(self.plan.get("first_step", 1))
        self._last = int(self.plan.get("last_step", 0)) or sys.maxsize
        folders = (session.config["root"], session.config["scratch"])
        self.values = Describer(session.user_code, folders)
        self.thread = _Thread()
        self._start("", "")

    def _start(self, lineage: str, parent: str) -> None:
        # The lineage stays empty until it is needed, since a spawned process learns its name late.
        self._lineage, self._parent = lineage, parent
        self._forks = self._lanes = self._size = 0
        self._rank: int | None = None
        self._sites: dict[Site, int] = {}
        self._lines: list[object] = [{"version": _VERSION}]
        self._lock = threading.RLock()
        self._path = self.link.new_path(".journal")
        self.stopped = False

    def install(self) -> None:
        os.register_at_fork(before=self._before_fork, after_in_child=self._after_fork)
        self.session.end_listeners.append(self._end)

    def is_traced(self, step: int) -> bool:
        return step <= 1 or self._first <= step <= self._last

    def begin_step(self, lane: Lane, step: int) -> None:
        lane.step = step
        if self.is_traced(step):
            lane.counts, lane.operators = {}, 0

    def _name(self) -> str:
        if not self._lineage:
            self._lineage = launch_name()
            if self.session.is_child():
                self._parent = self._lineage
                self._lineage += "/" + sys.modules["multiprocessing"].current_process().name
        return self._lineage

    def _define(self, lane: Lane, site: Site) -> None:
        with self._lock:
            if lane.number < 0:
                side = in_side_thread()
                lane.key = self._name() + (f"/{threading.current_thread().name}" if side else "")
                parent = self._name() if side else self._parent
                fields = {"key": lane.key, "parent": parent, "side_thread": side}
                self._lines.append({"lane": fields})
                lane.number, self._lanes = self._lanes, self._lanes + 1
            if site not in self._sites:
                self._lines.append({"site": site._asdict()})
                self._sites[site] = len(self._sites)

    def emit(
        self,
        lane: Lane,
        site: Site,
        inputs: Sequence[Fields] = (),
        outputs: Sequence[Fields] = (),
        **more: object,
    ) -> None:
        """Adds a twinrun.v1.JournalEvent. `more` are further fields of it."""
        if lane.number < 0 or site not in self._sites:
            self._define(lane, site)
        event = {
            "lane": lane.number,
            "site": self._sites[site],
            "time_ns": monotonic_ns(),
            "step": lane.step,
            "depth": lane.depth,
            "inputs": inputs,
            "outputs": outputs,
            **more,
        }
        self._lines.append({"event": event})
        if len(self._lines) >= _LINES_PER_WRITE:
            self.flush()

    def flush(self) -> None:
        """A process may be killed at any moment, so this follows whatever must not be lost."""
        with self._lock:
            count = len(self._lines)
            if self.stopped or count == 0 or not self._lanes:
                return
            # Some launchers leave it to the framework to tell a process its rank.
            rank = self.session.rank()
            joined = [] if rank in (None, self._rank) else [{"rank": rank}]
            self._rank = rank
            data = b"\n".join([*map(as_json, self._lines[:count] + joined), b""])
            del self._lines[:count]
            self._size += len(data)
            if self._size > _MAX_BYTES:
                raise OSError(f"the journal has reached its limit of {_MAX_BYTES >> 20} MiB")
            with open(self._path, "ab") as file:
                file.write(data)

    def _end(self, _failed: bool) -> None:
        unrecorded(Journal.flush)(self)

    def _before_fork(self) -> None:
        self._name()
        self._forks += 1

    def _after_fork(self) -> None:
        forker, self.thread.lane = self.thread.lane, Lane()
        self._start(f"{self._lineage}/fork {self._forks}", forker.key or self._lineage)
        if forker.tracer is not None:
            self.thread.lane.tracer, forker.tracer.lane = forker.tracer, self.thread.lane


class HasJournal(Protocol):
    journal: Journal


J = TypeVar("J", bound=HasJournal)


def unrecorded(method: Callable[Concatenate[J, P], T]) -> Callable[Concatenate[J, P], T | None]:
    """Hides what a method does from the journal, and makes a fault in it end only the journal."""

    @functools.wraps(method)
    def hide(self: J, /, *args: P.args, **kwargs: P.kwargs) -> T | None:
        journal = self.journal
        lane = journal.thread.lane
        if journal.stopped or lane.busy:
            return None
        lane.busy = True
        untraced.enter(state := untraced.thread_state())
        try:
            return method(self, *args, **kwargs)
        except Exception as error:
            journal.stopped = True
            journal.link.observe("REPLAY_FAULT", detail=describe_fault(error))
            return None
        finally:
            untraced.leave(state)
            lane.busy = False

    return hide


class JournalPart(Part):
    """The base of the parts that write to the journal."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.journal = session.part(Journal)
