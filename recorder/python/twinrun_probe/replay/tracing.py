"""Starts and stops the tracing of operators as steps pass, and records what the trace records."""

from collections.abc import Sequence

import torch

from .. import lifetime, native, patches, torch_private, trace, values
from ..values import Entry, Group
from . import draws, journal, lines, marks, operators, tensors
from .journal import Lane, Site

_RECORD_NAMES = {native.STEP: "step", native.SAVE: "save", native.CLOSING: "closing"}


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


@journal.contained
def record(kind: int, step: int, entries: list[Entry], groups: Sequence[Group]) -> None:
    lane = journal.lane()
    if kind != native.STEP or journal.is_traced(step):
        read = [entry for group in groups for entry in values.take(group)]
        inputs = [
            tensors.mark_entry(entry).json(entry.name)[:-1] + f',"component":{entry.component}}}'
            for entry in (*entries, *read)
            if entry.component != native.RNG and ~entry.flags & (native.AUXILIARY | native.WITNESS)
        ]
        place = lane.place or ("", 0)
        lane.emit(Site(journal.RECORD, _RECORD_NAMES[kind], *place), inputs, step=step)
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
    # A wrapper would take the place of its caller, whose frame it hands on.
    torch_private.hide_from_compiler(patches.StandIn.__call__, with_callees=True)
    torch_private.wrap_compiled_graphs(operators.recording_graphs)
    trace.listeners.append(record)
    lines.entry_listeners.append(_follow_window)
    lifetime.end_listeners.append(_end)
    start_operators(journal.lane())
