"""Changes TensorFlow as an experiment's plan asks: its part of each cause."""

import functools
import sys
from typing import Any

import tensorflow as tf

from twinrun_probe.causes import catalogue
from twinrun_probe.causes.concurrency import ParallelData
from twinrun_probe.causes.entropy import Entropy
from twinrun_probe.frameworks.arrays.measuring import Measuring
from twinrun_probe.interpreter.patches import Function
from twinrun_probe.record.entries import PARAMETER
from twinrun_probe.session import Session

from . import graphs, settings
from .reader import replicas
from .steps import Steps
from .variables import Known, items
from .wrapping import wrap

_COARSE = (tf.float16, tf.bfloat16)
# The place of `num_parallel_calls` among the arguments of each method.
_PARALLEL = {"map": 1, "interleave": 3}


def _in_order(cause: ParallelData, at: int, original: Function) -> Function:
    def transform(dataset: Any, /, *args: Any, **kwargs: Any) -> Any:
        calls = args[at] if len(args) > at else kwargs.get("num_parallel_calls")
        if calls is not None and cause.is_pinned(original.__name__, sys._getframe().f_back):
            args, kwargs = args[:at], kwargs | {"num_parallel_calls": None, "deterministic": None}
        return original(dataset, *args, **kwargs)

    return transform


def watch_entropy(session: Session) -> None:
    """Takes the system's entropy through Python, where it can be seen and the switch allows it."""

    def from_non_deterministic_state(cls: Any, alg: object = None) -> Any:
        seed = session.part(Entropy).new_seed(sys._getframe().f_back, 7)
        return cls.from_seed(int.from_bytes(seed, "little"), alg)

    tf.random.Generator.from_non_deterministic_state = classmethod(from_non_deterministic_state)


def run(session: Session) -> None:
    if (cause := session.part(ParallelData)).listeners:
        for name, at in _PARALLEL.items():
            wrap(tf.data.Dataset, name, functools.partial(_in_order, cause, at))
    for pin in session.plan["pins"]:
        match pin["kind"].removeprefix("KIND_"):
            case "GENERATOR" if pin["generator"] == "tensorflow":
                tf.random.set_seed(catalogue.PINNED_SEED)
            case "DETERMINISTIC_ALGORITHMS":
                settings.be_deterministic(session)
            case "ONE_THREAD":
                tf.config.threading.set_intra_op_parallelism_threads(1)
                tf.config.threading.set_inter_op_parallelism_threads(1)


def help_measuring(steps: Steps, measuring: Measuring) -> None:
    def nudge(variables: list[Known]) -> None:
        for item in items(known for known in variables if known.component == PARAMETER):
            parts = replicas(item.value)
            value = measuring.nudged(parts[0].numpy())
            for part in parts:
                tf.raw_ops.AssignVariableOp(resource=part.handle, value=value)

    @functools.cache
    def note_types(graph: Any) -> None:
        kinds = {output.dtype for one in graphs.operators(graph) for output in one.outputs}
        measuring.is_coarse |= not kinds.isdisjoint(_COARSE)

    def casting(original: Function) -> Function:
        def cast(x: Any, dtype: Any, *args: Any, **kwargs: Any) -> Any:
            measuring.is_coarse |= tf.as_dtype(dtype) in _COARSE
            return original(x, dtype, *args, **kwargs)

        return cast

    wrap(tf, "cast", casting)
    steps.graph_listeners.append(note_types)
    if measuring.nudges:
        steps.start_listeners.append(nudge)
