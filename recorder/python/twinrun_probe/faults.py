"""Keeps a fault in the probe from reaching the script."""

import contextlib
import functools
import os
import traceback
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from . import run

P = ParamSpec("P")
T = TypeVar("T")

# Set by the first fault. The process then records no more, and its traces stay cut short.
failed = False


def fail(error: BaseException) -> None:
    global failed
    failed = True
    frames = traceback.extract_tb(error.__traceback__, limit=-1)
    place = "".join(f" (at {os.path.basename(f.filename)}:{f.lineno})" for f in frames)
    # If even this fails, the worker still finds a trace that is missing or cut short.
    with contextlib.suppress(Exception):
        run.observe("RECORDER_FAULT", detail=f"{type(error).__name__}: {error}{place}")


def contained(function: Callable[P, T]) -> Callable[P, T | None]:
    """Makes a function report its exceptions instead of raising them, and return None."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T | None:
        if failed:
            return None
        try:
            return function(*args, **kwargs)
        except Exception as error:
            fail(error)
            return None

    return wrapper
