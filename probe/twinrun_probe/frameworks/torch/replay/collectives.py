"""Says what a collective reads and writes, and names it as the other ranks do."""

import collections
import sys
import traceback
from typing import Any, NamedTuple

import torch
from torch import Tensor

from twinrun_probe.frameworks.torch.operator_facts import Facts, leaves


class Collective(NamedTuple):
    name: str
    inputs: list[Tensor]
    # A functional collective also returns its outputs.
    outputs: list[Tensor]


def _tensors(values: list[Any]) -> list[Tensor]:
    return [value for value in leaves(values) if isinstance(value, Tensor)]


def runs_in_background() -> bool:
    """Whether code outside torch has asked `torch.distributed` not to wait."""
    is_async = False
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        if module == "torch.distributed.distributed_c10d":
            is_async = bool(frame.f_locals.get("async_op")) or frame.f_code.co_name == "irecv"
        elif not module.startswith(
            ("twinrun_probe", "torch.distributed.c10d_logger", "torch._ops")
        ):
            return is_async and not module.startswith("torch.")
    return False


class Collectives:
    """Counts one thread's collectives. All ranks of a group make theirs in the same order."""

    def __init__(self) -> None:
        self._step = 0
        self._counts: collections.Counter[str] = collections.Counter()

    def take(self, step: int, known: Facts, arguments: list[tuple[str, Any]]) -> Collective:
        given, base = dict(arguments), known.name.split(".")[1]
        group: Any = given.get("process_group", given.get("group_name"))
        if isinstance(group, torch.ScriptObject):
            group = torch.distributed.ProcessGroup.unbox(group)
        rank = group.rank() if hasattr(group, "rank") else None
        between = str(getattr(group, "group_name", group))
        if base == "send" or base.startswith("recv"):
            between += f" {given.get('src', rank if base == 'send' else 'any')}"
            between += f">{given.get('dst', rank)}"
        if step != self._step:
            self._step, self._counts = step, collections.Counter()
        self._counts[between] += 1

        written = _tensors([value for name, value in arguments if name.startswith("out")])
        read = _tensors([value for name, value in arguments if not name.startswith("out")])
        in_place = not written and base.endswith("_")
        # What such a rank's tensors hold beforehand is overwritten, and may be anything.
        only_gets = base.startswith("recv") or (
            base == "broadcast_" and given.get("root_rank", rank) != rank
        )
        name = f"{between} {step} {self._counts[between]}"
        return Collective(name, [] if only_gets else read, read if in_place else written)
