"""What is known of a graph: what it did as it was traced, and which operators it holds."""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from twinrun_probe.interpreter.user_code import UserCode

# An optimizer was applied, a gradient was taken, a trainable variable was assigned, or the graph
# hands each of its steps to the probe.
UPDATES, DIFFERENTIATES, ASSIGNS, HANDS_OVER = 1, 2, 4, 8

_FACTS = "_twinrun_facts"
# The names of the operators that add up in the order in which their threads finish.
_RACING = ("Scatter", "Segment", "Bincount", "BackpropFilter", "CropAndResizeGrad")


def facts(graph: Any) -> int:
    return int(getattr(graph, _FACTS, 0))


def mark(fact: int) -> None:
    """Marks the graph that is being traced, and those around it."""
    graph = tf.compat.v1.get_default_graph()
    while graph is not None:
        setattr(graph, _FACTS, facts(graph) | fact)
        graph = getattr(graph, "outer_graph", None)


def operators(graph: Any) -> Iterator[Any]:
    """Those of the functions that it calls too."""
    yield from graph.get_operations()
    for function in list(graph._functions.values()):
        if (inner := getattr(function, "graph", None)) is not None:
            yield from operators(inner)


def racing_operator(graph: Any, user_code: UserCode) -> tuple[str, str, int] | None:
    """The first that is known to race, with the user's line that made it, if it has one."""
    for operator in operators(graph):
        if any(word in operator.type for word in _RACING):
            for frame in reversed(list(operator.traceback or ())):
                if file := user_code.file(frame.filename):
                    return operator.type, file, frame.lineno
            return operator.type, "", 0
    return None
