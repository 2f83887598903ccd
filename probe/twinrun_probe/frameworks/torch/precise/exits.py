"""Rounds values as they leave torch, and keeps torch from kernels with no float64 form."""

from typing import Any

import torch
from torch import Tensor, nn

from twinrun_probe.frameworks.torch import private
from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.patches import Function

from .shadows import Shadows, is_dense, own_work


def settle_on_leaving(shadows: Shadows) -> None:
    """NumPy and Python then get the float64 values, rounded once, which both sides agree on."""

    def settling(original: Function) -> Function:
        def read(tensor: Tensor, /, *args: Any, **kwargs: Any) -> Any:
            if not torch.compiler.is_compiling():
                with own_work():
                    if is_dense(tensor):
                        shadows.settle(tensor)
            return original(tensor, *args, **kwargs)

        private.hide_from_compiler(read)
        return read

    for name in ("numpy", "tolist", "__reduce_ex__", "__dlpack__"):
        setattr(Tensor, name, settling(getattr(Tensor, name)))


def prefer_float64_kernels() -> None:
    def without_fused_kernels(original: Function) -> Function:
        def forward(*args: Any, **kwargs: Any) -> Any:
            backends = (torch.backends.mkldnn, torch.backends.cudnn)
            before = [backend.enabled for backend in backends]
            try:
                for backend in backends:
                    backend.enabled = False  # type: ignore[attr-defined]
                return original(*args, **kwargs)
            finally:
                for backend, enabled in zip(backends, before, strict=True):
                    backend.enabled = enabled  # type: ignore[attr-defined]

        return forward

    for kind in (nn.LSTM, nn.GRU, nn.RNN):
        patches.wrap(kind, "forward", without_fused_kernels)
