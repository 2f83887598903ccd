"""The probe's catalogue of causes. audit/causes/catalogue.cc words them and picks their pins.

A new cause is one subclass of `Cause`, and its name in `CAUSES`. The worker pins the hash seed, and
each framework applies the pins that change its operators.
"""

import builtins
import contextlib
import itertools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from types import FrameType, ModuleType
from typing import Any

from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.patches import Function
from twinrun_probe.session import Session

from .cause import Cause, Pin, Request
from .clock import Clock, Durations
from .concurrency import CompletionOrder, Concurrency, ParallelData, SharedBuffer
from .entropy import Entropy

PINNED_SEED = 20_240_229


class ProcessId(Cause):
    kind = pin_kind = "PROCESS_ID"

    def watch(self) -> None:
        self.intercept(os, "getpid", "getppid")
        self.intercept(threading, "get_native_id", "get_ident")

    def pinned(self, request: Request, real: Callable[[], Any]) -> int:
        # This is above any real id, so a signal that is sent to it reaches no process.
        return 2**22 + 1


class _Listing(contextlib.AbstractContextManager["_Listing"]):
    """What `os.scandir` gives, over entries that have been read already."""

    def __init__(self, entries: list[Any]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self._entries)

    def close(self, *_: object) -> None:
        pass

    __exit__ = close


class FileOrder(Cause):
    kind = pin_kind = "FILE_ORDER"
    through_libraries = True

    def watch(self) -> None:
        def scan(caller: FrameType | None, original: Function, /, *args: Any, **kwargs: Any) -> Any:
            read = self.answer("os.scandir", caller, args, lambda: list(original(*args, **kwargs)))
            return _Listing(read)

        self.intercept(os, "listdir")
        patches.stand_in(os, "scandir", scan)

    def pinned(self, request: Request, real: Callable[[], Any]) -> Any:
        return sorted(real(), key=lambda entry: getattr(entry, "name", entry))

    def shown(self, result: Any) -> object:
        return [getattr(entry, "name", entry) for entry in result]


class UninitialisedMemory(Cause):
    kind, pin_kind = "UNINITIALISED_MEMORY", "ZERO_FILL"

    def watch(self) -> None:
        self.session.imports.when_imported(
            "numpy", lambda numpy: self.intercept(numpy, "empty", "empty_like")
        )

    def pinned(self, request: Request, real: Callable[[], Any]) -> Any:
        array = real()
        array.fill(0)
        return array


class Autotuning(Cause):
    """torch's folder has it asked whenever something would switch `cudnn.benchmark` on."""

    kind, pin_kind = "AUTOTUNING", "NO_AUTOTUNING"
    through_libraries = is_hazard = True
    _is_pinned = False

    def pin(self, pin: Pin) -> None:
        self._is_pinned = True
        self.listen(lambda _request, real: real())

    def allows(self, frame: FrameType) -> bool:
        self.answer("cudnn.benchmark", frame.f_back, (), lambda: True)
        return not self._is_pinned


class UnseededGenerator(Cause):
    pin_kind = "GENERATOR"

    def pin(self, pin: Pin) -> None:
        def seed(module: ModuleType) -> None:
            call = module.seed
            call(PINNED_SEED)
            if pin["generator"] == "random":
                os.register_at_fork(after_in_child=lambda: call(PINNED_SEED))

        if pin["generator"] in ("random", "numpy.random"):
            self.session.imports.when_imported(pin["generator"], seed)


class AddressOrder(Cause):
    """Its pin hashes objects by the order in which they are first hashed."""

    pin_kind = "ADDRESSES"

    def pin(self, pin: Pin) -> None:
        numbers: dict[int, int] = {}
        kept: list[object] = []
        counter = itertools.count(1)

        def number(thing: object) -> int:
            if id(thing) not in numbers:
                numbers[id(thing)] = next(counter) * 7919
                try:
                    weakref.finalize(thing, numbers.pop, id(thing), None)
                except TypeError:  # It is kept, so that nothing else gets its address.
                    kept.append(thing)
            return numbers[id(thing)]

        def build(_caller: object, original: Any, body: Any, /, *args: Any, **kwargs: Any) -> Any:
            made = original(body, *args, **kwargs)
            is_users = self.session.user_code.file(body.__code__.co_filename)
            if is_users and made.__hash__ is object.__hash__:
                with contextlib.suppress(TypeError, AttributeError):
                    made.__hash__ = number
            return made

        patches.stand_in(builtins, "__build_class__", build)
        self.hash = vars(sys.modules["__main__"])["id"] = number


CAUSES: tuple[type[Cause], ...] = (
    *(Entropy, Clock, ProcessId, FileOrder, UninitialisedMemory, Concurrency, CompletionOrder),
    *(UnseededGenerator, AddressOrder, Durations, ParallelData, SharedBuffer, Autotuning),
)


def apply_pins(session: Session) -> None:
    for pin in session.plan["pins"]:
        for cause in CAUSES:
            if pin["kind"] == f"KIND_{cause.pin_kind}":
                session.part(cause).pin(pin)
