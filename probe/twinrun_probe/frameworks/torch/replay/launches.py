"""Treats the launch of a Triton kernel as an operator. No dispatch mode sees one."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from twinrun_probe.frameworks.torch import private
from twinrun_probe.interpreter.patches import Function
from twinrun_probe.replay.journal import Journal
from twinrun_probe.replay.same_values import SameValues
from twinrun_probe.session import Session

from .operators import tracer_of

# The value of a KIND_SAME_VALUE pin that is about a launch.
_PINNED = "what the kernel writes"


def _name(kernel: Any) -> str:
    """An autotuner and its kin hold the kernel as `fn`."""
    while not hasattr(kernel, "__name__") and hasattr(kernel, "fn"):
        kernel = kernel.fn
    return getattr(kernel, "__name__", "kernel")


def _bits(tensor: Tensor) -> Tensor:
    return tensor.detach().flatten().view(torch.uint8)


def _pinned(session: Session, tensors: list[Tensor], launch: Callable[[], Any]) -> Any:
    here, same = session.user_code.current_line(), session.part(SameValues)
    if not (here and same.is_pinned(str(here["file"]), int(here["line"]), _PINNED)):
        return launch()
    with private.without_dispatch_modes():
        before = [_bits(tensor.contiguous()).clone() for tensor in tensors]
        result = launch()
        for index, (tensor, bits) in enumerate(zip(tensors, before, strict=True)):
            is_written = not torch.equal(_bits(tensor.contiguous()), bits)
            same.overwrite(f"{here} {index}", tensor.detach() if is_written else None)
    return result


def _launching(session: Session, original: Function) -> Function:
    def with_grid(kernel: Any, grid: Any) -> Function:
        start = original(kernel, grid)

        def pinned_launch(*args: Any, **kwargs: Any) -> Any:
            tensors = [value for value in (*args, *kwargs.values()) if isinstance(value, Tensor)]
            return _pinned(session, tensors, lambda: start(*args, **kwargs))

        def launch(*args: Any, **kwargs: Any) -> Any:
            if private.makes_fakes() or torch.compiler.is_compiling():
                return start(*args, **kwargs)
            if (tracer := tracer_of(session.part(Journal))) is None:
                return pinned_launch(*args, **kwargs)
            return tracer.run_launch(_name(kernel), pinned_launch, args, kwargs)

        return launch

    return with_grid


def watch(session: Session) -> None:
    launching = functools.partial(_launching, session)
    session.imports.wrap("triton.runtime.jit", "KernelInterface.__getitem__", launching)
