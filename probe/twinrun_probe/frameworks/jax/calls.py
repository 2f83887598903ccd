"""Records the outermost calls of JAX's transformed functions, without waiting for any of them.

JAX runs a call while the script goes on, and waiting for it would hide a race with the host. So
results are read late: just before the next step, which may be given their memory.
"""

import dataclasses
import functools
import threading
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, NamedTuple, cast

import jax

from twinrun_probe.frameworks.arrays.keras_names import METRIC
from twinrun_probe.frameworks.arrays.reader import Item
from twinrun_probe.frameworks.arrays.training import START, Training, result_items
from twinrun_probe.interpreter.user_code import package_of
from twinrun_probe.link import contained, perf_counter_ns
from twinrun_probe.record.entries import (
    AUXILIARY,
    GRADIENT,
    INPUT,
    LOSS,
    OUTPUT,
    PARAMETER,
    SCALAR,
    Entry,
)
from twinrun_probe.session import in_side_thread
from twinrun_probe.steps.evaluation import EvaluationSteps, ModelCall

from . import layout
from .gradients import Gradient, Gradients, site_of
from .layout import Layout, Slot
from .reader import HOST_VALUES, JaxReader, data_of, named
from .watcher import DIFFERENTIATES, HANDS_OVER, UPDATES, Target

# Beyond this many calls that are waiting to be read, the probe waits for them.
_LONGEST_QUEUE = 16
_MOST_LAYOUTS = 16


@dataclasses.dataclass(slots=True)
class Call:
    """An outermost call. It holds its arrays until they have been read."""

    target: Target
    names: list[str]
    arguments: list[Any]
    leaves: list[Any]
    structure: object
    # The arguments that have been read already, by their index, with no names yet.
    read: dict[int, list[Entry]]
    generators: list[Entry]
    spent_ns: int
    # These are set once it has returned.
    results: list[Any] = dataclasses.field(default_factory=list)
    result_structure: object = None
    sources: dict[int, int] = dataclasses.field(default_factory=dict)
    is_training: bool = False
    # It is a whole step, with its gradient and its update.
    is_step: bool = False


class _Taken(NamedTuple):
    """What a call adds to a step."""

    entries: list[Entry]
    start: list[Entry]
    generators: list[Entry]
    spent_ns: int


class _Thread(threading.local):
    def __init__(self) -> None:
        self.queue: list[Callable[[], object]] = []
        self.steps_in_queue = 0
        self.has_unknown_steps = False
        self.gradients = Gradients()
        # The name of the function that took the last step, if one did.
        self.last_step = ""


def _state_of(slots: list[Slot], leaves: list[Any]) -> list[Item]:
    pairs = zip(slots, leaves, strict=True)
    return [Item(*slot, leaf) for slot, leaf in pairs if slot.is_state]


