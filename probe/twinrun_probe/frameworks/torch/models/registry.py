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

from twinrun_probe.frameworks.torch import private


class _Thread(threading.local):
    def __init__(self) -> None:
        # A thread's id may be used again, and survives a fork. This does neither.
        self.token = object()
        self.made: collections.Counter[str] = collections.Counter()


class Registration:
    """What is known of one live object."""

    __slots__ = ("holds_weights", "ordinal", "ref", "root", "shared", "thread", "tick")

    def __init__(self, ref: "weakref.ref[Any]", thread: object, tick: int, ordinal: int) -> None:
        self.ref, self.thread, self.tick = ref, thread, tick
        # Its number among the objects of its class that its thread has made. Garbage collection,
        # whose timing can differ between twins, has no effect on it.
        self.ordinal = ordinal
        # For a module: the model that a stream has recorded it as a part of.
        self.root: weakref.ref[nn.Module] | None = None
        # For a module: whether a thread other than its maker has called it.
        self.shared = False
        # For a module: whether it has been found to be a model, and no mere function.
        self.holds_weights = False


# By the object's id.
Table = dict[int, Registration]


class Registry:
    def __init__(self) -> None:
        self.modules: Table = {}
        self.optimizers: Table = {}
        self.schedulers: Table = {}
        # It gives a number that is greater than any before.
        self.tick: Callable[[], int] = itertools.count().__next__
        # Called with each object as it is made.
        self.listeners: list[Callable[[object], object]] = []
        self._thread = _Thread()
        # Modules made since the last search for roots, and what that search found.
        self._unsearched: Table = {}
        self._roots: list[Registration] = []
        self._dying: dict[int, list[Callable[[nn.Module], object]]] = {}

    def install(self) -> None:
        os.register_at_fork(after_in_child=self._after_fork)

    def _after_fork(self) -> None:
        self._dying.clear()
        self._thread = _Thread()

    def this_thread(self) -> object:
        return self._thread.token

    def register(self, thing: object, table: Table) -> None:
        key, thread, kind = id(thing), self._thread, type(thing).__name__
        if key not in table:
            thread.made[kind] += 1
            ref = weakref.ref(thing, lambda _: table.pop(key, None))
            table[key] = Registration(ref, thread.token, self.tick(), thread.made[kind])
            for listener in self.listeners:
                listener(thing)
        if table is self.modules:
            self._unsearched[key] = table[key]

    def when_dying(self, module: nn.Module, callback: Callable[[nn.Module], object]) -> None:
        """Calls back while the module is still whole. That can be at any moment, in any thread."""
        # The script's own classes are left alone if possible, since they may be pickled by value.
        kind = next((base for base in type(module).__mro__ if "__del__" in vars(base)), nn.Module)
        if getattr(vars(kind).get("__del__"), "calls_back", None) != id(self._dying):
            # These are bound now, since the method may run as the interpreter takes modules apart.
            waiting, is_late = self._dying, sys.is_finalizing
            inherited = getattr(kind, "__del__", None)

            def finalise(dying: nn.Module) -> None:
                # Once the interpreter is shutting down, torch aborts on a view of a tensor.
                for waiter in () if is_late() else waiting.pop(id(dying), ()):
                    waiter(dying)
                if inherited is not None:
                    inherited(dying)

            finalise.calls_back = id(waiting)  # type: ignore[attr-defined]
            kind.__del__ = private.hidden_from_compiler(finalise)  # type: ignore[attr-defined]
        self._dying.setdefault(id(module), []).append(callback)

    @staticmethod
    def alive(table: Table) -> list[Any]:
        """In the order that they were made."""
        things = (known.ref() for known in list(table.values()))
        return [thing for thing in things if thing is not None]

    def roots(self, *, afresh: bool) -> list[nn.Module]:
        """The modules that hold tensors and are part of no other, in the order that they were made.

        Unless `afresh`, it searches again only if a module that holds tensors has been made since.
        """
        if self._unsearched:
            new, self._unsearched = self._unsearched, {}
            afresh = afresh or any(private.holders(module, "") for module in self.alive(new))
        if afresh:
            everything = self.alive(self.modules)
            parts = {id(child) for module in everything for child in private.children(module)}
            tops = (private.unwrap(m) for m in everything if id(m) not in parts)
            found = {id(m): self.modules.get(id(m)) for m in tops if private.holders(m, "")}
            self._roots = sorted(filter(None, found.values()), key=lambda known: known.tick)
        return [module for known in self._roots if (module := known.ref()) is not None]

    def root_of(self, module: nn.Module) -> nn.Module:
        """The largest model that the module is a part of."""
        module = private.unwrap(module)
        trees = ((root, private.parts_of(root)) for root in self.roots(afresh=True))
        sizes = [(root, len(parts)) for root, parts in trees if id(module) in parts]
        return max(sizes, key=lambda pair: pair[1])[0] if sizes else module
