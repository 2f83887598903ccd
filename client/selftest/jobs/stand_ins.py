"""Has the CPU's operators obey the rules that torch's sources give for a GPU's.

Each takes the place of a kernel, below all that twinrun can see.
"""

import ctypes
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# What a library has registered lasts as long as it does.
_LIBRARIES: list[torch.library.Library] = []
_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_ATEN = torch.ops.aten


def _replace(operator: Any, kernel: Callable[..., Any]) -> None:
    """The kernel gets the real one, and then the operator's arguments."""

    def real(*args: Any, **kwargs: Any) -> Any:
        return operator.redispatch(_CPU, *args, **kwargs)

    _LIBRARIES.append(library := torch.library.Library(operator.namespace, "IMPL"))
    library.impl(operator, lambda *args, **kwargs: kernel(real, *args, **kwargs), "BackendSelect")


def _chance() -> int:
    """A number that Python's own sources of entropy have no part in."""
    number = ctypes.c_uint16()
    ctypes.CDLL(None).getrandom(ctypes.byref(number), 2, 0)
    return number.value


def _nudged(tensor: Tensor, seed: int) -> Tensor:
    signs = torch.randint(-1, 2, tensor.shape, generator=torch.Generator().manual_seed(seed))
    return tensor.mul_(1 + signs * torch.finfo(tensor.dtype).eps)


def _is_strict() -> bool:
    only_warns = torch.is_deterministic_algorithms_warn_only_enabled()
    return torch.are_deterministic_algorithms_enabled() and not only_warns


def racing_attention() -> None:
    """The fused backward pass races unless torch is strict. Warnings are not enough."""

    def backward(real: Any, *args: Any, **kwargs: Any) -> Any:
        query, key, value = real(*args, **kwargs)
        return query if _is_strict() else _nudged(query, _chance()), key, value

    _replace(_ATEN._scaled_dot_product_flash_attention_for_cpu_backward.default, backward)


def tuned_convolutions() -> None:
    """With cudnn.benchmark, each process picks an algorithm and keeps it."""
    picked = _chance()

    def convolution(real: Any, *args: Any) -> Any:
        return _nudged(real(*args), picked) if torch.backends.cudnn.benchmark else real(*args)

    _replace(_ATEN.convolution.default, convolution)


def refused_pooling() -> None:
    def backward(real: Any, *args: Any) -> Any:
        words = "adaptive_avg_pool2d_backward_cuda does not have a deterministic implementation, "
        words += "but you set 'torch.use_deterministic_algorithms(True)'."
        if _is_strict():
            raise RuntimeError(words)
        if torch.are_deterministic_algorithms_enabled():
            warnings.warn(words, stacklevel=2)
        return real(*args)

    _replace(_ATEN._adaptive_avg_pool2d_backward.default, backward)


def other_products(way: int) -> None:
    """Each way rounds products of matrices differently, and always the same."""

    def product(real: Any, *args: Any, **kwargs: Any) -> Any:
        return _nudged(real(*args, **kwargs), way)

    _replace(_ATEN.addmm.default, product)


def unordered_programs() -> None:
    """Triton's interpreter runs a kernel's programs in any order, as a GPU does."""
    from triton.runtime.interpreter import InterpreterBuilder

    place, first = InterpreterBuilder.set_grid_idx, [0]

    def set_grid_idx(builder: Any, x: int, y: int, z: int) -> None:
        if x == 0:
            first[0] = _chance()
        place(builder, (first[0] + x) % builder.grid_dim[0], y, z)

    InterpreterBuilder.set_grid_idx = set_grid_idx
