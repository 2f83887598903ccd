"""Reads an optimizer: its parameters, state, learning rates and schedulers."""

import functools
import marshal
import numbers
from collections.abc import Iterable
from typing import Any

from torch import Tensor
from torch.optim import Optimizer

from twinrun_probe.frameworks.torch import private
from twinrun_probe.frameworks.torch.tensors.reader import TensorReader
from twinrun_probe.record.entries import (
    CARRIED,
    LEARNING_RATE,
    OPTIMIZER,
    SCHEDULER,
    Entry,
    Group,
    blob,
    number,
)

from .registry import Registry

_SIMPLE = frozenset((int, float, bool, type(None)))
_PLAIN_TENSORS = frozenset([Tensor]).issuperset
_NOT_SETTINGS = frozenset(("params", "lr", "param_names"))


def parameters(optimizer: Optimizer) -> list[Tensor]:
    return [tensor for group in optimizer.param_groups for tensor in group["params"]]


def _simplify(reader: TensorReader, value: Any) -> object:
    """A setting as plain numbers, or None if it is something else, such as a name or a function."""
    if type(value) in _SIMPLE:
        return value
    if isinstance(value, (list, tuple)):
        return [item if type(item) in _SIMPLE else _simplify(reader, item) for item in value]
    if isinstance(value, Tensor):
        return [entry.data for entry in reader.take(Group(OPTIMIZER, 0, [""], [value]))]
    return float(value) if isinstance(value, numbers.Real) else None


def _as_bytes(simplified: Any) -> bytes:
    # marshal keeps every bit of plain numbers, and is far quicker than printing them. Its version 2
    # writes equal values as equal bytes, whatever objects they are.
    return marshal.dumps(simplified, 2)


@functools.lru_cache(maxsize=1 << 16)
def _state_names(name: str, infix: str, *keys: object) -> list[str]:
    return [f"{name}{infix}{key}" for key in keys]


def state(
    reader: TensorReader,
    optimizers: Iterable[Optimizer],
    tensors: list[Tensor],
    names: list[str],
    flags: int,
) -> tuple[Group, list[Entry]]:
    """What the optimizers keep for the named tensors: live tensors, and the rest as read now."""
    group = Group(OPTIMIZER, flags, [], [])
    others: list[tuple[str, object]] = []
    for depth, optimizer in enumerate(optimizers):
        # By id, since hashing a tensor runs Python code.
        kept = dict(zip(map(id, optimizer.state), optimizer.state.values(), strict=True))
        infix = f".inner{depth}." if depth else "."
        for name, tensor in zip(names, tensors, strict=True):
            items = kept.pop(id(tensor), None)
            if not isinstance(items, dict):
                others += [] if items is None else [(name + infix + "state", items)]
            elif _PLAIN_TENSORS(map(type, items.values())):
                group.names += _state_names(name, infix, *items)
                group.tensors += items.values()
            else:
                for key, value in items.items():
                    if isinstance(value, Tensor):
                        group.names.append(f"{name}{infix}{key}")
                        group.tensors.append(value)
                    else:
                        others.append((f"{name}{infix}{key}", value))
    if not others:
        return group, []
    rest = reader.contents()
    for name, value in others:
        rest.add(name, value)
    return group, [e.renamed(e.name, flags) for e in rest.take(OPTIMIZER, with_numbers=True)]


class Settings:
    """An optimizer's learning rates, other settings and schedulers, as they go into a step."""

    def __init__(self, reader: TensorReader, registry: Registry, optimizer: Optimizer) -> None:
        label = type(optimizer).__name__
        self._groups = [
            (group["params"], _read_group(reader, label, group)) for group in optimizer.param_groups
        ]
        self._schedulers = (
            _read_schedulers(reader, registry, optimizer) if registry.schedulers else []
        )

    def entries(self, names: dict[int, str]) -> list[Entry]:
        """Groups are named for their tensors, since their order can follow memory addresses."""
        if len(self._groups) == 1:
            return self._schedulers + self._groups[0][1]
        entries = list(self._schedulers)
        for tensors, read in self._groups:
            if tensors:
                suffix = f"[{min(names.get(id(tensor), '') for tensor in tensors)}]"
                entries += [entry.renamed(entry.name + suffix) for entry in read]
        return entries


def _read_group(reader: TensorReader, label: str, group: dict[str, Any]) -> list[Entry]:
    others = [
        value if type(value) in _SIMPLE else _simplify(reader, value)
        for key, value in group.items()
        if key not in _NOT_SETTINGS
    ]
    entries = [blob(OPTIMIZER, CARRIED, label + ".settings", _as_bytes(others))]
    rate, name = group.get("lr"), label + ".lr"
    if isinstance(rate, (float, numbers.Real)):
        entries.append(number(LEARNING_RATE, CARRIED, name, float(rate)))
    elif isinstance(rate, Tensor):
        entries += reader.take_scalar(LEARNING_RATE, CARRIED, name, rate)
    return entries


def _read_schedulers(reader: TensorReader, registry: Registry, optimizer: Optimizer) -> list[Entry]:
    """One entry for each class of scheduler, since a chain may hold several of one class."""
    states: dict[str, list[object]] = {}
    for scheduler in registry.alive(registry.schedulers):
        target = getattr(scheduler, "optimizer", None)
        # Accelerate and Lightning hand the scheduler a wrapper, which shares the groups.
        if getattr(target, "param_groups", None) is not optimizer.param_groups:
            continue
        # A scheduler that is made anew with `last_epoch` gives the same rates with another count.
        kept = {k: _simplify(reader, v) for k, v in sorted(vars(scheduler).items())}
        kept.pop(private.SCHEDULER_STEP_COUNT, None)
        for key, value in kept.items():
            if isinstance(value, list) and len(value) == len(optimizer.param_groups):
                kept[key] = sorted(map(repr, value))
        states.setdefault(type(scheduler).__name__, []).append(kept)
    return [blob(SCHEDULER, CARRIED, name, _as_bytes(kept)) for name, kept in states.items()]
