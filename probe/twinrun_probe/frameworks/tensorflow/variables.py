"""Names variables as the script knows them, from the objects that its running functions hold."""

import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import FrameType, FunctionType
from typing import Any, NamedTuple

import tensorflow as tf

from twinrun_probe.frameworks.arrays import keras_names
from twinrun_probe.frameworks.arrays.keras_names import METRIC, Named
from twinrun_probe.frameworks.arrays.reader import Item
from twinrun_probe.interpreter.user_code import UserCode, package_of
from twinrun_probe.record.entries import BUFFER, PARAMETER

from .reader import replicas

_DEEPEST = 3
_MOST_ITEMS = 200
_LOOSE = "variables"


class Known(NamedTuple):
    order: int
    component: int
    name: str
    label: str
    # The whole variable, with all of its replicas.
    variable: "weakref.ref[Any]"


def _own(name: str, variable: Any) -> Named:
    return Named(PARAMETER if variable.trainable else BUFFER, name, variable)


def _of_module(module: Any, label: str) -> Iterator[Named]:
    def is_variable(thing: object) -> bool:
        return isinstance(keras_names.value_of(thing), tf.Variable)

    for path, variable in module._flatten(predicate=is_variable, with_path=True):
        yield _own(".".join(map(str, (label, *path))), variable)


