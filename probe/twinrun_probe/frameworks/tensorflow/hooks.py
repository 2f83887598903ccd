"""Wraps the functions of TensorFlow and Keras at which `Steps` must look."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import tensorflow as tf

from twinrun_probe.frameworks.arrays import keras_names
from twinrun_probe.frameworks.arrays.reader import Item
from twinrun_probe.frameworks.arrays.training import result_items
from twinrun_probe.frameworks.arrays.versions import required
from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.patches import Function
from twinrun_probe.link import contained
from twinrun_probe.record.entries import INPUT

from . import graphs
from .graphs import ASSIGNS, DIFFERENTIATES, HANDS_OVER, UPDATES
from .reader import leaves, replicas
from .steps import Steps, is_replica
from .variables import items
from .wrapping import wrap

_PRIVATE = "tensorflow.python."
_GRAPH_CALL = _PRIVATE + "eager.polymorphic_function.concrete_function:ConcreteFunction._call_flat"
_ASSIGNMENT = _PRIVATE + "ops.resource_variable_ops:ResourceVariable.assign"
_ASSIGNMENTS = (
    "assign",
    "assign_add",
    "assign_sub",
    "scatter_add",
    "scatter_sub",
    "scatter_update",
)


class Hooks:
    def __init__(self, steps: Steps, make_call: Function) -> None:
        """`make_call` is as `Snapshots.call`."""
        self._steps, self.link, self._session = steps, steps.link, steps.session
        self._make_call = make_call

    def install(self) -> None:
        patches.StandIn.autograph_info__ = None  # type: ignore[attr-defined]
        wrap(required(tf, _GRAPH_CALL), "_call_flat", self._calling_graph)
        for name in _ASSIGNMENTS:
            wrap(required(tf, _ASSIGNMENT), name, self._assigning)
        wrap(tf.GradientTape, "gradient", self._differentiating)
        wrap(tf.GradientTape, "__enter__", functools.partial(self._taping, 1))
        wrap(tf.GradientTape, "__exit__", functools.partial(self._taping, -1))
        wrap(tf.distribute.Strategy.__mro__[1], "run", self._running_replicas)
        self._session.imports.when_imported("keras", self._watch_keras)
        self._session.imports.when_imported("tf_keras", self._watch_tf_keras)

    def _watch_keras(self, keras: ModuleType) -> None:
        if keras.__version__.startswith("2."):
            return self._watch_tf_keras(keras)
        if keras.backend.backend() == "tensorflow":
            wrap(keras.optimizers.Optimizer, "apply", self._updating)
            wrap(keras.optimizers.LossScaleOptimizer, "apply", self._updating)
            wrap(keras.Model, "__call__", self._calling_model)
            # A record is the user's real run, whose graphs stay as they are.
            if hasattr(keras.Model, "_autoconvert_optionals") and not self._session.is_record:
                wrap(keras.Model, "_autoconvert_optionals", self._making_step)
        return None

    def _watch_tf_keras(self, keras: ModuleType) -> None:
        for owner in (keras.optimizers.Optimizer, keras.optimizers.legacy.Optimizer):
            wrap(owner, "apply_gradients", self._updating)
        wrap(keras.Model, "__call__", self._calling_model)

    def _inside(self, call: Callable[[], Any]) -> Any:
        thread = self._steps.thread
        thread.depth += 1
        try:
            return call()
        finally:
            thread.depth -= 1

    def _calling_graph(self, original: Function) -> Function:
        steps = self._steps

        def call_flat(function: Any, tensors: Any, *args: Any, **kwargs: Any) -> Any:
            run = functools.partial(original, function, tensors, *args, **kwargs)
            if not tf.executing_eagerly():
                # The function may have been traced before the one that now calls it.
                graphs.mark(graphs.facts(function.graph))
            if not steps.is_outermost():
                return run()

            def record() -> Any:
                call = steps.before_graph(function.graph, tensors)
                outputs = self._inside(run)
                if call is not None:
                    steps.after_graph(call, outputs)
                return outputs

            return self._make_call(function.graph, lambda: self._inside(run), record)

        return call_flat

    def _assigning(self, original: Function) -> Function:
        def assign(variable: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not variable.trainable:
                pass
            elif not tf.executing_eagerly():
                graphs.mark(ASSIGNS)
            elif not self._steps.thread.depth:
                self._steps.after_assignment()
            return original(variable, *args, **kwargs)

        return assign

    def _taping(self, change: int, original: Function) -> Function:
        def pass_on(tape: Any, /, *args: Any) -> Any:
            if self._steps.is_outermost():
                self._steps.catch_up()
                self._steps.thread.tapes += change
            return original(tape, *args)

        return pass_on

    def _differentiating(self, original: Function) -> Function:
        def gradient(tape: Any, target: Any, sources: Any, *args: Any, **kwargs: Any) -> Any:
            run = functools.partial(original, tape, target, sources, *args, **kwargs)
            if not tf.executing_eagerly():
                graphs.mark(DIFFERENTIATES)
            if not self._steps.is_outermost():
                return run()
            gradients = self._inside(run)
            self._steps.after_gradient(target, sources, gradients)
            return gradients

        return gradient

    def _updating(self, original: Function) -> Function:
        steps = self._steps

        def apply(optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
            run = functools.partial(original, optimizer, *args, **kwargs)
            if not tf.executing_eagerly():
                graphs.mark(UPDATES)
            elif is_replica():
                steps.replica_updates.append(optimizer)
            if not steps.is_outermost():
                return run()
            steps.before_update(optimizer)
            result = self._inside(run)
            steps.after_update(optimizer)
            return result

        return apply

    def _running_replicas(self, original: Function) -> Function:
        def run(strategy: Any, fn: Any, args: Any = (), *rest: Any, **named: Any) -> Any:
            results = original(strategy, fn, args, *rest, **named)
            if self._steps.replica_updates and self._steps.is_outermost():
                self._steps.after_replicas(args, results)
            return results

        return run

    def _calling_model(self, original: Function) -> Function:
        steps = self._steps

        def call_model(model: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not steps.is_outermost():
                return original(model, *args, **kwargs)
            call = steps.before_model(model, args, kwargs)
            output = self._inside(lambda: original(model, *args, **kwargs))
            if call is not None:
                steps.after_model(call, output)
            return output

        return call_model

    def _making_step(self, original: Function) -> Function:
        """Unrolling the loop of `steps_per_execution` would change the bits, and this does not."""

        def make_step(model: Any, step: Function) -> Any:
            one_step = original(model, step)

            def step_and_hand_over(data: Any) -> Any:
                logs = one_step(data)
                if graphs.facts(tf.compat.v1.get_default_graph()) & UPDATES:
                    self._hand_over(model, data, logs)
                return logs

            vars(step_and_hand_over)["autograph_info__"] = None
            is_looped = model.steps_per_execution > 1 and not model.run_eagerly
            return step_and_hand_over if is_looped else one_step

        return make_step

    @contained
    def _hand_over(self, model: Any, data: Any, logs: Any) -> None:
        if tf.executing_eagerly():
            return
        steps = self._steps
        variables = steps.variables.find([*model.variables, *model.optimizer.variables], model)
        given = [Item(INPUT, *pair) for pair in leaves("data", data)]
        given += result_items(list(leaves("result", logs)))
        wanted = [(False, item) for item in given] + [(True, item) for item in items(variables)]
        places, tensors = [], []
        for is_state, item in wanted:
            for number, replica in enumerate(replicas(keras_names.value_of(item.value))):
                value = replica.read_value() if is_state else replica
                for tensor in tf.nest.flatten(value, expand_composites=True):
                    name = item.name + f" of replica {number}" * bool(number)
                    places.append((is_state, item._replace(name=name, value=None)))
                    tensors.append(tensor)
        tf.numpy_function(lambda *values: self._receive(places, values), tensors, [])
        graphs.mark(HANDS_OVER)
        self.link.observe("CALLBACK_ADDED", subject="the loop of steps_per_execution")

    @contained
    def _receive(self, places: list[tuple[bool, Item]], values: tuple[Any, ...]) -> None:
        """It runs in one of TensorFlow's threads."""
        filled: tuple[list[Item], list[Item]] = ([], [])
        for (is_state, item), value in zip(places, values, strict=True):
            if not isinstance(value, bytes):
                filled[is_state].append(item._replace(value=value))
        read = self._steps.reader.read
        self._steps.handed_over.append((read(filled[0]), read(filled[1])))
