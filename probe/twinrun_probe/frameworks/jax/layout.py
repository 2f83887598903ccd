"""Tells the state from the batch among a call's arguments and results, and names each leaf.

State is an argument that comes back in the same form. The names are the function's own for its
parameters, followed by the path in the tree, as in `state.params.Dense_0.kernel`.
"""

import itertools
import re
import sys
import traceback
import weakref
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any, NamedTuple

import jax

from twinrun_probe.frameworks.arrays import keras_names
from twinrun_probe.frameworks.arrays.reader import Item
from twinrun_probe.interpreter.user_code import package_of
from twinrun_probe.record.entries import BUFFER, INPUT, LOSS, OPTIMIZER, PARAMETER, Entry

from .reader import data_of, is_key

_OF_OPTIMIZER = re.compile(r"(?:^|[._])opt(?:[._]|$)|optim|moment|velocity", re.IGNORECASE)
_OF_BUFFER = re.compile(r"batch_stats|rngs\.|(?:^|\.)(?:mean|var)$")
_DEEPEST = 2


class Slot(NamedTuple):
    """INPUT and LOSS stand for an argument and a result that are no state."""

    component: int
    name: str

    @property
    def is_state(self) -> bool:
        return self.component in (PARAMETER, BUFFER, OPTIMIZER)


class Layout(NamedTuple):
    # One for each leaf.
    arguments: list[Slot]
    results: list[Slot]
    # For each result that is state, the index of the argument that it replaces.
    sources: dict[int, int]
    # What the model is called.
    label: str
    keras_model: "weakref.ref[Any] | None" = None


class _Tree(NamedTuple):
    """A part of the arguments or the results, whose first leaf has the index `start`."""

    start: int
    structure: Any
    forms: list[object]


def form(leaf: Any) -> object:
    return tuple(getattr(leaf, "shape", ()))


def nnx_nodes(args: Sequence[Any]) -> list[int]:
    """The places of the arguments that an NNX function changes in place."""
    nnx = sys.modules.get("flax.nnx")
    kinds = (getattr(nnx, name, None) for name in ("Pytree", "Object", "Module"))
    kind = next(filter(None, kinds), ())
    return [index for index, argument in enumerate(args) if isinstance(argument, kind)]


def with_states(args: Sequence[Any]) -> list[Any]:
    """The arguments, with the state of each of NNX's in its place."""
    nodes = nnx_nodes(args)
    return [
        sys.modules["flax.nnx"].state(one) if at in nodes else one for at, one in enumerate(args)
    ]


def put_back(args: Sequence[Any], changed: list[Any]) -> list[Any]:
    """Undoes `with_states`: each of NNX's arguments gets its changed state, and its place back."""
    for index in nnx_nodes(args):
        sys.modules["flax.nnx"].update(args[index], changed[index])
        changed[index] = args[index]
    return changed


def with_changed(args: Sequence[Any], result: Any) -> Any:
    """The result, behind the state of each argument that the call has changed in place."""
    changed = with_states([args[index] for index in nnx_nodes(args)])
    return (*changed, result) if changed else result


def _path_text(path: Sequence[Any]) -> str:
    text = ""
    for step in path:
        key = getattr(step, "name", getattr(step, "key", getattr(step, "idx", "")))
        text += f"[{key}]" if isinstance(key, int) else f".{key}"
    return text.removesuffix(".value")


def leaf_names(name: str, tree: Any) -> list[str]:
    return [name + _path_text(path) for path, _ in jax.tree_util.tree_leaves_with_path(tree)]


def _children(tree: Any, start: int) -> Iterator[tuple[Any, int]]:
    """Only plain tuples and lists are taken apart. Any other tree is state as a whole, or not."""
    for child in tree if type(tree) in (tuple, list) else ():
        yield child, start
        start += len(jax.tree.leaves(child))


def _describe(tree: Any, start: int) -> _Tree:
    leaves, structure = jax.tree.flatten(tree)
    return _Tree(start, structure, list(map(form, leaves)))


def _parts(tree: Any, start: int, depth: int = 0) -> Iterator[_Tree]:
    yield _describe(tree, start)
    for child in _children(tree, start) if depth < _DEEPEST else ():
        yield from _parts(*child, depth + 1)


