"""Rounds values as they leave torch, and keeps torch from kernels with no float64 form."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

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

    def by_its_formula(original: Function) -> Function:
        def attend(query: Tensor, *args: Any, **kwargs: Any) -> Any:
            if not query.is_cuda or torch.compiler.is_compiling():
                return original(query, *args, **kwargs)
            with sdpa_kernel(SDPBackend.MATH):
                return original(query, *args, **kwargs)

        return attend

    def on_gpus(original: Function) -> Function:
        plain = without_fused_kernels(original)

        def normalise(input: Tensor, *args: Any, **kwargs: Any) -> Any:
            is_fused = input.is_cuda and not torch.compiler.is_compiling()
            return (plain if is_fused else original)(input, *args, **kwargs)

        return normalise

    for kind in (nn.LSTM, nn.GRU, nn.RNN):
        patches.wrap(kind, "forward", without_fused_kernels)
    # A GPU's own kernels for these have no float64 form, where the CPU's have.
    if torch.version.cuda:
        patches.wrap(nn.functional, "scaled_dot_product_attention", by_its_formula)
        for name in ("batch_norm", "instance_norm"):
            patches.wrap(nn.functional, name, on_gpus)
