"""A record's snapshots, and the way back to one for a recheck.

A snapshot is the state that goes into a step. To reach it, the script runs its own loop while its
compiled calls are passed over. Each gives the small results that it gave in the record, so that the
script takes the same turns. worker/record/saved_states.h describes the files.
"""

import collections
import contextlib
import glob
import mmap
import os
import pickle
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np

from twinrun_probe.link import describe_fault, monotonic_ns, perf_counter_ns
from twinrun_probe.results.writes import Writes
from twinrun_probe.session import in_side_thread
from twinrun_probe.steps.recording import Step
from twinrun_probe.steps.saves import Saves
from twinrun_probe.steps.spacing import most_crowded

from .training import Training

# A result of up to this many bytes is kept for each call.
SMALL = 256

_CALLS = "calls"
_STEPS_APART, _STEPS_TO_CHECKPOINT = 128, 32
_MOST_SNAPSHOTS = 256
_SHARE_OF_FREE_DISK = 0.1
_SHARE_OF_TIME, _SPARE_NS = 0.004, 500_000_000
_NS_PER_BYTE = 2
_FILES_SEARCHED = 8
_CALLS_BUFFER = 64 << 10


def _packed(array: Any) -> tuple[Any, tuple[int, ...], bytes]:
    return array.dtype, array.shape, array.tobytes()


def _unpacked(dtype: Any, shape: tuple[int, ...], data: bytes) -> Any:
    return np.frombuffer(data, dtype).reshape(shape).copy()


