"""Names the variables of Keras 3 and of tf_keras, as on the torch backend.

Names follow the layers' own, which a saved model keeps. A variable's `path` changes on loading.
"""

import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from twinrun_probe.record.entries import BUFFER, OPTIMIZER, PARAMETER

# The component of a metric's variables. They are left out, since they start afresh with each epoch.
METRIC = 0

_LAYERS = ("keras.src.layers.layer", "tf_keras.src.engine.base_layer")
# These of tf_keras start afresh with each call of `fit`.
_COUNTERS = ("_train_counter", "_test_counter", "_predict_counter", "_steps_per_execution")
_OPTIMIZERS = {
    "keras.src.optimizers.base_optimizer": "BaseOptimizer",
    "tf_keras.src.optimizers.optimizer": "_BaseOptimizer",
    "tf_keras.src.optimizers.legacy.optimizer_v2": "OptimizerV2",
}


class Named(NamedTuple):
    component: int
    name: str
    variable: Any


def _classes(places: Iterable[tuple[str, str]]) -> tuple[type, ...]:
    found = (getattr(sys.modules.get(module), name, None) for module, name in places)
    return tuple(filter(None, found))


def _is_on_torch() -> bool:
    return "keras.src.backend.torch" in sys.modules


def layer_classes() -> tuple[type, ...]:
    return _classes((module, "Layer") for module in _LAYERS[_is_on_torch() :])


def optimizer_classes() -> tuple[type, ...]:
    return _classes(list(_OPTIMIZERS.items())[_is_on_torch() :])


def value_of(variable: Any) -> Any:
    """The backend's own object, which a variable of tf_keras is itself."""
    return vars(variable).get("_value", variable) if hasattr(variable, "path") else variable


def _unique(name: str, taken: set[str]) -> str:
    number, found = 1, name
    while found in taken:
        found = f"{name}#{(number := number + 1)}"
    taken.add(found)
    return found


def _of_layer(layer: Any, prefix: str, seen: set[int], taken: set[str]) -> Iterator[Named]:
    own = vars(layer)
    trainable = own.get("_trainable_variables", own.get("_trainable_weights", ()))
    others = own.get("_non_trainable_variables", own.get("_non_trainable_weights", ()))
    seeds = [generator.state for generator in own.get("_seed_generators", ())]
    for component, variables in ((PARAMETER, trainable), (BUFFER, [*others, *seeds])):
        for variable in variables:
            if id(variable) not in seen:
                seen.add(id(variable))
                short = variable.name.rpartition("/")[2].partition(":")[0]
                yield Named(component, _unique(f"{prefix}.{short}", taken), variable)
    for child in layer._flatten_layers(include_self=False, recursive=False):
        if id(child) not in seen:
            seen.add(id(child))
            yield from _of_layer(child, f"{prefix}.{child.name}", seen, taken)


def of_model(model: Any, label: str) -> list[Named]:
    metrics = {id(v): v for metric in getattr(model, "metrics", ()) for v in metric.variables}
    counters = (vars(model).get(name) for name in _COUNTERS)
    metrics |= {id(one): one for one in counters if hasattr(one, "assign")}
    found = list(_of_layer(model, label, set(metrics), set()))
    return found + [Named(METRIC, f"{label}.metric{n}", v) for n, v in enumerate(metrics.values())]


def of_optimizer(optimizer: Any, label: str, names: Mapping[int, str]) -> list[Named]:
    """A slot is named after its weight. `names` has the weights', by the variable's id."""
    variables = optimizer.variables
    left = {id(one): one for one in (variables() if callable(variables) else variables)}
    if hasattr(rate := vars(optimizer).get("_learning_rate"), "assign"):
        left[id(rate)] = rate
    found: list[Named] = []
    taken: set[str] = set()
    for owner in (optimizer, vars(optimizer).get("inner_optimizer", optimizer)):
        weights = vars(owner).get("_trainable_variables", ())
        for kind, slots in list(vars(owner).items()):
            if not isinstance(slots, list) or len(slots) != len(weights) or kind == "_variables":
                continue
            for number, (weight, slot) in enumerate(zip(weights, slots, strict=True)):
                if left.pop(id(slot), None) is not None:
                    name = f"{names.get(id(weight), f'{label}[{number}]')}.{kind.lstrip('_')}"
                    found.append(Named(OPTIMIZER, _unique(name, taken), slot))
    for variable in left.values():
        name = f"{label}.{variable.name.partition(':')[0]}"
        found.append(Named(OPTIMIZER, _unique(name, taken), variable))
    return found
