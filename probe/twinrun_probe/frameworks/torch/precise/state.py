"""Measures what each step has changed: the losses, the gradients, the weights and the buffers."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from twinrun_probe.frameworks.torch import private
from twinrun_probe.frameworks.torch.models.registry import Registry
from twinrun_probe.frameworks.torch.tensors.reader import TensorReader
from twinrun_probe.record.entries import BUFFER, GRADIENT, PARAMETER, Group
from twinrun_probe.steps.recording import Recording

from .operators import Operators
from .shadows import Shadows, is_dense, is_float

_ROLES = {PARAMETER: "ROLE_PARAMETER", BUFFER: "ROLE_BUFFER"}
# Of a sketch, these bytes depend only on the values in float64.
_PRECISE_PART = slice(40, -8)


class Value(NamedTuple):
    role: str
    name: str
    sketch: bytes
    # Its number among the traced values.
    traced: int | None


def floats(tensor: object) -> Iterator[Tensor]:
    """The dense tensors that hold a tensor's floats, as a shard or a sparse one has them."""
    if not isinstance(tensor, Tensor):
        return
    if tensor.is_sparse:
        yield tensor.to_dense()
    elif not is_dense(tensor):
        for _, part in private.inner_tensors(tensor) or ():
            yield from floats(part)
    elif is_float(tensor.dtype):
        yield tensor


def as_tensors(arrays: list[tuple[str, Any]]) -> list[tuple[str, Tensor]]:
    """Copies of the named NumPy arrays that hold numbers."""
    return [
        (name, torch.from_numpy(array.astype("float64" if array.dtype.kind == "f" else "int64")))
        for name, array in arrays
        if array.dtype.kind in "biuf"
    ]


class State:
    """Its methods run under `own_work`."""

    def __init__(
        self,
        recording: Recording,
        reader: TensorReader,
        registry: Registry,
        shadows: Shadows,
        operators: Operators,
    ) -> None:
        self._recording, self._reader, self._registry = recording, reader, registry
        self._shadows, self._operators = shadows, operators
        # By a tensor's id or name: its stamp and its sketch when it was last measured.
        self._known: dict[object, tuple[int, bytes]] = {}
        self._losses: list[Value] = []
        # By their tensor's id.
        self._gradients: dict[int, list[Value]] = {}

    def measure(self, role: str, name: str, held: Tensor | None) -> list[Value]:
        sketch, find = self._shadows.sketch, self._operators.find
        return [Value(role, name, sketch(tensor), find(tensor)) for tensor in floats(held)]

    def start(self) -> list[Value]:
        """Measures the models that have not been seen before, and returns their weights."""
        values, members = [], self._reader.members
        for root in self._registry.roots(afresh=True):
            for name, held in members(root, private.class_name(root), attributes=False):
                for tensor in (one for one in floats(held) if id(one) not in self._known):
                    sketch = self._shadows.sketch(tensor)
                    self._known[id(tensor)] = (self._shadows.stamp(tensor), sketch)
                    if isinstance(held, nn.Parameter):
                        self._operators.note_weight(tensor)
                        values.append(Value("ROLE_START", name, sketch, None))
        return values

    def note_loss(self, loss: Tensor) -> None:
        self._losses += self.measure("ROLE_LOSS", "loss", loss)

    def note_gradients(self, tensors: list[Tensor], gradients: list[Tensor | None]) -> None:
        for tensor, gradient in zip(tensors, gradients, strict=True):
            self._gradients[id(tensor)] = self.measure("ROLE_GRADIENT", "", gradient)

    def _sketch_if_changed(self, name: str, tensor: Tensor, *, is_trained: bool) -> bytes | None:
        stamp = self._shadows.stamp(tensor)
        before = self._known.get(name) or self._known.get(id(tensor))
        if before is not None and stamp == before[0] and stamp > 0:
            return None
        sketch = self._shadows.sketch(tensor)
        self._known[name] = (stamp, sketch)
        if before is None:
            # A buffer or a module that only appears is a cache or a copy, until it changes.
            return sketch if is_trained else None
        return sketch if sketch[_PRECISE_PART] != before[1][_PRECISE_PART] else None

    def _watched(self) -> Group:
        contents = self._recording.watched_contents(self._reader)
        named = contents.tensors + as_tensors(contents.arrays)
        return Group(BUFFER, 0, [name for name, _ in named], [tensor for _, tensor in named])

    def end_step(self, groups: Sequence[Group]) -> tuple[list[Value], list[Tensor]]:
        """Returns the step's values, and the tensors that it has changed."""
        values, changed, kept = self._losses, [], self._gradients
        self._losses, self._gradients = [], {}
        for group in (*groups, self._watched()):
            for name, held in zip(group.names, group.tensors, strict=True):
                if group.component == GRADIENT:
                    values += self.measure("ROLE_GRADIENT", name, held)
                    kept = {}
                if group.component not in _ROLES:
                    continue
                values += [value._replace(name=name) for value in kept.get(id(held), ())]
                for index, tensor in enumerate(floats(held)):
                    key, is_trained = f"{name} {index}", held.requires_grad and not group.flags
                    if sketch := self._sketch_if_changed(key, tensor, is_trained=is_trained):
                        traced = self._operators.find(tensor)
                        values.append(Value(_ROLES[group.component], name, sketch, traced))
                        changed += [tensor] * tensor.is_floating_point()
        return values, changed
