"""The streams of this process, from the first step to the process's end."""

import dataclasses
import os
import threading
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any, TypeVar

from twinrun_probe.link import perf_counter_ns, script_name, sleep
from twinrun_probe.record import recorder, weights
from twinrun_probe.record.contents import Contents
from twinrun_probe.record.entries import BUFFER, CARRIED, CLUE, Entry, Group, Tensors
from twinrun_probe.record.recorder import CLOSING, FAILED, FINISHED, SAVE, STEP, STOPPED
from twinrun_probe.record.trace import Trace
from twinrun_probe.session import Part, Session, in_side_thread

from . import fingerprint

_STEPS_PER_ROUND_STEP = 16
# A record has all state at every step until that has taken this long, which no run would notice.
_SPARE_NS_OF_A_RECORD = 500_000_000


def is_round_step(step: int) -> bool:
    """Whether all state is recorded at this step, even at the light level."""
    return step <= 1 or step % _STEPS_PER_ROUND_STEP == 0


@dataclasses.dataclass(slots=True)
class Step:
    """All that a step's record holds."""

    # What went into the step, where that is recorded.
    start_generators: list[Entry]
    start_state: list[Entry]
    entries: list[Entry]
    groups: list[Group]
    # By `perf_counter_ns`: when the gathering began, less the probe's earlier time in this step.
    since_ns: int


class Stream:
    """The steps of one process, or of one model in a thread or in a pool's worker.

    A framework's subclass knows the stream's models. The caller holds the recording's lock.
    """

    def __init__(self, recording: "Recording", reader: Tensors) -> None:
        self.recording, self.reader = recording, reader
        self.steps = 0
        self.closed = self.sharded = False
        self.pooled, self.in_thread = recording.session.is_pooled(), in_side_thread()
        self._trace: Trace | None = None
        self._key = ""

    def first_model(self) -> str:
        """The name by which a pool's stream goes."""
        return "tensors"

    def last_state(self, *, threads_are_done: bool) -> tuple[list[Entry], list[weights.Weights]]:
        """The entries of the closing record, and the SHA-256 of each trained model's weights."""
        return [], []

    def _write(
        self,
        kind: int,
        entries: list[Entry],
        groups: Sequence[Group] = (),
        label: str = "",
        since_ns: int | None = None,
    ) -> None:
        recording = self.recording
        if self._trace is None:
            where = "thread" if self.in_thread else "child process"
            self._key = recording.key() + f", {self.first_model()} in a {where}" * self.pooled
            flags = recorder.POOLED * self.pooled | recorder.SHARDED * self.sharded
            flags |= recorder.LIGHT * recording.is_light
            flags |= recorder.STAGE * recording.session.is_stage
            self._trace = recording.open_trace(".trace", self._key, flags, self.reader)
        self._trace.write(kind, self.steps, entries, groups, label, since_ns)
        for listener in recording.record_listeners:
            listener(kind, self.steps, entries, groups)

    def write(self, step: Step) -> None:
        entries = step.entries
        if self.steps == 0:
            self._write(STEP, step.start_generators + step.start_state)
        if self.recording.records_starts:
            # These are only clues, since a buffer that the script overwrites may hold anything.
            start = step.start_generators + step.start_state
            entries = [dataclasses.replace(e, flags=CARRIED | CLUE) for e in start] + entries
        elif self.steps > 0 and step.start_state:
            entries = step.start_state + entries
        self.steps += 1
        self._write(STEP, entries, step.groups, "", step.since_ns)

    def write_save(self, file: str, entries: list[Entry]) -> None:
        self._write(SAVE, entries, label=file)

    def close(self, reason: int, leftover: list[Entry]) -> None:
        """Ends the trace. `leftover` is the inputs and losses that came after the last step."""
        self.closed = True
        if self._trace is None:
            return
        if self.steps and reason != FAILED:
            entries, models = self.last_state(threads_are_done=reason == FINISHED)
            entries = leftover + entries + self.recording.take_watched(self.reader)
            self._write(CLOSING, entries, label=weights.index(models))
            for label, sha256, _ in models:
                subject = f"{self._key}: {label}"
                self.recording.link.observe("FINAL_WEIGHTS", subject=subject, detail=sha256)
        self._trace.close(reason)


S = TypeVar("S", bound=Stream)


