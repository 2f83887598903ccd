"""Picks out the outermost calls of transformed functions, and gathers what happens inside them.

A function's Python runs only while JAX traces it. What it does then is kept for its later calls.
"""

import contextlib
import dataclasses
import inspect
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, NamedTuple

from twinrun_probe.interpreter.user_code import package_of
from twinrun_probe.session import Session

# What a function did as it was traced: it applied an update, took a gradient, or was made to hand
# each step of a loop to the probe.
UPDATES, DIFFERENTIATES, HANDS_OVER = 1, 2, 4

# These stand between the script and a call.
_GO_BETWEENS = ("twinrun_probe", "flax", "equinox", "jax")


@dataclasses.dataclass(slots=True, eq=False)
class Function:
    """What is known of one function of the script's, however often it has been transformed."""

    name: str
    parameters: list[str]
    # Whether it has ever trained, and so whether a call of it may.
    trains: bool = False
    # What it has done as the body of a loop, and by the form of its arguments as a compiled one.
    body_facts: int = 0
    facts: list[tuple[object, int]] = dataclasses.field(default_factory=list)
    layouts: list[tuple[object, Any]] = dataclasses.field(default_factory=list)


class Target(NamedTuple):
    """One transformation of a function."""

    function: Function
    donates: bool
    # Given the arguments and the results that look like state, whether those are gradients.
    gives_gradients: Callable[[Any, Any, Sequence[int]], bool] = lambda *_: False
    # Otherwise a call that does not train is only a part of the script's arithmetic.
    is_compiled: bool = True


class _Thread(threading.local):
    def __init__(self) -> None:
        # For each watched call under way, what has been done inside it.
        self.facts: list[int] = []
        # How many of them change the meaning of a loop's turn, as `vmap` and `grad` do.
        self.transforming = 0
        # The leaves of which the last gradient was taken.
        self.differentiated: list[Any] = []


def _caller(frame: FrameType) -> FrameType:
    while package_of(frame) in _GO_BETWEENS and frame.f_back is not None:
        frame = frame.f_back
    return frame


def parameter_names(function: Any) -> list[str]:
    """Of those that can be given by their place."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [one.name for one in parameters if one.kind < one.VAR_POSITIONAL]


class Watcher:
    def __init__(self, session: Session, make_call: Callable[..., Any]) -> None:
        """`make_call` is as `Snapshots.call`."""
        self.session, self.thread, self._make_call = session, _Thread(), make_call
        self._functions = weakref.WeakKeyDictionary[Any, Function]()
        self.has_added_callback = False
        # Each may replace the arguments of an outermost call.
        self.argument_filters: list[Callable[[Any, FrameType], Any]] = []

    def mark(self, facts: int) -> None:
        if self.thread.facts:
            self.thread.facts[-1] |= facts

    def function(self, given: Any) -> Function:
        """JAX finds a function's traces again by its identity, and so must the probe."""
        key = getattr(given, "__func__", given)
        with contextlib.suppress(TypeError):
            if (known := self._functions.get(key)) is not None:
                return known
        names = parameter_names(given)
        function = Function(str(getattr(given, "__name__", type(given).__name__)), names)
        with contextlib.suppress(TypeError):
            self._functions[key] = function
        return function

    def call(self, target: Target, run: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        stack = self.thread.facts
        if stack or self.session.link.failed or self.session.in_loader_worker():
            return run(*args, **kwargs)
        caller = _caller(sys._getframe())
        # What the probe itself calls from here on counts as being inside.
        stack.append(0)
        try:
            for change in self.argument_filters:
                args, kwargs = change((args, kwargs), caller)
            return self._make_call(target, run, (args, kwargs), caller, lambda: stack[-1])
        finally:
            stack.pop()
            self.thread.differentiated = []
