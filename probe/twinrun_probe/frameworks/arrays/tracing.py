"""Puts arrays and steps into a replay's journal. A compiled step is one operator there."""

from collections.abc import Callable, Sequence
from typing import Any

from twinrun_probe.record.entries import AUXILIARY, CLUE, INPUT, RNG, SCALAR, Entry, Group
from twinrun_probe.record.recorder import CLOSING, SAVE, STEP
from twinrun_probe.replay.draws import Draws
from twinrun_probe.replay.journal import COMPILED, RECORD, JournalPart, Site, unrecorded
from twinrun_probe.replay.values import OPAQUE, TENSOR, Fields, Value
from twinrun_probe.session import Session
from twinrun_probe.steps.evaluation import EvaluationSteps

from .reader import ArrayReader, Item
from .training import Training

_RECORD_NAMES = {STEP: "step", SAVE: "save", CLOSING: "closing"}
_CALLS_PER_STEP = 2000
_HEX = 16


def describe(reader: ArrayReader, thing: Any) -> Value | None:
    """Returns None unless it is one of the reader's arrays."""
    if not issubclass(type(thing), reader.tensor_type):
        return None
    if not (entries := reader.read([Item(0, "", thing)])):
        return Value(OPAQUE, "", id(thing))
    digest = "".join(entry.data.hex()[:_HEX] for entry in entries)
    return Value(TENSOR, digest, id(thing), f"{entries[0].dtype}{list(thing.shape)}")


class Tracing(JournalPart):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._trainings: list[Training] = []

    def follow(
        self, training: Training, suspect: Callable[[], tuple[str, str, int] | None]
    ) -> None:
        """`suspect` gives the name, the file and the line to blame for the last compiled step."""
        if not self._trainings:
            training.recording.record_listeners.append(self._record)
            self.session.part(EvaluationSteps).listeners.append(self._record_call)
        self._trainings.append(training)
        training.listeners.append(lambda start, rest: self._record_graph(suspect, start, rest))

    def _is_ours(self) -> bool:
        """torch's own tracing records each stream, whoever writes it."""
        return all(framework.name != "torch" for framework in self.session.frameworks)

    def _of_entries(self, entries: Sequence[Entry]) -> list[Fields]:
        found = []
        for entry in entries:
            if entry.component != RNG and ~entry.flags & (AUXILIARY | CLUE):
                is_digest = not entry.raw and not entry.flags & SCALAR
                digest = entry.data if is_digest else self.session.recorder.digest_bytes(entry.data)
                value = Value(TENSOR, digest.hex()[:_HEX]).named(entry.name)
                found.append(value | {"component": entry.component})
        return found

    def _emit(self, name: str, step: int, entries: list[Entry]) -> None:
        lane = self.journal.thread.lane
        self.session.part(Draws).look(lane)
        site = Site(RECORD, name, *(lane.line or ("", 0)))
        self.journal.emit(lane, site, self._of_entries(entries), step=step)

    @unrecorded
    def _record_graph(
        self,
        suspect: Callable[[], tuple[str, str, int] | None],
        start: list[Entry],
        rest: list[Entry],
    ) -> None:
        lane = self.journal.thread.lane
        # The line under way may have drawn the batch.
        self.session.part(Draws).look(lane)
        if self.journal.is_traced(lane.step) and (place := suspect()) is not None:
            inputs = start + [entry for entry in rest if entry.component == INPUT]
            outputs = self._of_entries([entry for entry in rest if entry.component != INPUT])
            self.journal.emit(lane, Site(COMPILED, *place), self._of_entries(inputs), outputs)

    @unrecorded
    def _record_call(self, step: int, entries: list[Entry]) -> None:
        lane = self.journal.thread.lane
        is_wanted = self._is_ours() and self.journal.is_traced(lane.step)
        if is_wanted and lane.admits("evaluation", _CALLS_PER_STEP):
            self._emit("evaluation", step, entries)

    @unrecorded
    def _record(self, kind: int, step: int, entries: list[Entry], _groups: Sequence[Group]) -> None:
        journal = self.journal
        if not self._is_ours():
            return
        if kind != STEP or journal.is_traced(step):
            self._emit(_RECORD_NAMES[kind], step, entries)
            journal.flush()
        if kind == STEP and step > 0:
            journal.begin_step(journal.thread.lane, step + 1)
