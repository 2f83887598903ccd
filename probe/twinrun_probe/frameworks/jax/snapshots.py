"""Keeps a record's snapshots of a step's arguments, and passes over compiled calls up to one."""

import functools
import sys
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, NamedTuple

import jax
import numpy as np

from twinrun_probe.frameworks.arrays.snapshots import SMALL, shortcuts

from . import layout
from .calls import Call, Calls
from .reader import data_of, like
from .watcher import Function, Target

Run = Callable[..., Any]


def _on_host(leaf: Any) -> Any:
    return np.array(data_of(leaf))


def _is_small(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and data_of(leaf).nbytes <= SMALL


def _hand_back(originals: Sequence[Any], result: Any) -> Any:
    """Takes a result apart that has the state of NNX's arguments in front, and updates those."""
    if not (nodes := layout.nnx_nodes(originals)):
        return result
    for index, state in zip(nodes, result, strict=False):
        sys.modules["flax.nnx"].update(originals[index], state)
    return result[-1]


class _Step(NamedTuple):
    """The form of the first step's call."""

    function: Function
    arguments: Any
    results: Any
    result_leaves: list[Any]
    sources: dict[int, int]

    @staticmethod
    def of(call: Call) -> "_Step":
        forms = [
            jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) if isinstance(leaf, jax.Array) else leaf
            for leaf in call.results
        ]
        return _Step(
            call.target.function, call.structure, call.result_structure, forms, call.sources
        )


class Snapshots:
    """It needs one compiled function to take all the steps, since only its state is kept."""

    def __init__(self, calls: Calls) -> None:
        self._calls, self._training = calls, calls.training
        self._keeper, self._skipper = shortcuts(calls.training)
        self._step: _Step | None = None

    def call(
        self, target: Target, run: Run, given: Any, caller: FrameType, facts: Callable[[], int]
    ) -> Any:
        """Makes an outermost call and records it, or passes over it."""
        record = functools.partial(self._calls.record, target, run, caller, facts)
        shortcut, (args, kwargs) = self._keeper or self._skipper, given
        if shortcut is None or not shortcut.counts():
            return record(args, kwargs)[0]
        if self._step is None:
            result, call = record(args, kwargs)
            self._step = _Step.of(call) if call is not None and call.is_step else None
            return result
        if not target.is_compiled:
            result, call = record(args, kwargs)
            if self._keeper is not None and call is not None and call.is_training:
                self._keeper.end()
            return result
        originals = [*args, *kwargs.values()]
        leaves, structure = jax.tree.flatten(layout.with_states(originals))
        is_step = (target.function, structure) == self._step[:2]
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            return record(args, kwargs)[0]
        if self._skipper is None:
            return self._keep(target, record, given, leaves if is_step else None)
        with self._skipper.guarded():
            self._calls.read_queue()
            if not (is_step and self._skipper.has_arrived()):
                return self._pass_over(target, run, given, leaves if is_step else None)
            originals = self._loaded(originals, leaves, structure)
        named = dict(zip(kwargs, originals[len(args) :], strict=True))
        return record(originals[: len(args)], named)[0]

    def _keep(self, target: Target, record: Run, given: Any, step_leaves: list[Any] | None) -> Any:
        keeper, first = self._keeper, self._step
        assert keeper is not None and first is not None
        if step_leaves is not None:
            self._calls.read_queue()
            places = first.sources.values()
            keeper.consider(lambda: {str(at): _on_host(step_leaves[at]) for at in places})
        result, call = record(*given)
        if call is None or call.is_training != (step_leaves is not None):
            keeper.end()
        else:
            small = {at: leaf for at, leaf in enumerate(call.results) if _is_small(leaf)}
            self._calls.thread.queue.append(
                lambda: keeper.note(
                    target.function.name, {at: _on_host(v) for at, v in small.items()}
                )
            )
        return result

    def _pass_over(self, target: Target, run: Run, given: Any, leaves: list[Any] | None) -> Any:
        """Evaluation is run, on weights that are out of date, and gets its small results back."""
        skipper, first = self._skipper, self._step
        assert skipper is not None and first is not None
        small, originals = skipper.next(target.function.name), [*given[0], *given[1].values()]
        if leaves is not None:
            tree, forms = first.results, first.result_leaves
            sources = first.sources
            results = [
                leaves[sources[at]] if at in sources else _zeros(form)
                for at, form in enumerate(forms)
            ]
            skipper.count_step()
        else:
            result = run(*given[0], **given[1])
            results, tree = jax.tree.flatten(layout.with_changed(originals, result))
        results = [like(v, small[at]) if at in small else v for at, v in enumerate(results)]
        return _hand_back(originals, jax.tree.unflatten(tree, results))

    def _loaded(self, originals: list[Any], leaves: list[Any], structure: Any) -> list[Any]:
        assert self._skipper is not None
        for at, array in self._skipper.load().items():
            is_array = isinstance(leaves[int(at)], jax.Array)
            leaves[int(at)] = like(leaves[int(at)], array) if is_array else leaves[int(at)]
        return layout.put_back(originals, jax.tree.unflatten(structure, leaves))


def _zeros(form: Any) -> Any:
    return (
        jax.numpy.zeros(form.shape, form.dtype) if isinstance(form, jax.ShapeDtypeStruct) else form
    )
