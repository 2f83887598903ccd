"""A stream: the steps of one process, or of one model in a thread or a pool's worker."""

import dataclasses
import functools
import os
import threading
import weakref
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim import Optimizer

from . import (
    census,
    final_weights,
    lifetime,
    native,
    optimizers,
    run,
    torch_private,
    values,
    watched,
)
from .models import Models, Roster
from .optimizers import Settings
from .trace import Trace
from .values import Entry, Group
from .window import Window

# State from before a model's first update. A pool's worker that trains one model twice has it
# only the first time, so it is optional.
_START = native.CARRIED | native.OPTIONAL


def rank() -> int | None:
    """This process's rank in a distributed run."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank()
    given = os.environ.get("RANK", "")
    return int(given) if given.isdecimal() and int(given) < 2**31 else None


def in_side_thread() -> bool:
    return threading.current_thread() is not threading.main_thread()


def is_pooled() -> bool:
    """Whether timing may decide what this thread is given to train."""
    return in_side_thread() or (lifetime.is_child() and rank() is None)


@dataclasses.dataclass(slots=True)
class Update:
    """What changed the weights in a step."""

    trained: list[Tensor]
    # The one that was stepped, then any that it stepped in turn. None in a hand-written loop.
    optimizers: Sequence[Optimizer] = ()
    settings: Sequence[Settings] = ()
    # By the tensor's id, where `.grad` does not last until the step. Names are suffixes.
    gradients: dict[int, list[Entry]] | None = None
    generators: Sequence[Entry] = ()


@dataclasses.dataclass(slots=True)
class Step:
    start_generators: list[Entry]
    start_state: list[Entry]
    entries: list[Entry]
    groups: list[Group]
    since_ns: int

    def taken(self) -> "Step":
        """The same step, no longer depending on live tensors."""
        read = [entry for group in self.groups for entry in values.take(group)]
        return dataclasses.replace(self, entries=self.entries + read, groups=[])


class Stream:
    """The caller holds the process's recording lock."""

    def __init__(self) -> None:
        self.steps = 0
        self.closed = False
        self.last_tick = -1
        self.pooled = is_pooled()
        self._in_thread = in_side_thread()
        self.models = Models(pooled=self.pooled, in_thread=self._in_thread)
        self._trace: Trace | None = None
        self._key = ""
        self._sharded = False
        self._last_optimizers: list[weakref.ref[Optimizer]] = []
        self._last_names: dict[int, str] = {}
        self._last_trained: dict[int, weakref.ref[Tensor]] = {}

    def _open(self) -> Trace:
        if self._trace is None:
            number = rank()
            self._key = run.script_name() + ("" if number is None else f", rank {number}")
            if self.pooled:
                place = "thread" if self._in_thread else "child process"
                self._key += f", {self.models.first_label} in a {place}"
            flags = native.POOLED * self.pooled | native.SHARDED * self._sharded
            flags |= native.LIGHT * run.IS_LIGHT
            self._trace = Trace(self._key, number or 0, flags)
            if lifetime.is_child():
                lifetime.close_on_sigterm()
        return self._trace

    def has_trained(self, tensors: list[Tensor]) -> bool:
        """Whether the last hand-written step of a pooled stream trained any of the tensors."""
        return any((ref := self._last_trained.get(id(t))) and ref() is t for t in tensors)

    def _start_state(self, window: Window, names: dict[int, str]) -> list[Entry]:
        found: dict[tuple[int, str], Entry] = {}

        def add(prefix: str, entries: list[Entry]) -> None:
            for entry in entries:
                name = prefix + entry.name
                found.setdefault((entry.component, name), entry.renamed(name, _START))

        for call in window.calls:
            if call.start_state is not None and call.root and (root := call.root()) is not None:
                model = self.models.enrol(root)
                add(model.label + ".", call.start_state)
                self.models.claim_parts(model)
        for key, name in names.items() if window.start_state else ():
            if key in window.start_state:
                add(name, window.start_state[key][1])
        return list(found.values())

    def _add_state(
        self, entries: list[Entry], window: Window, update: Update, roster: Roster
    ) -> list[Group]:
        """Adds what has been read already, and returns what has not."""
        names, own = roster.survey.names, roster.trained
        for key, read in window.local_gradients.items():
            if key in names:
                suffix = " before the ranks averaged it"
                entries += [e.renamed(names[key] + e.name + suffix, native.CLUE) for e in read]
        gradients = Group(native.GRADIENT, 0, [], [])
        for name, tensor in zip(own.names, own.tensors, strict=True):
            if update.gradients is not None:
                entries += [e.renamed(name + e.name) for e in update.gradients.get(id(tensor), ())]
            elif (gradient := tensor.grad) is not None:
                gradients.names.append(name)
                gradients.tensors.append(gradient)
        kept, read = optimizers.state(update.optimizers, own.tensors, own.names, 0)
        entries += read
        entries += watched.take()
        others = self.models.bystanders(roster.models, names, self.steps + 1)
        return [gradients, kept, *roster.survey.groups(), *others]

    def describe(self, window: Window, update: Update) -> Step:
        """Gathers all that the step's record holds."""
        since_ns = run.now_ns() - window.spent_ns
        entries = window.entries()
        called = [root for call in window.calls if call.root and (root := call.root()) is not None]
        order = functools.partial(_content_order, window) if update.optimizers else None
        # A step with no optimizer may be written later than this, under another number.
        is_full = run.is_full_step(self.steps + 1) or not update.optimizers
        roster = self.models.roster(called, update.trained, order, for_state=is_full)
        names, own = roster.survey.names, roster.trained
        self._last_names = roster.names
        self._last_optimizers = list(map(weakref.ref, update.optimizers))
        if self.pooled and not update.optimizers:
            self._last_trained = {id(tensor): weakref.ref(tensor) for tensor in update.trained}

        if self.steps == 0:
            self._sharded = any(map(torch_private.is_shard, own.tensors))
        for settings in update.settings:
            entries += settings.entries(names)
        entries += update.generators
        groups = self._add_state(entries, window, update, roster) if is_full else []

        first = [call for call in window.calls if call.start_state is not None]
        if not first and not window.start_state:
            return Step(window.generators, [], entries, groups, since_ns)
        generators = first[0].generators if first else window.generators
        return Step(generators, self._start_state(window, names), entries, groups, since_ns)

    def write(self, step: Step) -> None:
        trace = self._open()
        entries = step.entries
        if self.steps == 0:
            trace.write(native.STEP, 0, step.start_generators + step.start_state)
        if run.RECORDS_STARTS:
            # What a script leaves in a buffer that it overwrites anyway must not count.
            flags = native.CARRIED | native.CLUE
            start = step.start_generators + step.start_state
            entries = [dataclasses.replace(entry, flags=flags) for entry in start] + entries
        elif self.steps > 0 and step.start_state:
            entries = step.start_state + entries
        self.steps += 1
        self.last_tick = census.tick()
        trace.write(native.STEP, self.steps, entries, step.groups, since_ns=step.since_ns)

    def write_save(self, file: str, entries: list[Entry]) -> None:
        self._open().write(native.SAVE, self.steps, entries, label=file)

    def close(self, reason: int, leftover: list[Entry]) -> None:
        """Ends the trace. `leftover` is the inputs and losses that came after the last step."""
        self.closed = True
        if self._trace is None:
            return
        if self.steps and reason != native.FAILED:
            entries, weights = self.models.closing(threads_are_done=reason == native.FINISHED)
            self._trace.write(
                native.CLOSING,
                self.steps,
                leftover + entries + self._optimizer_state() + watched.take(),
                label=final_weights.index(weights),
            )
            for label, sha256, _ in weights:
                run.observe("FINAL_WEIGHTS", subject=f"{self._key}: {label}", detail=sha256)
        self._trace.close(reason)

    def _optimizer_state(self) -> list[Entry]:
        alive = [found for ref in self._last_optimizers if (found := ref()) is not None]
        if not alive or len(alive) != len(self._last_optimizers):
            return []
        tensors = [t for t in optimizers.parameters(alive[0]) if id(t) in self._last_names]
        names = [self._last_names[id(tensor)] for tensor in tensors]
        kept, read = optimizers.state(alive, tensors, names, native.OPTIONAL)
        return values.take(kept) + read


def _content_order(window: Window, tensor: Tensor) -> tuple[object, ...]:
    """Orders bare tensors by what they hold, since an optimizer's order can follow addresses."""
    before = window.start_state.get(id(tensor), (tensor, []))[1]
    after = values.take(Group(native.PARAMETER, 0, [""], [tensor]))
    return tuple(tensor.shape), [entry.data for entry in before], [entry.data for entry in after]
