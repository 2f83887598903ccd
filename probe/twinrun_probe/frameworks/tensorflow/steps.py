"""Finds TensorFlow's steps and model calls, in graphs and in eager code.

A graph's step is a call of a graph in which an optimizer was applied. Its arguments are the batch,
its results hold the loss, and the variables that it touches are the state. No graph is changed.
An eager step ends when an optimizer has been applied, or when a variable has been assigned after a
gradient and the next tape begins.
"""

import dataclasses
import functools
import sys
import threading
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

import tensorflow as tf

from twinrun_probe.frameworks.arrays.reader import Item
from twinrun_probe.frameworks.arrays.training import START, Training, result_items
from twinrun_probe.interpreter.user_code import package_of
from twinrun_probe.link import contained, perf_counter_ns
from twinrun_probe.record.entries import GRADIENT, INPUT, LOSS, PARAMETER, SCALAR, Entry
from twinrun_probe.steps.evaluation import EvaluationSteps, ModelCall

from . import graphs
from .graphs import ASSIGNS, DIFFERENTIATES, HANDS_OVER, UPDATES
from .reader import StateReader, TensorReader, leaves
from .variables import Known, Variables, items


@dataclasses.dataclass(slots=True)
class TapedCall:
    """A model call under a tape. It is an input of the step once a gradient has been taken."""

    entries: list[Entry]
    counted: bool = False


@dataclasses.dataclass(slots=True)
class GraphCall:
    """An outermost call of a graph, from its start until it returns."""

    graph: Any
    facts: int
    variables: list[Known]
    is_step: bool
    entries: list[Entry] = dataclasses.field(default_factory=list)
    evaluation: ModelCall | None = None


class _Loop:
    """What has happened since the last step."""

    def __init__(self) -> None:
        self.calls: list[TapedCall] = []
        self.variables: dict[int, Known] = {}
        self.has_gradient = self.is_due = False


class _Thread(threading.local):
    def __init__(self) -> None:
        self.loop = _Loop()
        # How many watched calls and how many tapes are under way.
        self.depth = self.tapes = 0
        self.last_graph: Any = None


def _caller(frame: FrameType | None) -> FrameType:
    while frame is not None and package_of(frame) in ("tensorflow", "twinrun_probe"):
        frame = frame.f_back
    return frame or sys._getframe()


def is_replica() -> bool:
    return type(threading.current_thread()).__name__ == "_MirroredReplicaThread"


def _named_inputs(graph: Any, tensors: list[Any]) -> list[tuple[str, Any]]:
    """A graph's placeholders are named after the function's parameters."""
    names = getattr(graph, "_twinrun_inputs", None)
    if names is None:
        names = graph._twinrun_inputs = [tensor.op.name for tensor in graph.inputs]
    return list(zip(names, tensors, strict=False))


