"""The way in to the probe from torch's code."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from . import faults, torch_private

P = ParamSpec("P")
T = TypeVar("T")


def guarded(function: Callable[P, T]) -> Callable[P, T | None]:
    """As `faults.contained`, and unseen by torch.compile and by tensor subclasses."""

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

    torch_private.hide_from_compiler(wrapper, with_callees=True)
    return wrapper