def _match(arguments: Sequence[Any], result: Any) -> dict[int, int]:
    candidates, sources = list(_parts(result, 0)), dict[int, int]()
    leaves, is_past_state = jax.tree.leaves(result), False

    def look(tree: Any, start: int, depth: int) -> None:
        nonlocal is_past_state
        own = _describe(tree, start)
        # A lone array after the batch is more likely a target, which looks like the predictions.
        is_lone = jax.tree_util.treedef_is_leaf(own.structure)
        if not own.forms or (is_lone and is_past_state and not is_key(tree)):
            return
        for one in candidates:
            places = range(one.start, one.start + len(one.forms))
            is_alike = one[1:] == own[1:] and sources.keys().isdisjoint(places)
            if is_alike and not (is_lone and is_key(tree) != is_key(leaves[one.start])):
                return sources.update(zip(places, itertools.count(start)))
        if depth < _DEEPEST and type(tree) in (tuple, list):
            for child in _children(tree, start):
                look(*child, depth + 1)
        else:
            is_past_state |= any(own.forms)

    for argument in _children(tuple(arguments), 0):
        look(*argument, 1)
    return sources


def state_slot(name: str, leaf: Any) -> Slot:
    is_float = "float" in getattr(getattr(leaf, "dtype", None), "name", "")
    if _OF_OPTIMIZER.search(name):
        return Slot(OPTIMIZER, name)
    return Slot(PARAMETER if is_float and not _OF_BUFFER.search(name) else BUFFER, name)


def _keras_model(caller: FrameType) -> Any:
    """A callback may have put a function of its own between `fit` and the step."""
    frames = traceback.walk_stack(caller) if package_of(caller) == "keras" else ()
    owners = (frame.f_locals.get("self") for frame, _ in frames if package_of(frame) == "keras")
    return next((one for one in owners if isinstance(one, keras_names.layer_classes())), None)


def _keras_slots(model: Any, state: Any) -> list[Slot] | None:
    """Keras hands its variables to a step as lists with no names."""
    label, optimizer = type(model).__name__, getattr(model, "optimizer", None)
    named = keras_names.of_model(model, label)
    lists = [model.trainable_variables, model.non_trainable_variables]
    if len(state) == 4 and optimizer is not None:
        names = {id(one.variable): one.name for one in named}
        named += keras_names.of_optimizer(optimizer, type(optimizer).__name__, names)
        lists.append(optimizer.variables)
    lists += [model.metrics_variables] * (len(state) > 2)
    known = {id(one.variable): Slot(one.component, one.name) for one in named}
    slots = [known.get(id(one), Slot(BUFFER, one.path)) for part in lists for one in part]
    return slots if len(slots) == len(jax.tree.leaves(state)) else None


def find(names: list[str], arguments: Sequence[Any], result: Any, caller: FrameType) -> Layout:
    """`names` has one for each argument."""
    model = _keras_model(caller) if arguments and type(arguments[0]) is tuple else None
    first = None if model is None else _keras_slots(model, arguments[0])
    paths = [path for pair in zip(names, arguments, strict=True) for path in leaf_names(*pair)]
    given, made = [Slot(INPUT, path) for path in paths], leaf_names("result", result)
    results, leaves = [Slot(LOSS, path) for path in made], jax.tree.leaves(result)
    sources = _match(arguments[:1] if first else arguments, result)
    for index, source in sources.items():
        is_named = first is not None and source < len(first)
        slot = first[source] if first and is_named else state_slot(paths[source], leaves[index])
        given[source] = results[index] = slot
    weights = (slot.name for slot in given if slot.component == PARAMETER)
    label = re.split(r"[.\[]", next(weights, "state"))[0]
    return Layout(given, results, sources, label, weakref.ref(model) if first else None)


def as_outside(
    slots: list[Slot], carry: list[list[Entry]], outer: list[tuple[Slot, Any]]
) -> list[Slot]:
    """Gives a loop's carry the names of the enclosing call's state, if it holds that."""
    forms = [tuple(entries[0].shape) if entries else None for entries in carry]
    wanted = [form(data_of(leaf)) for _, leaf in outer]
    starts = (at for at in range(len(forms)) if forms[at : at + len(wanted)] == wanted)
    if not wanted or (at := next(starts, None)) is None:
        return slots
    return [*slots[:at], *(slot for slot, _ in outer), *slots[at + len(wanted) :]]


def final_state(layout: Layout, last: list[Item]) -> list[Item]:
    """`last` is what the last step returned. Without it, the script's own variable is read."""
    found = {item.name: item for item in last}
    if (model := layout.keras_model and layout.keras_model()) is not None:
        now = [(one.name, one.variable._value) for one in keras_names.of_model(model, layout.label)]
    else:
        tree = None if last else vars(sys.modules["__main__"]).get(layout.label)
        now = list(zip(leaf_names(layout.label, tree), jax.tree.leaves(tree), strict=True))
    slots = {slot.name: slot for slot in layout.arguments if slot.is_state}
    for name, leaf in now:
        if name in slots and isinstance(leaf, jax.Array):
            found[name] = Item(*slots[name], leaf)
    return list(found.values())