class Steps:
    def __init__(self, training: Training, reader: TensorReader) -> None:
        self.training, self.reader, self.session = training, reader, training.session
        self.link, self.variables = self.session.link, Variables(self.session.user_code)
        self.thread = _Thread()
        self._evaluation = self.session.part(EvaluationSteps)
        # The variables whose state a step has recorded.
        self._recorded: set[int] = set()
        # The steps that graphs have handed over, each as its inputs and losses, and its state.
        self.handed_over: list[tuple[list[Entry], list[Entry]]] = []
        # The optimizers that the threads of MirroredStrategy have applied eagerly.
        self.replica_updates: list[Any] = []
        # Called with variables before a step first uses them, and with each graph before its call.
        self.start_listeners: list[Callable[[list[Known]], object]] = []
        self.graph_listeners: list[Callable[[Any], object]] = []

    def is_outermost(self) -> bool:
        is_inside = self.thread.depth or is_replica() or not tf.executing_eagerly()
        return not is_inside and not self.link.failed

    def is_step(self, graph: Any) -> bool:
        facts = graphs.facts(graph)
        has_gradient = facts & DIFFERENTIATES or self.thread.loop.has_gradient
        return bool(facts & UPDATES or (facts & ASSIGNS and has_gradient))

    def _touch(self, variables: list[Known]) -> list[Entry]:
        """Adds the variables to the step, and reads those whose start it needs."""
        loop = self.thread.loop
        new = [known for known in variables if known.order not in loop.variables]
        loop.variables.update((known.order, known) for known in new)
        for listener in self.start_listeners:
            listener(new)
        if not self.training.reads_starts:
            new = [known for known in new if known.order not in self._recorded]
        return self.reader.read(items(new, START)) if new else []

    def _write(self, since_ns: int, state: list[Entry] | None = None) -> None:
        loop, self.thread.loop = self.thread.loop, _Loop()
        variables = [loop.variables[order] for order in sorted(loop.variables)]
        self._recorded.update(loop.variables)
        if state is None:
            state = self.reader.read(items(variables)) if self.training.is_full() else []
        labels = dict.fromkeys(known.label for known in variables)
        models = {label: functools.partial(self.variables.of_label, label) for label in labels}
        self.training.write(state, models, since_ns)

    @contained
    def catch_up(self) -> None:
        if self.thread.loop.is_due and tf.executing_eagerly():
            self.thread.last_graph = None
            self._write(perf_counter_ns())

    def _begin_evaluation(self, kind: str, given: Any, taped: TapedCall | None) -> ModelCall | None:
        if not self.session.plan["record_results"]:
            return None
        self.training.is_used = True
        return self._evaluation.begin(
            self.reader, None, kind, given, taped, _caller(sys._getframe())
        )

    @contained
    def before_graph(self, graph: Any, tensors: list[Any]) -> GraphCall | None:
        """Returns None if the call is neither training nor evaluation."""
        started, facts, loop = perf_counter_ns(), graphs.facts(graph), self.thread.loop
        is_step = self.is_step(graph)
        # Such a graph only gives variables their first values, or copies them.
        if not is_step and not facts & DIFFERENTIATES and facts & ASSIGNS and not graph.outputs:
            return None
        if loop.is_due and (facts & DIFFERENTIATES or not is_step):
            self.catch_up()
        variables = self.variables.of_graph(graph)
        for listener in self.graph_listeners:
            listener(graph)
        call = GraphCall(graph, facts, variables, is_step)
        named = _named_inputs(graph, tensors)
        if is_step or facts & DIFFERENTIATES or self.thread.tapes:
            call.entries = self.reader.read(Item(INPUT, *pair) for pair in named)
            self.training.add([], self._touch(variables))
            self.training.thread.activity.spent_ns += perf_counter_ns() - started
        elif not any(known.component == PARAMETER for known in variables):
            return None
        if not is_step and not facts & DIFFERENTIATES:
            taped = TapedCall(call.entries) if self.thread.tapes else None
            self.thread.loop.calls += [taped] if taped else []
            call.evaluation = self._begin_evaluation(graph.name, ((), dict(named)), taped)
        return call

    def _results(self, graph: Any, outputs: Any) -> list[tuple[str, Any]]:
        flat = [one for one in tf.nest.flatten(outputs, expand_composites=True) if one is not None]
        names = getattr(graph, "_twinrun_results", None)
        if names is None:
            forms = leaves("result", graph.structured_outputs)
            names = [name for name, _ in forms]
            if len(names) != len(flat):
                names = [f"result[{index}]" for index in range(len(flat))]
            graph._twinrun_results = names
        return list(zip(names, flat, strict=False))

    @contained
    def after_graph(self, call: GraphCall, outputs: Any) -> None:
        started = perf_counter_ns()
        if not call.is_step and not call.facts & DIFFERENTIATES:
            if call.evaluation is not None:
                # A graph with no results has put them into its metrics, and not thrown them away.
                others = {k.name: k.variable() for k in call.variables if k.component != PARAMETER}
                output = dict(self._results(call.graph, outputs)) or {
                    name: variable.read_value()
                    for name, variable in others.items()
                    if variable is not None
                }
                call.evaluation.flags *= bool(call.graph.outputs)
                self._evaluation.finish(call.evaluation, output, in_training_mode=False)
            return
        self.thread.last_graph = call.graph
        if call.facts & HANDS_OVER:
            return self._write_handed_over(call, started)
        results = result_items(self._results(call.graph, outputs))
        self.training.add(call.entries + self.reader.read(results))
        self.thread.loop.has_gradient = True
        if call.is_step:
            self._write(started, self._quick_state(call))
        return None

    def _quick_state(self, call: GraphCall) -> list[Entry] | None:
        """Returns None unless the step's state is the graph's alone, and can be read at once."""
        is_alone = len(self.thread.loop.variables) == len(call.variables)
        if not is_alone or self.reader.observer is not None or not self.training.is_full():
            return None
        if not hasattr(call.graph, "_twinrun_state"):
            call.graph._twinrun_state = StateReader(self.reader, items(call.variables))
        reader: StateReader = call.graph._twinrun_state
        return reader.read() if reader.is_usable else None

    def _write_handed_over(self, call: GraphCall, started: int) -> None:
        steps, self.handed_over = self.handed_over, []
        for entries, state in steps:
            self.thread.loop.variables.update((known.order, known) for known in call.variables)
            self.training.add(entries)
            self._write(started, state if self.training.is_full() else [])
            started = perf_counter_ns()

    @contained
    def before_model(self, model: Any, args: Any, kwargs: Any) -> ModelCall | None:
        if any(hasattr(one, "_keras_history") for one in tf.nest.flatten(args)):
            return None
        self.catch_up()
        taped = None
        if self.thread.tapes:
            named = [*leaves("args", args), *leaves("kwargs", kwargs)]
            taped = TapedCall(self.reader.read(Item(INPUT, *pair) for pair in named))
            self.thread.loop.calls.append(taped)
            self.training.add([], self._touch(self.variables.of_model(model)))
        return self._begin_evaluation(type(model).__name__, (args, kwargs), taped)

    @contained
    def after_model(self, call: ModelCall, output: object) -> None:
        self._evaluation.finish(call, output, in_training_mode=False)

    @contained
    def after_gradient(self, target: Any, sources: Any, gradients: Any) -> None:
        started, loop = perf_counter_ns(), self.thread.loop
        flat = zip(tf.nest.flatten(sources), tf.nest.flatten(gradients), strict=False)
        pairs = [(one, gradient) for one, gradient in flat if not isinstance(one, tf.Tensor)]
        if not pairs:
            # A gradient with respect to the batch, as for a saliency map, trains nothing.
            if not self.thread.tapes and (
                call := self._begin_evaluation("gradient", ((sources,), None), None)
            ):
                self.after_model(call, (target, gradients))
            return
        for taped in loop.calls:
            taped.counted = True
            self.training.add(taped.entries)
        loop.calls, loop.has_gradient = [], True
        start = self._touch(self.variables.find(one for one, _ in pairs))
        found = [Item(LOSS, *pair, SCALAR) for pair in leaves("loss", target)]
        for variable, gradient in pairs if self.training.is_full() else ():
            if gradient is not None:
                found.append(Item(GRADIENT, self.variables.find([variable])[0].name, gradient))
        self.training.add(self.reader.read(found), start)
        self.training.thread.activity.spent_ns += perf_counter_ns() - started

    @contained
    def before_update(self, optimizer: Any) -> None:
        self.training.add([], self._touch(self._state_of(optimizer)))

    def _state_of(self, optimizer: Any) -> list[Known]:
        own: Iterable[Any] = optimizer.variables
        trained = vars(optimizer).get("_trainable_variables", ())
        return self.variables.find([*trained, *(own() if callable(own) else own)])

    @contained
    def after_update(self, optimizer: Any) -> None:
        loop = self.thread.loop
        loop.variables.update((known.order, known) for known in self._state_of(optimizer))
        loop.is_due = True
        self.catch_up()

    @contained
    def after_replicas(self, args: Any, results: Any) -> None:
        optimizers, self.replica_updates = self.replica_updates, []
        found = [Item(INPUT, *pair) for pair in leaves("args", args)]
        self.training.add(self.reader.read(found + result_items(list(leaves("result", results)))))
        for optimizer in optimizers[:-1]:
            self.thread.loop.variables.update((k.order, k) for k in self._state_of(optimizer))
        self.after_update(optimizers[-1])

    def after_assignment(self) -> None:
        self.thread.loop.is_due |= self.thread.loop.has_gradient
