"""Knows every module, optimizer and scheduler in the process, and keeps none of them alive."""

import collections
import itertools
import os
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

from torch import nn

from . import torch_private


class _Thread(threading.local):
    def __init__(self) -> None:
        # A thread's id may be used again, and survives a fork. This does neither.
        self.token = object()
        self.made: collections.Counter[str] = collections.Counter()


_thread = _Thread()
_ticks = itertools.count()


def this_thread() -> object:
    return _thread.token


def tick() -> int:
    """A number greater than any given before."""
    return next(_ticks)


class Birth:
    """What is known of one live object."""

    __slots__ = ("holds_weights", "ordinal", "ref", "root", "shared", "thread", "tick")

    def __init__(self, thing: object, table: dict[int, "Birth"]) -> None:
        key = id(thing)
        self.ref: weakref.ref[Any] = weakref.ref(thing, lambda _: table.pop(key, None))
        self.thread = _thread.token
        self.tick = tick()
        # Among the objects of its class that its thread has made. Garbage collection, whose
        # timing can differ between twins, has no effect on it.
        _thread.made[type(thing).__name__] += 1
        self.ordinal = _thread.made[type(thing).__name__]
        # For a module: the model that a stream has recorded it as a part of.
        self.root: weakref.ref[nn.Module] | None = None
        # For a module: whether a thread other than its maker has called it.
        self.shared = False
        # For a module: whether it has been found to be a model, and no mere function.
        self.holds_weights = False


modules: dict[int, Birth] = {}
optimizers: dict[int, Birth] = {}
schedulers: dict[int, Birth] = {}

# Modules made since the last search for roots, and what that search found.
_unsearched: dict[int, Birth] = {}
_roots: list[Birth] = []
_dying: dict[int, list[Callable[[nn.Module], object]]] = {}


def register(thing: object, table: dict[int, Birth]) -> None:
    if id(thing) not in table:
        table[id(thing)] = Birth(thing, table)


def register_module(module: nn.Module) -> None:
    register(module, modules)
    _unsearched[id(module)] = modules[id(module)]


def when_dying(module: nn.Module, callback: Callable[[nn.Module], object]) -> None:
    """Calls back while the module is still whole. That can be at any moment, in any thread."""
    # The script's own classes are left alone where possible, since they may be pickled by value.
    kind = next((base for base in type(module).__mro__ if "__del__" in vars(base)), nn.Module)
    if not getattr(kind.__dict__.get("__del__"), "tells_census", False):
        inherited = getattr(kind, "__del__", None)

        # Bound now, since this may run as the interpreter takes modules' globals apart.
        def finalise(
            self: nn.Module, waiting: Any = _dying, is_late: Any = sys.is_finalizing
        ) -> None:
            # Once the interpreter is shutting down, torch aborts on a view of a tensor.
            for waiter in () if is_late() else waiting.pop(id(self), ()):
                waiter(self)
            if inherited is not None:
                inherited(self)

        finalise.tells_census = True  # type: ignore[attr-defined]
        kind.__del__ = torch_private.hidden_from_compiler(finalise)  # type: ignore[attr-defined]
    _dying.setdefault(id(module), []).append(callback)


def alive(table: dict[int, Birth]) -> list[Any]:
    """In the order that they were made."""
    things = (birth.ref() for birth in list(table.values()))
    return [thing for thing in things if thing is not None]


def roots(*, afresh: bool) -> list[nn.Module]:
    """The modules that hold tensors and are part of no other, in the order that they were made.

    Unless `afresh`, it searches again only if a module that holds tensors has been made since.
    """
    global _roots, _unsearched
    if _unsearched:
        new, _unsearched = _unsearched, {}
        afresh = afresh or any(torch_private.holders(module, "") for module in alive(new))
    if afresh:
        everything = alive(modules)
        parts = {id(child) for module in everything for child in torch_private.children(module)}
        tops = (torch_private.unwrap(m) for m in everything if id(m) not in parts)
        found = {id(m): modules.get(id(m)) for m in tops if torch_private.holders(m, "")}
        _roots = sorted(filter(None, found.values()), key=lambda birth: birth.tick)
    return [module for birth in _roots if (module := birth.ref()) is not None]


def parts_of(module: nn.Module) -> dict[int, nn.Module]:
    """The module and all below it, by id."""
    found: dict[int, nn.Module] = {}
    stack = [module]
    while stack:
        module = stack.pop()
        if id(module) not in found:
            found[id(module)] = module
            stack += torch_private.children(module)
    return found


def root_of(module: nn.Module) -> nn.Module:
    """The largest model that the module is a part of."""
    module = torch_private.unwrap(module)
    trees = ((root, parts_of(root)) for root in roots(afresh=True))
    sizes = [(root, len(parts)) for root, parts in trees if id(module) in parts]
    return max(sizes, key=lambda pair: pair[1])[0] if sizes else module


os.register_at_fork(after_in_child=_dying.clear)
os.register_at_fork(after_in_child=_thread.__init__)  # type: ignore[misc]
