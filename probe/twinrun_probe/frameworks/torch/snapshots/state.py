"""Takes and loads all that the models' own work changes: weights, optimizers and scalers."""

import random
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from twinrun_probe.frameworks.torch import private
from twinrun_probe.frameworks.torch.models.registry import Registry, Table
from twinrun_probe.frameworks.torch.tensors.reader import TensorReader
from twinrun_probe.record.entries import PARAMETER

# An object's class, its number among those of that class, and then a place within it.
Key = tuple[object, ...]


def _numbered(table: Table) -> Iterator[tuple[Key, Any]]:
    for known in list(table.values()):
        if (thing := known.ref()) is not None:
            yield (type(thing).__name__, known.ordinal), thing


def _generator_state(value: Any) -> object:
    """None unless it is a generator."""
    if isinstance(value, torch.Generator):
        return private.host_bytes(value.get_state())
    if isinstance(value, random.Random):
        return value.getstate()
    numpy = sys.modules.get("numpy.random")
    return value.bit_generator.state if numpy and isinstance(value, numpy.Generator) else None


def _set_generator(generator: Any, state: Any) -> None:
    if isinstance(generator, torch.Generator):
        generator.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.bit_generator.state = state


def _overwritten(old: object, saved: object) -> object:
    """The old tensor with the saved contents, if it can hold them, or else the saved value."""
    if not (isinstance(saved, tuple) and saved and isinstance(saved[0], Tensor)):
        return saved
    tensor, device = saved
    form = (tensor.shape, tensor.dtype, torch.strided)
    if (
        isinstance(old, Tensor)
        and (old.shape, old.dtype, old.layout) == form
        and not tensor.is_sparse
    ):
        old.data.copy_(tensor)
        return old
    # A checkpoint has one tensor for all that have the same contents.
    return tensor.to(device, copy=True)


def _placed(value: object) -> object:
    """A snapshot is loaded on the host, so each tensor goes with its device."""
    return (value.detach(), str(value.device)) if isinstance(value, Tensor) else value


def _tables(saved: dict[str, Any]) -> Iterator[dict[Any, Any]]:
    """The parts of a snapshot whose values may be placed tensors."""
    yield from (saved["tensors"], saved["gradients"], saved["attributes"])
    for tables in saved["optimizers"].values():
        yield from tables


def places(saved: dict[str, Any], kind: type) -> Iterator[tuple[dict[Any, Any], Any]]:
    """Each table and key at which a snapshot has a tensor, or a dict that stands for one."""
    for table in _tables(saved):
        for key, value in list(table.items()):
            if type(value) is tuple and len(value) == 2 and isinstance(value[0], kind):
                yield table, key


def size_of(saved: dict[str, Any]) -> int:
    tensors = (table[key][0] for table, key in places(saved, Tensor))
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)


class TrainingState:
    """Make it at the same point in each run. What has not changed since then is left out."""

    def __init__(
        self, registry: Registry, reader: TensorReader, scalers: Mapping[int, Any]
    ) -> None:
        self._registry, self._reader, self._scalers = registry, reader, scalers
        self._at_start: dict[Key, object] = {}

    def tensors(self) -> dict[Key, Tensor]:
        """Each parameter and buffer once, with any bare tensors of an optimizer."""
        found: dict[int, tuple[Key, Tensor]] = {}
        for key, module in _numbered(self._registry.modules):
            for table in private.member_tables(module)[1:]:
                for name, tensor in table.items():
                    if tensor is not None:
                        found.setdefault(id(tensor), ((*key, name), tensor))
        for key, optimizer in _numbered(self._registry.optimizers):
            for index, tensor in enumerate(self._trained(optimizer)):
                found.setdefault(id(tensor), ((*key, index), tensor))
        return dict(found.values())

    @staticmethod
    def _trained(optimizer: Any) -> list[Tensor]:
        return [tensor for group in optimizer.param_groups for tensor in group["params"]]

    def _attributes(self) -> Iterator[tuple[Key, Any, object]]:
        """A module's own counters, generators and tensors, each with a mark of its value."""
        for key, module in _numbered(self._registry.modules):
            for name, value in vars(module).items():
                if type(value) in (int, float):
                    yield (*key, name), value, value
                elif isinstance(value, Tensor):
                    yield (*key, name), value, self._digest(value)
                elif (state := _generator_state(value)) is not None:
                    yield (*key, name), value, state

    def _digest(self, tensor: Tensor) -> object:
        return [entry.data for entry in self._reader.take_unnamed(PARAMETER, [tensor])[0]]

    def mark_start(self) -> None:
        self._at_start = {key: mark for key, _, mark in self._attributes()}
        for key, tensor in self.tensors().items():
            if isinstance(tensor, nn.Parameter) and not tensor.requires_grad:
                self._at_start[key] = self._digest(tensor)

    def take(self) -> dict[str, Any]:
        """The result shares its tensors with the script, so it must be saved at once."""
        tensors, start = self.tensors(), self._at_start
        changed = {
            k: t for k, t in tensors.items() if k not in start or start[k] != self._digest(t)
        }
        attributes = {
            key: _placed(value) if isinstance(value, Tensor) else mark
            for key, value, mark in self._attributes()
            if key not in start or start[key] != mark
        }
        optimizers = {}
        for key, optimizer in _numbered(self._registry.optimizers):
            states = (optimizer.state.get(tensor, {}) for tensor in self._trained(optimizer))
            groups = ({**group, "params": None} for group in optimizer.param_groups)
            optimizers[key] = [
                {n: _placed(v) for n, v in one.items()} for one in (*states, *groups)
            ]
        return {
            "tensors": {key: _placed(tensor) for key, tensor in changed.items()},
            "gradients": {k: _placed(t.grad) for k, t in tensors.items() if t.is_leaf},
            "attributes": attributes,
            "optimizers": optimizers,
            "scalers": [scaler.state_dict() for scaler in self._scalers.values()],
        }

    def load(self, saved: dict[str, Any]) -> None:
        """Raises an error if the script's objects are not those that were saved."""
        tensors, modules = self.tensors(), dict(_numbered(self._registry.modules))
        for key, value in saved["tensors"].items():
            if (new := _overwritten(tensors[key], value)) is not tensors[key]:
                tensors[key].data = new  # type: ignore[assignment]
        for key, value in saved["gradients"].items():
            tensors[key].grad = _overwritten(tensors[key].grad, value)  # type: ignore[assignment]
        for (*key, name), value in saved["attributes"].items():
            own = vars(modules[tuple(key)])
            if _generator_state(own.get(name)) is not None:
                _set_generator(own[name], value)
            else:
                own[name] = _overwritten(None, value)
        optimizers = dict(_numbered(self._registry.optimizers))
        for key, tables in saved["optimizers"].items():
            optimizer = optimizers[key]
            owners = [*self._trained(optimizer), *optimizer.param_groups]
            for owner, values in zip(owners, tables, strict=True):
                for name in values.keys() - {"params"}:
                    table = optimizer.state[owner] if isinstance(owner, Tensor) else owner
                    table[name] = _overwritten(table.get(name), values[name])
        for scaler, state in zip(self._scalers.values(), saved["scalers"], strict=True):
            scaler.load_state_dict(state)
