"""Gathers what a thread does between two steps, and writes each step to its stream."""

import dataclasses
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from twinrun_probe.link import perf_counter_ns
from twinrun_probe.record import generators, weights
from twinrun_probe.record.entries import (
    AUXILIARY,
    CARRIED,
    LOSS,
    OPTIMIZER,
    OPTIONAL,
    RNG,
    SCALAR,
    Entry,
    blob,
)
from twinrun_probe.session import Session
from twinrun_probe.steps.recording import Recording, Step, Stream

from .reader import ArrayReader, Item, loss_first

# The flags of state from before a step. A pool's worker has it only the first time.
START = CARRIED | OPTIONAL
# A step names the entries of this many calls. The rest are folded into one digest, so that a loop
# which never steps uses no more memory.
_NAMED_PER_STEP = 1024


def result_items(results: Sequence[tuple[str, Any]]) -> list[Item]:
    """A step's results other than its state: the loss, and all that comes with it."""
    return [
        Item(LOSS, name, value, SCALAR | (0 if is_loss else AUXILIARY))
        for name, value, is_loss in loss_first(results)
    ]


@dataclasses.dataclass(slots=True)
class Activity:
    """It grows until a step ends."""

    # The inputs, losses and gradients of each call.
    calls: list[list[Entry]] = dataclasses.field(default_factory=list)
    start_state: dict[tuple[int, str], Entry] = dataclasses.field(default_factory=dict)
    metrics: dict[str, Entry] = dataclasses.field(default_factory=dict)
    generators: list[Entry] = dataclasses.field(default_factory=list)
    folded: bytes = b""
    spent_ns: int = 0

    def entries(self) -> list[Entry]:
        found = list(self.metrics.values())
        counts: dict[tuple[int, str], int] = {}
        for entry in (entry for call in self.calls for entry in call):
            key = (entry.component, entry.name)
            count = counts[key] = counts.get(key, 0) + 1
            found.append(entry if count == 1 else entry.renamed(f"{entry.name}#{count}"))
        rest = [blob(LOSS, 0, f"those after {_NAMED_PER_STEP}", self.folded)] if self.folded else []
        return found + rest


class ArrayStream(Stream):
    """Its closing record has the last state of each model that it has trained."""

    reader: ArrayReader

    def __init__(self, recording: Recording, reader: ArrayReader) -> None:
        super().__init__(recording, reader)
        # By a model's label, what gives its state as it is now.
        self.models: dict[str, Callable[[], list[Item]]] = {}

    def first_model(self) -> str:
        return next(iter(self.models), "tensors")

    def last_state(self, *, threads_are_done: bool) -> tuple[list[Entry], list[weights.Weights]]:
        items: dict[tuple[int, str], Item] = {}
        sha256s = []
        for label, read_state in self.models.items():
            state = [item for item in read_state() if (item.component, item.name) not in items]
            items |= {(item.component, item.name): item._replace(flags=OPTIONAL) for item in state}
            if saved := [(item.name, item.value) for item in state if item.component != OPTIMIZER]:
                sha256s.append(weights.read(self.recording.link, self.reader, label, saved))
        return self.reader.read(items.values()), sha256s


class _Thread(threading.local):
    def __init__(self) -> None:
        self.stream: ArrayStream | None = None
        self.activity = Activity()
        self.steps_at_mark = 0


class Training:
    """The steps of one framework. Each thread has a stream of its own."""

    def __init__(self, session: Session, reader: ArrayReader) -> None:
        self.session, self.reader, self.recording = session, reader, session.part(Recording)
        # Whether the framework has taken a step or evaluated a model in this process.
        self.is_used = False
        # A replay needs the state that goes into each step too, though its trace does not.
        self.reads_starts = self.recording.records_starts or "replay" in session.plan
        # Called before a step is written, with what went into it and what came out.
        self.listeners: list[Callable[[list[Entry], list[Entry]], object]] = []
        self._start()

    def install(self) -> None:
        os.register_at_fork(after_in_child=self._start)

    def _start(self) -> None:
        self.thread = _Thread()

    def steps(self) -> int:
        return 0 if (stream := self.thread.stream) is None else stream.steps

    def is_full(self, ahead: int = 1) -> bool:
        """Whether the step that is so many ahead records its state."""
        return self.recording.is_full_step(self.steps() + ahead)

    @staticmethod
    def generators() -> list[Entry]:
        return [blob(RNG, 0, name, state) for name, state in generators.states()]

    def add(self, entries: list[Entry], start_state: Iterable[Entry] = ()) -> None:
        """Adds one call to the step under way. Of each start state, the earliest counts."""
        activity = self.thread.activity
        activity.generators = activity.generators or self.generators()
        for entry in start_state:
            activity.start_state.setdefault((entry.component, entry.name), entry)
        if len(activity.calls) < _NAMED_PER_STEP:
            activity.calls.append(entries)
        else:
            data = activity.folded + b"".join(entry.data for entry in entries)
            activity.folded = self.reader.recorder.digest_bytes(data)

    def write(
        self, state: list[Entry], models: Mapping[str, Callable[[], list[Item]]], since_ns: int
    ) -> None:
        """Ends the step under way. It does not return from the step at which the run is to stop."""
        thread, recording, self.is_used = self.thread, self.recording, True
        activity, thread.activity = thread.activity, Activity()
        entries, start = activity.entries(), list(activity.start_state.values())
        for listener in self.listeners:
            listener(start, entries + state)
        with recording.lock:
            stream = thread.stream = thread.stream or recording.stream(ArrayStream, self.reader)
            stream.models.update(models)
            if self.reads_starts and not recording.records_starts and stream.steps:
                start = []
            entries += state + recording.take_watched(self.reader) + self.generators()
            since_ns -= activity.spent_ns
            recording.write(stream, Step(activity.generators, start, entries, [], since_ns))
        recording.wait_if_stopped(stream)

    def mark(self, loss: object) -> None:
        """A mark ends a step only if none has ended since the last mark."""
        if self.steps() == self.thread.steps_at_mark:
            self.add([] if loss is None else self.reader.read([Item(LOSS, "loss", loss, SCALAR)]))
            if not any(self.thread.activity.calls) and not self.recording.watched:
                reason = "it has no loss or watched value"
                return self.reader.link.report_skipped("twinrun.step()", reason)
            self.write([], {}, perf_counter_ns())
        self.thread.steps_at_mark = self.steps()
        return None