class Recording(Part):
    """Owns the streams, stops them at the worker's step, and sends the fingerprint."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        # Whether each step records the state that goes into it, as the first always does.
        self.records_starts: bool = session.plan["record_starts"]
        self.is_light: bool = session.plan["level"] == "LEVEL_LIGHT"
        # At the light level, these give further steps in full.
        self.spare_ns = _SPARE_NS_OF_A_RECORD if session.is_record else 0
        self.also_full_step = 0
        # Python has read it by now, and a script that sets it later changes nothing.
        self._hash_seed = os.environ.get("PYTHONHASHSEED") or "random"
        # What `twinrun.watch` was given, by name.
        self.watched: dict[str, object] = {}
        # Called after each record with its kind, its step, and what it holds.
        self.record_listeners: list[Callable[[int, int, list[Entry], Sequence[Group]], object]] = []
        # Called with a step's live tensors as it ends, and whether an optimizer took it. Any other
        # step may be written later, or become a part of an optimizer's.
        self.state_listeners: list[Callable[[Sequence[Group], bool], object]] = []
        self.step_listeners: list[Callable[[], object]] = []
        self.first_step_listeners: list[Callable[[], object]] = []
        # Called after the fingerprint is sent, with whether the process has trained or evaluated.
        self.describe_listeners: list[Callable[[bool], object]] = []
        # Called with the end reason before the process's own stream is closed.
        self.close_listeners: list[Callable[[int], object]] = []
        self._start()

    def install(self) -> None:
        os.register_at_fork(after_in_child=self._start)

    def _start(self) -> None:
        """A forked child starts again, and leaves its parent's streams alone."""
        # Held while a stream is read or written.
        self.lock = threading.RLock()
        self._streams: list[Stream] = []
        self._for_saves: Stream | None = None
        self._trains = self._evaluates = self._ended = False

    def is_full_step(self, step: int) -> bool:
        """Whether the step records gradients, parameters, buffers and optimizer state."""
        is_extra = self.spare_ns > 0 or step == self.also_full_step
        return not self.is_light or is_extra or is_round_step(step)

    def key(self) -> str:
        rank = self.session.rank()
        return script_name() + ("" if rank is None else f", rank {rank}")

    def open_trace(self, suffix: str, key: str, flags: int, reader: Tensors) -> Trace:
        session, path = self.session, self.link.new_path(suffix)
        file = recorder.TraceFile(session.recorder, path, key, session.rank() or 0, flags)
        if session.is_child():
            session.end_on_sigterm()
        return Trace(file, reader)

    def stream(self, kind: type[S], *arguments: Any) -> S:
        """The process's own stream of that class, or in a pool a new one."""
        for stream in () if self.session.is_pooled() else self._streams:
            if isinstance(stream, kind) and not stream.pooled:
                return stream
        self._streams.append(made := kind(self, *arguments))
        return made

    def watched_contents(self, reader: Tensors) -> Contents:
        contents = self.session.contents(reader, enter_models=True)
        for name, value in list(self.watched.items()):
            contents.add(name, value() if isinstance(value, (FunctionType, MethodType)) else value)
        return contents

    def take_watched(self, reader: Tensors) -> list[Entry]:
        return self.watched_contents(reader).take(BUFFER, with_numbers=True) if self.watched else []

    def write(self, stream: Stream, step: Step) -> None:
        """The caller holds the lock, and calls `wait_if_stopped` once it has let go of it."""
        if stream.closed or self._ended:
            return
        stream.write(step)
        if self.spare_ns > 0 and stream.steps > 1:
            self.spare_ns -= perf_counter_ns() - step.since_ns
        for listener in self.step_listeners:
            listener()
        if not self._trains:
            self._trains = True
            for listener in self.first_step_listeners:
                listener()
            self._describe()
        if self.link.must_stop(stream.steps):
            self._describe()
            self.session.before_stopping()
            for close in () if stream.pooled else self.close_listeners:
                close(STOPPED)
            stream.close(STOPPED, [])

    def wait_if_stopped(self, stream: Stream) -> None:
        """Holds a thread at its last step. The worker ends the run once all have reached theirs."""
        while stream.closed and not self._ended:
            sleep(60)

    def write_save(
        self, current: Stream | None, reader: Tensors, file: str, entries: list[Entry]
    ) -> None:
        """A save that follows no step goes to a stream that has only such saves."""
        with self.lock:
            if self._ended:
                return
            if current is None or current.steps == 0 or current.closed:
                if self._for_saves is None:
                    self._for_saves = Stream(self, reader)
                    self._streams.append(self._for_saves)
                current = self._for_saves
            current.write_save(file, entries)

    def note_evaluation(self) -> None:
        """The process has called a model, so its settings count unless another one trains."""
        if not self._evaluates:
            self._evaluates = True
            if not self._trains:
                self._send_fingerprint()

    def _send_fingerprint(self) -> None:
        role = "UNSPECIFIED" if self._trains else "EVALUATOR" if self._evaluates else "HELPER"
        read = fingerprint.read(self.session.frameworks, self.session.user_code, self._hash_seed)
        self.link.send(fingerprint=read, role=f"ROLE_{role}")

    def _describe(self) -> None:
        self._send_fingerprint()
        for listener in self.describe_listeners:
            listener(self._trains or self._evaluates)

    def end(self, failed: bool, current: Stream | None, leftover: list[Entry]) -> None:
        reason = FAILED if failed else FINISHED
        with self.lock:
            if self._ended:
                return
            self._ended = True
            for close in self.close_listeners:
                close(reason)
            self._describe()
            for stream in self._streams:
                if not stream.closed:
                    # What follows a pooled stream's last step may belong to another task.
                    is_its_own = stream is current and not stream.pooled
                    stream.close(reason, leftover if is_its_own else [])