def _time_of(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None


class _Shortcut:
    """It follows the main thread of a process that trains alone."""

    def __init__(self, training: Training) -> None:
        self._training, self._session = training, training.session
        self._folder = os.path.join(self._session.link.folder, "snapshots")
        self._is_over = False

    def counts(self) -> bool:
        session = self._session
        return not (
            self._is_over or session.forked or in_side_thread() or session.rank() is not None
        )

    def _path(self, name: object) -> str:
        return os.path.join(self._folder, str(name))


class Keeper(_Shortcut):
    """A fault only ends the keeping."""

    def __init__(self, training: Training) -> None:
        super().__init__(training)
        self._started, self._spent, self._state_size = monotonic_ns(), 0, 0
        self._file, self._unwritten = -1, bytearray()
        # By a snapshot's step: its size, and the checkpoints that it needs, each with its time.
        self._kept: dict[int, tuple[int, dict[str, int | None]]] = {}
        self._latest, self._saves, self._trusts_checkpoints = 0, list[str](), True
        self._session.part(Saves).listeners.append(lambda path, _: self._saves.append(path))
        # What is saved to memory goes to a file that may have been opened before.
        self._opened = collections.deque[str](maxlen=_FILES_SEARCHED)
        self._session.part(Writes).open_listeners.append(self._opened.append)

    def end(self) -> None:
        """A call has come that cannot be passed over, so no later step can be reached."""
        self._is_over = True

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            self.end()

    def note(self, name: str, small: Mapping[Any, Any]) -> None:
        """Notes one call that follows the first step, with its small results."""
        with self._guarded():
            if self._file < 0:
                os.makedirs(self._folder, exist_ok=True)
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_CLOEXEC
                self._file = os.open(self._path(_CALLS), flags, 0o600)
            self._unwritten += pickle.dumps((name, {k: _packed(v) for k, v in small.items()}))
            if len(self._unwritten) > _CALLS_BUFFER:
                self._flush()

    def _flush(self) -> None:
        with open(self._file, "ab", closefd=False) as file:
            file.write(self._unwritten)
        self._unwritten.clear()

    def _drop(self, steps: int) -> None:
        del self._kept[steps]
        for name in (steps, f"{steps}.checkpoints"):
            with contextlib.suppress(FileNotFoundError):
                os.remove(self._path(name))

    def _lasting_checkpoints(self) -> list[str]:
        """A checkpoint is of use only if the script leaves its checkpoints alone."""
        for steps, (_, needed) in list(self._kept.items()):
            if any(_time_of(path) != time for path, time in needed.items()):
                self._drop(steps)
                self._trusts_checkpoints = False
        saves = [*self._saves, *map(os.path.realpath, self._opened)] if self._saves else []
        # TensorFlow saves to several files whose names start alike.
        files = [one for path in saves for one in (path, *glob.glob(glob.escape(path) + ".data-*"))]
        found = [path for path in dict.fromkeys(files) if os.path.isfile(path)]
        return found * self._trusts_checkpoints

    def consider(self, read_state: Callable[[], Mapping[str, Any]]) -> None:
        """May take a snapshot of the state that goes into the next step."""
        steps, has_saved = self._training.steps(), bool(self._saves)
        least = _STEPS_TO_CHECKPOINT if has_saved else _STEPS_APART
        # Reading the state copies it from any GPU, so the size of the last is tried first.
        if steps - self._latest >= max(least, steps // _MOST_SNAPSHOTS) and self._affords():
            began, self._latest = monotonic_ns(), steps
            with self._guarded():
                self._take(steps, read_state(), self._lasting_checkpoints())
            self._spent += monotonic_ns() - began
        self._saves.clear()
        self._opened.clear()

    def _affords(self) -> bool:
        allowed = _SPARE_NS + _SHARE_OF_TIME * (monotonic_ns() - self._started)
        return self._spent + self._state_size * _NS_PER_BYTE <= allowed

    def _take(self, steps: int, state: Mapping[str, Any], checkpoints: list[str]) -> None:
        size = self._state_size = sum(array.nbytes for array in state.values())
        if not self._affords():
            return
        deadline = monotonic_ns() + size * _NS_PER_BYTE + _SPARE_NS // 10
        packed: dict[str, Any] = {name: _packed(array) for name, array in state.items()}
        needed: list[str] = []
        for path in checkpoints:
            needed += [path] * _leave_out(packed, len(needed), path, deadline)
        if not self._make_room(steps, len(data := pickle.dumps(packed))):
            return
        self._flush()
        times = {path: _time_of(path) for path in needed}
        with open(self._path(f"{steps}.checkpoints"), "wb") as listing:
            listing.writelines(os.fsencode(f"{time} {path}\0") for path, time in times.items())
        with open(part := self._path(f"{steps}.part"), "wb") as file:
            file.write(data)
        os.link(part, self._path(steps))
        os.remove(part)
        self._kept[steps] = len(data), times
        # The windows on both sides of the snapshot must give this step's state.
        self._training.recording.also_full_step = steps + 1

    def _make_room(self, steps: int, size: int) -> bool:
        def used() -> int:
            return sum(size for size, _ in self._kept.values())

        room = (shutil.disk_usage(self._folder).free + used()) * _SHARE_OF_FREE_DISK
        room -= os.fstat(self._file).st_size
        while size <= room and (len(self._kept) >= _MOST_SNAPSHOTS or used() + size > room):
            self._drop(most_crowded(list(self._kept), steps))
        return size <= room


def _leave_out(packed: dict[str, Any], number: int, path: str, deadline: int) -> bool:
    """Puts a place in the file instead of each array whose bytes lie there, as in most formats."""
    if not os.path.getsize(path):
        return False
    is_used, at = False, 0
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as contents:
        for name, (dtype, shape, data) in packed.items():
            if not isinstance(data, bytes) or len(data) <= SMALL or monotonic_ns() > deadline:
                continue
            start = data[:SMALL]
            if (found := contents.find(start, at)) < 0:
                found = contents.find(start, 0, at + SMALL)
            if found >= 0 and contents[found : found + len(data)] == data:
                packed[name], is_used = (dtype, shape, (number, found, len(data))), True
                at = found + len(data)
    return is_used


def _give_up(error: Exception) -> NoReturn:
    """The audit then makes the run again from its first step."""
    message = f"twinrun cannot skip to the snapshot: {describe_fault(error)}"
    print(message, file=sys.stderr, flush=True)
    os._exit(1)


class Skipper(_Shortcut):
    def __init__(self, training: Training) -> None:
        super().__init__(training)
        # The worker provides the calls and one step's snapshot with its checkpoints, or nothing.
        given = os.listdir(self._folder) if os.path.isdir(self._folder) else []
        self._step = min(map(int, filter(str.isdecimal, given)), default=0)
        checkpoints = (name for name in given if name.startswith("checkpoint-"))
        self._checkpoints = sorted(checkpoints, key=lambda name: int(name.partition("-")[2]))
        self._is_over, self._file = not self._step, None

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            _give_up(error)

    def has_arrived(self) -> bool:
        return self._training.steps() >= self._step

    def next(self, name: str) -> dict[object, Any]:
        """The small results of the next call."""
        self._file = self._file or open(self._path(_CALLS), "rb")  # type: ignore[assignment]  # noqa: SIM115
        recorded, small = pickle.load(self._file)  # type: ignore[arg-type]
        if recorded != name:
            raise LookupError(f"it calls {name}, and the record {recorded}")
        return {key: _unpacked(*packed) for key, packed in small.items()}

    def count_step(self) -> None:
        """A step that was passed over has a record with nothing in it."""
        stream, recording = self._training.thread.stream, self._training.recording
        assert stream is not None
        self._training.thread.activity.metrics.clear()
        with recording.lock:
            recording.write(stream, Step([], [], [], [], perf_counter_ns()))
        recording.wait_if_stopped(stream)

    def load(self) -> dict[str, Any]:
        """Returns the snapshot's state, and ends the skipping."""
        with open(self._path(self._step), "rb") as file:
            packed = pickle.load(file)
        state = {}
        for name, (dtype, shape, data) in packed.items():
            if not isinstance(own := data, bytes):
                with open(self._path(self._checkpoints[data[0]]), "rb") as checkpoint:
                    checkpoint.seek(data[1])
                    own = checkpoint.read(data[2])
            state[name] = _unpacked(dtype, shape, own)
        self._is_over = True
        self._session.link.observe("SNAPSHOT_LOADED", subject=str(self._step))
        return state


def shortcuts(training: Training) -> tuple[Keeper | None, Skipper | None]:
    """At most one of the two is there."""
    session = training.session
    skips = int(session.plan["skip_to"]) and "rewind" in session.plan
    return Keeper(training) if session.is_record else None, Skipper(training) if skips else None
