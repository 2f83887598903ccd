"""Reads a rank's own gradients before the ranks average them.

After that, one rank's difference is every rank's, and nothing would show where it began.
"""

from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from . import patches, torch_private
from .guard import guarded
from .patches import Function

# Gets a trained tensor, and its gradient on this rank.
_listener: Callable[[Tensor, Tensor], object]


@guarded
def _accumulated(tensor: Tensor) -> None:
    if tensor.grad is not None:
        _listener(tensor, tensor.grad)


def follow(tensors: Iterable[Tensor]) -> None:
    """In a distributed run. These hooks run before those with which DDP starts to average."""
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return
    for tensor in tensors:
        plain = type(tensor) is torch.nn.Parameter and tensor.requires_grad
        if plain and not torch_private.has_accumulation_hook(tensor, _accumulated):
            tensor.register_post_accumulate_grad_hook(_accumulated)


@guarded
def _before_reducing(shards: list[Any], gradients: list[Tensor]) -> None:
    for shard, gradient in zip(shards, gradients, strict=True):
        _listener(shard.sharded_param, gradient)


def _reducing(original: Function) -> Function:
    def foreach_reduce(shards: Any, gradients: Any, *args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_compiling():
            _before_reducing(shards, gradients)
        return original(shards, gradients, *args, **kwargs)

    return foreach_reduce


def _watch_fsdp(module: ModuleType) -> None:
    if hasattr(module, "foreach_reduce"):
        patches.wrap(module, "foreach_reduce", _reducing)


def install(listener: Callable[[Tensor, Tensor], object]) -> None:
    global _listener
    _listener = listener
    patches.when_imported(torch_private.FSDP_GROUPS_MODULE, _watch_fsdp)
