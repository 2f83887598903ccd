"""The way in to the probe from torch's code."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from . import faults, torch_private

P = ParamSpec("P")
T = TypeVar("T")


def _guard(function: Callable[P, T]) -> Callable[P, T | None]:
    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T | None:
        if faults.failed:
            return None
        try:
            with torch_private.without_torch_function():
                return function(*args, **kwargs)
        except Exception as error:
            faults.fail(error)
            return None

    return wrapper


# What runs below a frame with this code is the probe's doing.
CODE = _guard(print).__code__


def guarded(function: Callable[P, T]) -> Callable[P, T | None]:
    """As `faults.contained`, and unseen by torch.compile and by tensor subclasses."""
    return torch_private.hidden_from_compiler(_guard(function))
