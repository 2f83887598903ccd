"""This process's journal file, in the form of twinrun.v1.JournalLine, and its threads' lanes."""

import functools
import json
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, ParamSpec, TypeVar

from .. import lifetime, run
from . import untraced

P = ParamSpec("P")
T = TypeVar("T")

# A twinrun.v1.Replay.
PLAN: dict[str, Any] = run.CONFIG["plan"].get("replay", {"first_step": 1, "last_step": 0})
_FIRST_STEP, _LAST_STEP = int(PLAN["first_step"]), int(PLAN["last_step"]) or sys.maxsize

_VERSION = 1
_MAX_BYTES = 128 << 20
_LINES_PER_WRITE = 256

# JournalSite.Kind.
OPERATOR, COMPILED, STATEMENT, RESULT, RETURN, DRAW, SEED, SOURCE, RECORD, GAP, RERUN = range(1, 12)

# Taken before anything stands in for them.
_now = time.monotonic_ns
_pid = os.getpid


class Site(NamedTuple):
    kind: int
    name: str = ""
    file: str = ""
    line: int = 0
    module: str = ""
    backward_node: str = ""
    source: str = "KIND_UNSPECIFIED"
    indirect: bool = False
    unordered: bool = False


def is_traced(step: int) -> bool:
    return step <= 1 or _FIRST_STEP <= step <= _LAST_STEP


def _json(**fields: object) -> str:
    # A lone surrogate, as in a file's name, has no place in JSON that protobuf reads.
    return json.dumps(fields, ensure_ascii=False).encode(errors="replace").decode()


class _File:
    def __init__(self, lineage: str = "", parent: str = "") -> None:
        # Empty until first needed, since a spawned process learns its name late.
        self.lineage = lineage
        self.parent = parent
        self.forks = 0
        self.lanes = 0
        self.sites: dict[Site, int] = {}
        self.lines = [_json(version=_VERSION)]
        self.lock = threading.RLock()
        self.stopped = False
        self._path = os.path.join(run.FOLDER, f"{_now():020}-{_pid()}.journal")
        self._size = 0

    def define(self, site: Site) -> int:
        with self.lock:
            if site not in self.sites:
                self.lines.append(_json(site=site._asdict()))
                self.sites[site] = len(self.sites)
            return self.sites[site]

    def flush(self) -> None:
        with self.lock:
            count = len(self.lines)
            if self.stopped or count == 0 or not self.lanes:
                return
            data = "\n".join([*self.lines[:count], ""]).encode(errors="replace")
            del self.lines[:count]
            self._size += len(data)
            if self._size > _MAX_BYTES:
                raise OSError(f"the journal has reached its limit of {_MAX_BYTES >> 20} MiB")
            with open(self._path, "ab") as file:
                file.write(data)

    def name(self) -> str:
        if not self.lineage:
            rank = os.environ.get("RANK", "")
            self.lineage = run.script_name() + (f", rank {rank}" if rank else "")
            if lifetime.is_child():
                self.parent = self.lineage
                self.lineage += "/" + sys.modules["multiprocessing"].current_process().name
        return self.lineage


_file = _File()


class Lane:
    """What the journal knows of one thread."""

    def __init__(self) -> None:
        self.step = 1
        self.depth = 0
        # The line that is under way, unless it has been recorded often enough.
        self.place: tuple[str, int] | None = None
        # Set while the probe itself is at work.
        self.busy = False
        # The global generators as they were last seen. Empty if that is out of date.
        self.generators: dict[str, tuple[bytes, object]] = {}
        # How often each statement or site has been recorded. Each traced step starts afresh.
        self.counts: dict[object, int] = {}
        self.operators = 0
        # The step of the latest model call of evaluation, and its number since that step.
        self.calls = (0, 0)
        self.mode: Any = None
        self.key = ""
        self._number = -1

    def admits(self, what: object, limit: int) -> bool:
        count = self.counts[what] = self.counts.get(what, 0) + 1
        return count <= limit

    def begin_step(self, step: int) -> None:
        self.step = step
        if is_traced(step):
            self.counts, self.operators = {}, 0

    def _define(self) -> None:
        thread = threading.current_thread()
        side = thread is not threading.main_thread()
        self.key = _file.name() + (f"/{thread.name}" if side else "")
        parent = _file.name() if side else _file.parent
        rank = os.environ.get("RANK", "")
        lane = {"key": self.key, "parent": parent, "side_thread": side}
        lane["rank"] = int(rank) if rank.isdecimal() and len(rank) < 10 else 0
        with _file.lock:
            _file.lines.append(_json(lane=lane))
            self._number = _file.lanes
            _file.lanes += 1

    def emit(
        self,
        site: Site,
        inputs: Sequence[str] = (),
        outputs: Sequence[str] = (),
        *,
        step: int | None = None,
        extra: str = "",
    ) -> None:
        """`inputs` and `outputs` are JournalValues in JSON, and `extra` further fields."""
        if self._number < 0:
            self._define()
        number = _file.sites.get(site)
        if number is None:
            number = _file.define(site)
        _file.lines.append(
            f'{{"event":{{"lane":{self._number},"site":{number},"time_ns":{_now()},'
            f'"step":{self.step if step is None else step},"depth":{self.depth}{extra},'
            f'"inputs":[{",".join(inputs)}],"outputs":[{",".join(outputs)}]}}}}'
        )
        if len(_file.lines) >= _LINES_PER_WRITE:
            _file.flush()


class _Thread(threading.local):
    def __init__(self) -> None:
        self.lane = Lane()


_thread = _Thread()


def lane() -> Lane:
    return _thread.lane


def flush() -> None:
    """A process may be killed at any moment, so this follows whatever must not be lost."""
    _file.flush()


def is_stopped() -> bool:
    return _file.stopped


def fail(error: BaseException) -> None:
    """Ends this process's journal. The run and its trace go on."""
    _file.stopped = True
    frames = traceback.extract_tb(error.__traceback__, limit=-1)
    place = "".join(f" (at {os.path.basename(f.filename)}:{f.lineno})" for f in frames)
    run.observe("REPLAY_FAULT", detail=f"{type(error).__name__}: {error}{place}")


def contained(function: Callable[P, T]) -> Callable[P, T | None]:
    """Makes a function report its exceptions, and hides what it does from the journal."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T | None:
        own = _thread.lane
        if _file.stopped or own.busy:
            return None
        own.busy = True
        untraced.enter(state := untraced.thread_state())
        try:
            return function(*args, **kwargs)
        except Exception as error:
            fail(error)
            return None
        finally:
            untraced.leave(state)
            own.busy = False

    return wrapper


def _before_fork() -> None:
    _file.name()
    _file.forks += 1


def _after_fork() -> None:
    global _file
    forker, _thread.lane = _thread.lane, Lane()
    _file = _File(f"{_file.lineage}/fork {_file.forks}", forker.key or _file.lineage)
    if forker.mode is not None:
        _thread.lane.mode, forker.mode.lane = forker.mode, _thread.lane


def install() -> None:
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
    lifetime.end_listeners.append(contained(lambda _failed: flush()))
