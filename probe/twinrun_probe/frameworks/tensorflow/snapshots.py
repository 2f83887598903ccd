"""Keeps a record's snapshots of TensorFlow's variables, and passes over graphs up to one."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from twinrun_probe.frameworks.arrays.keras_names import METRIC
from twinrun_probe.frameworks.arrays.snapshots import SMALL, shortcuts
from twinrun_probe.record.entries import PARAMETER

from . import graphs
from .reader import replicas
from .steps import Steps
from .variables import Known

# Such an operator has a state that is in no variable, so its graph cannot be passed over.
_STATEFUL = (
    "Iterator",
    "MultiDeviceIterator",
    "Random",
    "Truncated",
    "Multinomial",
    "PyFunc",
    "EagerPyFunc",
    "Queue",
    "LookupTableInsert",
)


def _parts(variables: list[Known]) -> Iterator[tuple[str, Any]]:
    for known in variables:
        if (variable := known.variable()) is not None:
            yield from ((f"{known.name} {n}", part) for n, part in enumerate(replicas(variable)))


def _can_be_passed_over(graph: Any) -> bool:
    if not hasattr(graph, "_twinrun_is_pure"):
        kinds = {one.type for one in graphs.operators(graph)} - {"RandomIndexShuffle"}
        graph._twinrun_is_pure = not any(kind.startswith(_STATEFUL) for kind in kinds)
    return bool(graph._twinrun_is_pure)


def _is_small(output: Any) -> bool:
    is_plain = isinstance(output, tf.Tensor) and output.dtype.is_numeric
    return is_plain and output.shape.num_elements() * output.dtype.size <= SMALL


class Snapshots:
    def __init__(self, steps: Steps) -> None:
        self._steps, self._training = steps, steps.training
        self._keeper, self._skipper = shortcuts(steps.training)
        self._counted = 1

    def _read(self, variables: list[Known]) -> dict[str, Any]:
        return {name: np.asarray(part.read_value()._numpy()) for name, part in _parts(variables)}

    def _assign(self, variables: list[Known], values: dict[Any, Any]) -> None:
        for name, part in _parts(variables):
            if name in values:
                tf.raw_ops.AssignVariableOp(resource=part.handle, value=values[name])

    def call(self, graph: Any, run: Callable[[], Any], record: Callable[[], Any]) -> Any:
        """Makes an outermost call of the graph. `run` only runs it, and `record` records it too."""
        shortcut, steps = self._keeper or self._skipper, self._steps
        if shortcut is None or not self._training.steps() or not shortcut.counts():
            return record()
        variables, is_step = steps.variables.of_graph(graph), steps.is_step(graph)
        if not is_step and (
            graphs.facts(graph) or PARAMETER not in (k.component for k in variables)
        ):
            return record()
        metrics = [known for known in variables if known.component == METRIC]
        if self._skipper is not None:
            with self._skipper.guarded():
                if not (is_step and self._skipper.has_arrived()):
                    return self._pass_over(graph, is_step, metrics, run)
                self._assign(steps.variables.all(), self._skipper.load())
            return record()
        assert self._keeper is not None
        # A step that no graph took, or that a tape watches, would have to be taken again.
        is_pure = _can_be_passed_over(graph) or not is_step
        if not is_pure or steps.thread.tapes or self._counted != self._training.steps():
            self._keeper.end()
            return record()
        if is_step:
            self._keeper.consider(lambda: self._read(steps.variables.all()))
        outputs, self._counted = record(), self._counted + is_step
        flat = tf.nest.flatten(outputs, expand_composites=True)
        small = {n: np.asarray(one._numpy()) for n, one in enumerate(flat) if _is_small(one)}
        self._keeper.note(graph.name, {**small, **self._read(metrics)})
        return outputs

    def _pass_over(
        self, graph: Any, is_step: bool, metrics: list[Known], run: Callable[[], Any]
    ) -> Any:
        assert self._skipper is not None
        small = self._skipper.next(graph.name)
        forms = tf.nest.flatten(graph.structured_outputs, expand_composites=True)
        is_whole = all(form is None or n in small for n, form in enumerate(forms))
        outputs = graph.structured_outputs if is_whole and _can_be_passed_over(graph) else run()
        flat = tf.nest.flatten(outputs, expand_composites=True)
        flat = [tf.constant(small[n]) if n in small else one for n, one in enumerate(flat)]
        self._assign(metrics, small)
        if is_step:
            self._skipper.count_step()
        return tf.nest.pack_sequence_as(outputs, flat, expand_composites=True)