class Variables:
    def __init__(self, user_code: UserCode) -> None:
        self._user_code = user_code
        # By the id of a variable, or of one of its replicas.
        self._known: dict[int, Known] = {}
        self._labels: dict[str, weakref.ref[Any]] = {}
        self._names: set[str] = set()
        self._count = 0

    def _is_users(self, kind: type) -> bool:
        file = getattr(sys.modules.get(kind.__module__), "__file__", None)
        return kind.__module__ == "__main__" or bool(file and self._user_code.file(file))

    def _walk(self, name: str, thing: Any, depth: int, found: dict[int, tuple[str, Any]]) -> None:
        kind, inner = type(thing), None
        holders = (*keras_names.layer_classes(), *keras_names.optimizer_classes())
        if issubclass(kind, (tf.Variable, tf.Module, tf.random.Generator, *holders)):
            found.setdefault(id(thing), (name, thing))
            if (optimizer := getattr(thing, "optimizer", None)) is not None:
                self._walk(name, optimizer, _DEEPEST, found)
        elif kind.__module__.startswith(("keras.src.metrics", "tf_keras.src.metrics")):
            found.setdefault(id(thing), (name, thing))
        elif depth >= _DEEPEST:
            pass
        elif issubclass(kind, (list, tuple)):
            inner = [(f"{name}[{i}]", item) for i, item in enumerate(thing[:_MOST_ITEMS])]
        elif issubclass(kind, dict) and len(thing) <= _MOST_ITEMS:
            inner = [(f"{name}.{key}", item) for key, item in thing.items() if type(key) is str]
        elif kind is not FunctionType and self._is_users(kind):
            inner = [(f"{name}.{key}", v) for key, v in getattr(thing, "__dict__", {}).items()]
        for path, item in inner or ():
            self._walk(path, item, depth + 1, found)

    def _holders(self, frame: FrameType | None) -> list[tuple[str, Any]]:
        """The model that Keras is training comes first."""
        found: dict[int, tuple[str, Any]] = {}
        while frame is not None:
            if self._user_code.runs_in(frame):
                for name, thing in [*frame.f_locals.items(), *frame.f_globals.items()]:
                    self._walk(name, thing, 0, found)
            elif package_of(frame) in ("keras", "tf_keras"):
                self._walk("self", frame.f_locals.get("self"), _DEEPEST, found)
            frame = frame.f_back
        return list(found.values())

    def _label(self, name: str, holder: Any) -> str:
        number, label = 1, name
        while (taken := self._labels.get(label)) is not None and taken() is not holder:
            label = f"{name}#{(number := number + 1)}"
        self._labels[label] = weakref.ref(holder)
        return label

    def _lookup(self, variable: Any) -> Known | None:
        return self._known.get(id(keras_names.value_of(variable)))

    def _learn(self, label: str, named: Iterable[Named]) -> None:
        for component, wanted, variable in named:
            if self._lookup(variable) is not None:
                continue
            whole, name, number = keras_names.value_of(variable), wanted, 1
            while name in self._names:
                name = f"{wanted}#{(number := number + 1)}"
            self._names.add(name)
            self._count += 1
            known = Known(self._count, component, name, label, weakref.ref(whole))
            for part in (whole, vars(whole).get("_variable", whole), *replicas(whole)):
                self._known[id(part)] = known
                weakref.finalize(part, self._known.pop, id(part), None)

    def _naming(self, name: str, holder: Any) -> tuple[str, Callable[[str], Iterable[Named]]]:
        kind = type(holder).__name__
        if isinstance(holder, keras_names.optimizer_classes()):
            weights = vars(holder).get("_trainable_variables", ())
            names = {id(v): known.name for v in weights if (known := self._lookup(v))}
            return kind, lambda label: keras_names.of_optimizer(holder, label, names)
        if ".metrics." in type(holder).__module__:
            return name, lambda label: (Named(METRIC, label, v) for v in holder.variables)
        if isinstance(holder, keras_names.layer_classes()):
            return kind, lambda label: keras_names.of_model(holder, label)
        if isinstance(holder, tf.Module):
            return name, lambda label: _of_module(holder, label)
        variable = holder.state if isinstance(holder, tf.random.Generator) else holder
        return _LOOSE, lambda _: [_own(name, variable)]

    def _discover(self, wanted: list[Any], first: object) -> None:
        holders = [("model", first)] * (first is not None) + self._holders(sys._getframe())
        ids = {id(part) for one in wanted for part in replicas(keras_names.value_of(one))}

        def rank(holder: Any) -> int:
            """A model comes before its parts, and weights before the slots named after them."""
            if isinstance(holder, keras_names.optimizer_classes()):
                return 3
            return 0 if hasattr(holder, "fit") else 2 if isinstance(holder, tf.Variable) else 1

        for name, holder in sorted(holders, key=lambda pair: rank(pair[1])):
            label, naming = self._naming(name, holder)
            new = [one.variable for one in naming(label) if self._lookup(one.variable) is None]
            if any(id(part) in ids for one in new for part in replicas(keras_names.value_of(one))):
                label = label if label == _LOOSE else self._label(label, holder)
                self._learn(label, naming(label))
        # A handle's name is numbered as the variables are made, unlike a graph's order of them.
        rest = [keras_names.value_of(one) for one in wanted if self._lookup(one) is None]
        rest.sort(key=lambda one: int(str(replicas(one)[0]._unique_id).rpartition("_")[2]))
        self._learn(_LOOSE, (_own(one.name.partition(":")[0], one) for one in rest))

    def find(self, variables: Iterable[Any], model: object = None) -> list[Known]:
        """Each whole variable once, in an order that every run agrees on."""
        given = list(variables)
        if unknown := [one for one in given if self._lookup(one) is None]:
            self._discover(unknown, model)
        found = {known.order: known for known in map(self._lookup, given) if known is not None}
        return [found[order] for order in sorted(found)]

    def of_model(self, model: Any) -> list[Known]:
        """Unlike its own list, this works for a model that is not built yet."""
        own = (one for one in keras_names.of_model(model, "") if one.component != METRIC)
        return self.find((one.variable for one in own), model)

    def of_graph(self, graph: Any) -> list[Known]:
        if not hasattr(graph, "_twinrun_variables"):
            graph._twinrun_variables = self.find(graph.variables)
        return graph._twinrun_variables  # type: ignore[no-any-return]

    def all(self) -> list[Known]:
        return sorted({known.order: known for known in list(self._known.values())}.values())

    def of_label(self, label: str) -> list[Item]:
        return items(known for known in self.all() if known.label == label)


def items(variables: Iterable[Known], flags: int = 0) -> list[Item]:
    alive = ((known, known.variable()) for known in variables if known.component != METRIC)
    return [Item(k.component, k.name, value, flags) for k, value in alive if value is not None]
