"""The way in to the probe from torch's code."""

import functools
from collections.abc import Callable
from typing import Concatenate

from twinrun_probe.link import L, P, T

from . import private


def _contain(method: Callable[Concatenate[L, P], T]) -> Callable[Concatenate[L, P], T | None]:
    @functools.wraps(method)
    def contain(self: L, /, *args: P.args, **kwargs: P.kwargs) -> T | None:
        if self.link.failed:
            return None
        try:
            with private.without_torch_function():
                return method(self, *args, **kwargs)
        except Exception as error:
            self.link.fail(error)
            return None

    return contain


# What runs below a frame with this code is the probe's doing.
CODE = _contain(lambda _: None).__code__


def unseen(method: Callable[Concatenate[L, P], T]) -> Callable[Concatenate[L, P], T | None]:
    """As `contained`, and hidden from torch.compile, from tensor subclasses and from a replay."""
    return private.hidden_from_compiler(_contain(method))
