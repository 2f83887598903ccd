"""Starts and stops the tracing of operators as steps pass, and records what the trace records."""

import functools
from collections.abc import Sequence

import torch

from twinrun_probe.frameworks.torch import inductor, private
from twinrun_probe.frameworks.torch.models.registry import Registry
from twinrun_probe.frameworks.torch.tensors.reader import TensorReader
from twinrun_probe.record.entries import AUXILIARY, CLUE, RNG, Entry, Group
from twinrun_probe.record.recorder import CLOSING, SAVE, STEP
from twinrun_probe.replay.draws import Draws
from twinrun_probe.replay.journal import RECORD, JournalPart, Lane, Site, unrecorded
from twinrun_probe.replay.lines import Lines
from twinrun_probe.session import Session
from twinrun_probe.steps.evaluation import EvaluationSteps
from twinrun_probe.steps.recording import Recording

from .operators import OperatorTracer, recording_graphs
from .rerun import Reruns
from .tensor_values import TensorValues

_RECORD_NAMES = {STEP: "step", SAVE: "save", CLOSING: "closing"}
_CALLS_PER_STEP = 2000
# This many calls before the one at fault are traced afresh.
_CALLS_BEFORE = 3


def _read_generator() -> tuple[bytes, int]:
    return private.generator_state(), torch.default_generator.initial_seed()


class Tracing(JournalPart):
    def __init__(self, session: Session, reader: TensorReader, registry: Registry) -> None:
        super().__init__(session)
        self._reader, self._registry = reader, registry
        self._values = TensorValues(reader, self.journal.values)
        self._reruns = Reruns(self.journal, reader)

    def install(self) -> None:
        session, journal = self.session, self.journal
        lines, evaluation = session.part(Lines), session.part(EvaluationSteps)
        session.part(Draws).follow("torch", _read_generator)
        inductor.keep_kernel_lines(session.imports)
        inductor.wrap_compiled_graphs(session.imports, functools.partial(recording_graphs, journal))
        session.part(Recording).record_listeners.append(self.record)
        evaluation.listeners.append(self._record_call)
        evaluation.start_listeners.append(self._before_call)
        lines.entry_listeners.append(self._follow_plan)
        session.end_listeners.append(self._end)
        self.start(journal.thread.lane)

    def start(self, lane: Lane) -> None:
        if lane.tracer is None and not private.in_backward():
            draws = self.session.part(Draws)
            lane.tracer = OperatorTracer(lane, draws, self._registry, self._values, self._reruns)
            lane.tracer.enter()

    def stop(self, lane: Lane) -> None:
        """A tracer that cannot be left now stays, and lets operators pass."""
        if lane.tracer is not None and lane.tracer.leave():
            lane.tracer.skip()
            lane.tracer = None

    def _follow_plan(self, lane: Lane) -> None:
        (self.start if self.journal.is_traced(lane.step) else self.stop)(lane)

    def _emit(self, lane: Lane, name: str, step: int, entries: list[Entry]) -> None:
        compared = (e for e in entries if e.component != RNG and ~e.flags & (AUXILIARY | CLUE))
        site = Site(RECORD, name, *(lane.line or ("", 0)))
        self.journal.emit(lane, site, list(map(self._values.of_entry, compared)), step=step)

    @unrecorded
    def _record_call(self, step: int, entries: list[Entry]) -> None:
        lane = self.journal.thread.lane
        if self.journal.is_traced(lane.step) and lane.admits("evaluation", _CALLS_PER_STEP):
            self._emit(lane, "evaluation", step, entries)

    @unrecorded
    def _before_call(self, step: int) -> None:
        """A long evaluation would use up what a step may record before the call at fault."""
        lane = self.journal.thread.lane
        lane.calls = (step, lane.calls[1] + 1 if lane.calls[0] == step else 1)
        if lane.calls[1] + _CALLS_BEFORE == int(self.journal.plan["call"]):
            self.journal.begin_step(lane, lane.step)

    @unrecorded
    def record(self, kind: int, step: int, entries: list[Entry], groups: Sequence[Group]) -> None:
        journal, lane = self.journal, self.journal.thread.lane
        if kind != STEP or journal.is_traced(step):
            read = [entry for group in groups for entry in self._reader.take(group)]
            self._emit(lane, _RECORD_NAMES[kind], step, [*entries, *read])
            journal.flush()
        if kind == STEP and step > 0:
            journal.begin_step(lane, step + 1)
            self._follow_plan(lane)

    @unrecorded
    def _end(self, _failed: bool) -> None:
        self.stop(self.journal.thread.lane)