class Calls:
    def __init__(self, training: Training, reader: JaxReader) -> None:
        self.training, self.reader, self.session = training, reader, training.session
        self.link, self.thread = self.session.link, _Thread()
        self._evaluation = self.session.part(EvaluationSteps)
        # These must see each step at its own line, and compare their runs only with each other.
        self._waits = "replay" in self.session.plan or "put_back" in self.session.plan
        # The steps that a loop has handed over: the carry's slots and entries, and all else.
        self.handed_over: list[tuple[list[Slot], list[list[Entry]], list[Entry]]] = []

    @contained
    def read_queue(self) -> None:
        thread = self.thread
        queue, thread.queue = thread.queue, []
        thread.steps_in_queue, thread.has_unknown_steps = 0, False
        for read in queue:
            read()

    def steps(self) -> int:
        if self.thread.has_unknown_steps:
            self.read_queue()
        return self.training.steps() + self.thread.steps_in_queue

    @contained
    def catch_up(self) -> None:
        gradients = self.thread.gradients
        self._write_now(
            gradients.without_update() if self.session.ending else gradients.step_by_hand()
        )

    @contained
    def before_mark(self) -> None:
        self._write_now(self.thread.gradients.before_update())

    def _write_now(self, writers: list[Callable[[], object]]) -> None:
        self.thread.queue += writers
        self.read_queue()

    def _end_hand_written_step(self, found: Layout) -> None:
        """Its update shows in the next step, as the state that goes into that."""
        self.thread.last_step = ""
        models = {found.label: lambda: layout.final_state(found, [])}
        self.training.write([], models, perf_counter_ns())

    def record(
        self,
        target: Target,
        run: Callable[..., Any],
        caller: FrameType,
        facts: Callable[[], int],
        args: Any,
        kwargs: Any,
    ) -> tuple[Any, Call | None]:
        """Makes the call, after which `facts` gives what it has done."""
        call = self._before(target, args, kwargs)
        result = run(*args, **kwargs)
        if call is not None:
            self._after(call, (args, kwargs), result, facts(), caller)
        elif facts() & UPDATES:
            reason = "it is inside a transformation that twinrun does not follow"
            self.link.report_skipped(f"the update in {target.function.name}", reason)
        return result, call

    @contained
    def _before(self, target: Target, args: Sequence[Any], kwargs: dict[str, Any]) -> Call | None:
        """Returns None if the call is being traced itself."""
        started, function = perf_counter_ns(), target.function
        arguments = layout.with_states([*args, *kwargs.values()])
        leaves, structure = jax.tree.flatten(arguments)
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            return None
        if target.donates or function.trains or len(self.thread.queue) > _LONGEST_QUEUE:
            spent = perf_counter_ns() - started
            self.read_queue()
            started = perf_counter_ns() - spent
        read = self._read_early(leaves, target)
        names = function.parameters[: len(args)]
        names += [*(f"args[{at}]" for at in range(len(names), len(args))), *kwargs]
        generators = self.training.generators()
        spent = perf_counter_ns() - started
        return Call(target, names, arguments, leaves, structure, read, generators, spent)

    def _read_early(self, leaves: list[Any], target: Target) -> dict[int, list[Entry]]:
        """The script may write to the host's memory, which an array that is ready may share."""
        reader, read, now = self.reader, {}, []
        skips_state = target.function.trains and not self.training.reads_starts
        for index, leaf in enumerate(leaves):
            if id(leaf) in reader.known:
                read[index] = reader.known[id(leaf)]
            elif isinstance(leaf, HOST_VALUES):
                now.append(index)
            elif isinstance(leaf, jax.Array) and not (skips_state and id(leaf) in reader.state):
                now += [index] * (target.donates or leaf.is_deleted() or data_of(leaf).is_ready())
        return read | dict(zip(now, reader.read_unnamed(leaves[i] for i in now), strict=True))

    def _layout(self, call: Call, result: Any, caller: FrameType) -> Layout:
        function, key = call.target.function, (call.structure, call.result_structure)
        for known, found in function.layouts:
            if known == key:
                return cast("Layout", found)
        found = layout.find(call.names, call.arguments, result, caller)
        function.layouts = [(key, found), *function.layouts[:_MOST_LAYOUTS]]
        return found

    @contained
    def _after(self, call: Call, given: Any, result: Any, facts: int, caller: FrameType) -> None:
        """`given` are the positional and the named arguments, as the script passed them."""
        started, thread = perf_counter_ns(), self.thread
        result = layout.with_changed([*given[0], *given[1].values()], result)
        call.results, call.result_structure = jax.tree.flatten(result)
        if any(isinstance(leaf, jax.core.Tracer) for leaf in call.results):
            return
        if not facts and not (call.target.is_compiled and self._is_evaluation(caller)):
            return
        found = self._layout(call, result, caller)
        call.arguments, call.spent_ns = [], call.spent_ns + perf_counter_ns() - started
        # A gradient with respect to the batch, as for a saliency map, trains nothing.
        facts = facts if facts & UPDATES or found.sources else 0
        call.sources, call.is_training = found.sources, bool(facts)
        call.target.function.trains |= call.is_training
        if not facts:
            if begun := self._begin_evaluation(call, caller):
                is_keras = package_of(caller) == "keras"
                thread.queue.append(
                    functools.partial(self._write_call, call, found, begun, is_keras)
                )
        elif facts & UPDATES or self._replaces_state(call, found, given):
            self.training.is_used, call.is_step = True, bool(facts & DIFFERENTIATES)
            if not call.is_step:
                thread.queue += thread.gradients.before_update()
            elif due := thread.gradients.without_update():
                self._write_now(due)
            thread.queue.append(functools.partial(self._write_step, call, found, facts))
            thread.steps_in_queue += 1
            thread.has_unknown_steps |= bool(facts & HANDS_OVER)
        else:
            self._queue_gradient(call, found, caller)
        if self._waits or (
            facts and self.link.must_stop(self.training.steps() + thread.steps_in_queue)
        ):
            self.read_queue()

    def _replaces_state(self, call: Call, found: Layout, given: Any) -> bool:
        weights = [i for i in found.sources if found.results[i].component == PARAMETER]
        return bool(weights) and not call.target.gives_gradients(given[0], given[1], weights)

    def _is_evaluation(self, caller: FrameType) -> bool:
        """What a loader's threads compute depends on how far ahead they happen to get."""
        if not self.session.plan["record_results"] or in_side_thread():
            return False
        is_keras = caller.f_globals.get("__name__") == "keras.src.backend.jax.trainer"
        return is_keras or self.session.user_code.runs_in(caller)

    def _arguments(
        self, call: Call, slots: Sequence[Slot], wanted: list[int], flags: int
    ) -> list[Entry]:
        late = [index for index in wanted if index not in call.read]
        entries = self.reader.read_unnamed(call.leaves[index] for index in late)
        call.read.update(zip(late, entries, strict=True))
        return [entry for i in wanted for entry in named(call.read[i], *slots[i], flags)]

    def _take(
        self, call: Call, found: Layout, results: list[Item], *, inputs: bool = True
    ) -> _Taken:
        """Reads a call's arguments and those results."""
        training, slots = self.training, found.arguments
        batch = [i for i, slot in enumerate(slots) if slot.component == INPUT and inputs]
        state = [i for i, slot in enumerate(slots) if slot.is_state]
        if not training.reads_starts:
            is_wanted = training.is_full()
            state = [i for i in state if is_wanted and id(call.leaves[i]) not in self.reader.state]
        entries = self._arguments(call, slots, batch, 0) + self.reader.read(results)
        start = self._arguments(call, slots, state, START)
        return _Taken(entries, start, call.generators, call.spent_ns)

    def _add(self, taken: _Taken) -> None:
        activity = self.training.thread.activity
        activity.generators = activity.generators or taken.generators
        activity.spent_ns += taken.spent_ns
        self.training.add(taken.entries, taken.start)

    def _others(self, call: Call, found: Layout) -> list[Item]:
        pairs = zip(found.results, call.results, strict=True)
        return result_items([(slot.name, leaf) for slot, leaf in pairs if slot.component == LOSS])

    def _queue_gradient(self, call: Call, found: Layout, caller: FrameType) -> None:
        taken: list[_Taken] = []
        begun = self._begin_evaluation(call, caller)

        def read(call: Call) -> None:
            state = _state_of(found.results, call.results) if self.training.is_full() else []
            gradients = [item._replace(component=GRADIENT) for item in state]
            taken.append(self._take(call, found, self._others(call, found) + gradients))

        def as_evaluation() -> None:
            if begun is not None:
                begun.entries = [
                    e
                    if e.component == INPUT
                    else dataclasses.replace(e, component=OUTPUT, flags=e.flags & SCALAR)
                    for e in taken[0].entries
                ]
                self._evaluation.finish(begun, None, in_training_mode=False)

        weights = [call.leaves[index] for index in found.sources.values()]
        roles = (
            lambda: self._add(taken[0]),
            as_evaluation,
            lambda: self._end_hand_written_step(found),
        )
        if due := self.thread.gradients.add(Gradient(site_of(caller), weights, *roles)):
            self._write_now(due)
            if begun is not None:
                begun.step = self.session.steps_so_far()
        self.thread.queue.append(functools.partial(read, call))

    def _write_step(self, call: Call, found: Layout, facts: int) -> None:
        jax.block_until_ready(call.results)
        started, training = perf_counter_ns(), self.training
        self.thread.last_step = call.target.function.name
        state = _state_of(found.results, call.results)
        models = {found.label: functools.partial(layout.final_state, found, state)}
        if facts & HANDS_OVER and self._write_handed_over(call, found, models):
            # The loop's inputs and losses are those of all its steps.
            others = [item._replace(flags=AUXILIARY) for item in self._others(call, found)]
            training.add(self.reader.read(others))
        else:
            self._add(self._take(call, found, self._others(call, found), inputs=call.is_step))
        training.write(self._read_state(state), models, started)

    def _read_state(self, state: list[Item]) -> list[Entry]:
        is_full, found = self.training.is_full(), list[Entry]()
        read = self.reader.read_unnamed(item.value for item in state) if is_full else None
        for index, item in enumerate(state):
            self.reader.show(item)
            self.reader.remember(item.value, read[index] if read else None, is_state=True)
            found += named(read[index], item.component, item.name) if read else ()
        return found

    def _write_handed_over(self, call: Call, found: Layout, models: Any) -> bool:
        """Leaves the last step open, so that it gets the state that the call has returned."""
        jax.effects_barrier()
        steps, self.handed_over = self.handed_over, []
        if steps:
            self._add(self._take(call, found, [], inputs=False))
        by_source = sorted(found.sources, key=found.sources.__getitem__)
        outer = [(found.results[index], call.results[index]) for index in by_source]
        for number, (slots, carry, entries) in enumerate(steps, 1):
            self.training.add(entries)
            if number < len(steps):
                pairs = zip(layout.as_outside(slots, carry, outer), carry, strict=True)
                state = [e for slot, read in pairs if slot.is_state for e in named(read, *slot)]
                self.training.write(state * self.training.is_full(), models, perf_counter_ns())
        return bool(steps)

    def _begin_evaluation(self, call: Call, caller: FrameType) -> ModelCall | None:
        if not self._is_evaluation(caller):
            return None
        self.training.is_used, name = True, call.target.function.name
        return self._evaluation.begin(self.reader, None, name, ((), None), None, caller)

    def _write_call(self, call: Call, found: Layout, begun: ModelCall, drops_state: bool) -> None:
        """Keras returns its weights from each call, and `drops_state` leaves those out."""
        given = enumerate(found.arguments)
        wanted = [i for i, slot in given if slot.component == INPUT or not drops_state]
        slots = [Slot(INPUT, slot.name) for slot in found.arguments]
        begun.entries = self._arguments(call, slots, wanted, 0)
        for index in wanted:
            self.reader.remember(call.leaves[index], call.read[index], is_state=False)
        output = {
            f"{index}" if slot.component != LOSS else slot.name: leaf
            for index, (slot, leaf) in enumerate(zip(found.results, call.results, strict=True))
            if slot.component != METRIC and (slot.component == LOSS or not drops_state)
        }
        lone = next(iter(output.values())) if len(output) == 1 else output
        self._evaluation.finish(begun, lone, in_training_mode=False)
