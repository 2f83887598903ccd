"""Starts and stops the tracing of operators as steps pass, and records what the trace records."""

from collections.abc import Sequence

import torch

from .. import lifetime, native, torch_private, trace, values
from ..results import evaluation
from ..values import Entry, Group
from . import draws, journal, lines, marks, operators, tensors
from .journal import Lane, Site

_RECORD_NAMES = {native.STEP: "step", native.SAVE: "save", native.CLOSING: "closing"}
_CALLS_PER_STEP = 2000
# The calls that are traced afresh before the one at fault.
_CALLS_BEFORE = 3


def start_operators(lane: Lane) -> None:
    if lane.mode is None and not torch_private.in_backward():
        lane.mode = operators.Recorder(lane)
        lane.mode.enter()


def stop_operators(lane: Lane) -> None:
    """A mode that cannot be left now stays, and lets operators pass."""
    if lane.mode is not None and lane.mode.leave():
        lane.mode.skip()
        lane.mode = None


def _follow_window(lane: Lane) -> None:
    if journal.is_traced(lane.step):
        start_operators(lane)
    else:
        stop_operators(lane)


def _emit(lane: Lane, name: str, step: int, entries: list[Entry]) -> None:
    inputs = [
        tensors.mark_entry(entry).json(entry.name)[:-1] + f',"component":{entry.component}}}'
        for entry in entries
        if entry.component != native.RNG and ~entry.flags & (native.AUXILIARY | native.CLUE)
    ]
    lane.emit(Site(journal.RECORD, name, *(lane.place or ("", 0))), inputs, step=step)


@journal.contained
def _record_call(step: int, entries: list[Entry]) -> None:
    lane = journal.lane()
    if journal.is_traced(lane.step) and lane.admits("evaluation", _CALLS_PER_STEP):
        _emit(lane, "evaluation", step, entries)


@journal.contained
def _before_call(step: int) -> None:
    """A long evaluation would use up what a step may record before it gets to the call at fault."""
    lane = journal.lane()
    lane.calls = (step, lane.calls[1] + 1 if lane.calls[0] == step else 1)
    if lane.calls[1] + _CALLS_BEFORE == int(journal.PLAN["call"]):
        lane.begin_step(lane.step)


@journal.contained
def record(kind: int, step: int, entries: list[Entry], groups: Sequence[Group]) -> None:
    lane = journal.lane()
    if kind != native.STEP or journal.is_traced(step):
        read = [entry for group in groups for entry in values.take(group)]
        _emit(lane, _RECORD_NAMES[kind], step, [*entries, *read])
        journal.flush()
    if kind == native.STEP and step > 0:
        lane.begin_step(step + 1)
        _follow_window(lane)


@journal.contained
def _end(_failed: bool) -> None:
    stop_operators(journal.lane())


def _read_generator() -> tuple[bytes, int]:
    return torch_private.generator_state(), torch.default_generator.initial_seed()


def install() -> None:
    marks.mark_torch_object = tensors.mark_object
    draws.follow_torch(_read_generator)
    lines.wrap_callbacks(torch_private.hidden_from_compiler)
    torch_private.wrap_compiled_graphs(operators.recording_graphs)
    trace.listeners.append(record)
    evaluation.listeners.append(_record_call)
    evaluation.start_listeners.append(_before_call)
    lines.entry_listeners.append(_follow_window)
    lifetime.end_listeners.append(_end)
    start_operators(journal.lane())
