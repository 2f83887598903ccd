"""Reads Keras 3 on the torch backend, whose layers and optimizers keep tensors their own way."""

import sys
import weakref
from collections.abc import Iterator
from typing import Any

from torch import Tensor


def is_layer(module: object) -> bool:
    backend = sys.modules.get("keras.src.backend.torch.layer")
    return backend is not None and isinstance(module, backend.TorchLayer)


def _named(variables: list[Any]) -> dict[str, Tensor | None]:
    found: dict[str, Tensor | None] = {}
    for number, variable in enumerate(variables):
        name = f"{variable.name}#{number}" if variable.name in found else variable.name
        found[name] = variable._value
    return found


def layers(layer: Any, prefix: str, seen: set[int]) -> Iterator[tuple[str, Any, Any, Any]]:
    """Each layer's prefix, the layer, its trainable tensors and its others.

    Names follow the layers' own, which a saved model keeps. A variable's `path` changes on loading.
    Metrics are left out, since they start afresh with each epoch.
    """
    seeds = [generator.state for generator in vars(layer).get("_seed_generators", ())]
    trainable = vars(layer).get("_trainable_variables", [])
    others = vars(layer).get("_non_trainable_variables", [])
    yield prefix, layer, _named(list(trainable)), _named([*others, *seeds])
    for child in vars(layer).get("_layers", ()):
        if id(child) not in seen:
            seen.add(id(child))
            yield from layers(child, f"{prefix}{child.name}.", seen)


class Optimizer:
    """A Keras optimizer in the shape of torch's, as far as the probe reads one."""

    def __init__(self, optimizer: Any) -> None:
        self._optimizer = weakref.ref(optimizer)
        self._variables: list[Any] = []
        self.param_groups: list[dict[str, Any]] = []

    def prepare(self, optimizer: Any, variables: list[Any] | None) -> None:
        """Before each step."""
        self._variables = list(variables or vars(optimizer).get("_trainable_variables", ()))
        rate = optimizer.learning_rate
        group = {"params": [v.value for v in self._variables], "lr": getattr(rate, "value", rate)}
        self.param_groups = [group]

    @property
    def state(self) -> dict[Tensor, dict[str, Tensor]]:
        """Slots that run parallel to the variables go with them, and the rest with the first."""
        optimizer = self._optimizer()
        if optimizer is None or not self._variables:
            return {}
        known = vars(optimizer).get("_trainable_variables", ())
        left = {id(variable): variable for variable in optimizer._variables}
        state: dict[Tensor, dict[str, Tensor]] = {v.value: {} for v in (*self._variables, *known)}
        for name, slots in vars(optimizer).items():
            if isinstance(slots, list) and len(slots) == len(known) and name != "_variables":
                for variable, slot in zip(known, slots, strict=True):
                    if left.pop(id(slot), None) is not None:
                        state[variable.value][name.lstrip("_")] = slot.value
        left.pop(id(vars(optimizer).get("_learning_rate")), None)
        state[self._variables[0].value].update(_named(list(left.values())))  # type: ignore[arg-type]
        return state
