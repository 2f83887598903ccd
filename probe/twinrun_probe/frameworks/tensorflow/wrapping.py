"""Wraps a function that a script may call inside `tf.function`."""

from typing import Any

from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.patches import Function, Wrapping


def wrap(owner: Any, name: str, make: Wrapping) -> Function:
    """AutoGraph calls the wrapper as it is, and goes on converting what that calls in turn."""
    wrapper = patches.wrap(owner, name, make)
    vars(wrapper)["autograph_info__"] = None
    return wrapper
