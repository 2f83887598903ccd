"""The collective operations that checkpoints need. They also work in a single process."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch.distributed as dist

from .errors import CheckpointError

T = TypeVar("T")


def count() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if count() > 1 else 0


def gather(own: T) -> list[T]:
    """Collects each rank's value on rank 0, which writes them. All ranks must call this."""
    if count() == 1:
        return [own]
    values: list[Any] = [None] * count()
    dist.gather_object(own, values if rank() == 0 else None, dst=0)
    return values


def own(values: list[T]) -> T:
    """This rank's part of what `gather` gave."""
    if len(values) != count():
        raise CheckpointError(
            f"the checkpoint is from a run with {len(values)} processes, and this one has "
            f"{count()}. It can resume exactly only with as many. To take just the weights, pass "
            "weights_only=True."
        )
    return values[rank()]


def on_main(function: Callable[[], T]) -> T:
    """Calls the function on rank 0 only. Every rank waits, and gets its result or its error."""
    if count() == 1:
        return function()
    result: list[Any] = [None, None]
    if rank() == 0:
        try:
            result[0] = function()
        except (CheckpointError, OSError) as error:
            result[1] = error
    dist.broadcast_object_list(result, 0)
    if result[1] is not None:
        raise result[1]
    value: T = result[0]
    return value
