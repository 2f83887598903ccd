"""Carries out a plan's twinrun.v1.Pin messages. The worker pins the hash seed."""

import builtins
import collections
import contextlib
import hashlib
import itertools
import os
import sys
import threading
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .. import concurrency, lifetime, patches, places, unrepeatable
from ..unrepeatable import Request
from . import durations

Pin = dict[str, Any]

_SEED = 20_240_229
_CLOCK_START_NS = 1_700_000_000 * 10**9
_TICK_NS = 1_000_003


class _Thread(threading.local):
    """Each thread has its own, or their timing would show in the answers."""

    def __init__(self) -> None:
        self.clock_ns = _CLOCK_START_NS
        self.requests: collections.Counter[object] = collections.Counter()


_thread = _Thread()


def _is_at(pin: Pin, request: Request) -> bool:
    frame = request.frame
    return (places.user_file(frame.f_code.co_filename), frame.f_lineno) == (
        pin["file"],
        pin["line"],
    )


def _is_pooled() -> bool:
    in_thread = threading.current_thread() is not threading.main_thread()
    return in_thread or (lifetime.is_child() and not lifetime.in_loader_worker())


def _generator(pin: Pin) -> None:
    def seed(module: ModuleType) -> None:
        call = module.manual_seed if pin["generator"] == "torch" else module.seed
        call(_SEED)
        if pin["generator"] == "random":
            os.register_at_fork(after_in_child=lambda: call(_SEED))

    patches.when_imported(pin["generator"], seed)


def _entropy(pin: Pin) -> None:
    def answer(request: Request, real: Callable[[], Any]) -> Any:
        if not _is_at(pin, request):
            return real()
        # In a pool, timing decides who asks for which task, so each generator gets the same seed.
        # Elsewhere answers must differ, as a loop may go on asking until one does.
        size = request.args[0]
        is_seed = size >= 8 and request.name != "os.urandom"
        _thread.requests[pin["line"]] += not (is_seed and _is_pooled())
        return hashlib.shake_128(b"%d" % _thread.requests[pin["line"]]).digest(size)

    unrepeatable.listen("ENTROPY", answer)


def _clock(_pin: Pin) -> None:
    def answer(request: Request, real: Callable[[], Any]) -> Any:
        if request.name == "time.sleep":
            real()
            _thread.clock_ns += int(request.args[0] * 1e9)
            return None
        _thread.clock_ns += _TICK_NS
        return _thread.clock_ns if request.name.endswith("_ns") else _thread.clock_ns / 1e9

    unrepeatable.listen("CLOCK", answer)


def _process_id(pin: Pin) -> None:
    # Above any real id, so that a signal sent to it reaches no process.
    unrepeatable.listen(
        "PROCESS_ID", lambda request, real: 2**22 + 1 if _is_at(pin, request) else real()
    )


def _file_order(pin: Pin) -> None:
    def answer(request: Request, real: Callable[[], Any]) -> Any:
        if not _is_at(pin, request):
            return real()
        return sorted(real(), key=lambda entry: getattr(entry, "name", entry))

    unrepeatable.listen("FILE_ORDER", answer)


def _addresses(_pin: Pin) -> None:
    numbers: dict[int, int] = {}
    kept: list[object] = []
    counter = itertools.count(1)

    def number(thing: object) -> int:
        if id(thing) not in numbers:
            numbers[id(thing)] = next(counter) * 7919
            try:
                weakref.finalize(thing, numbers.pop, id(thing), None)
            except TypeError:  # Kept, so that nothing else gets its address.
                kept.append(thing)
        return numbers[id(thing)]

    def building(_caller: object, original: Any, body: Any, /, *args: Any, **kwargs: Any) -> Any:
        made = original(body, *args, **kwargs)
        if places.user_file(body.__code__.co_filename) and made.__hash__ is object.__hash__:
            with contextlib.suppress(TypeError, AttributeError):
                made.__hash__ = number
        return made

    def pin_torch(torch: ModuleType) -> None:
        torch.Tensor.__hash__ = torch.nn.Module.__hash__ = number

    patches.stand_in(builtins, "__build_class__", building)
    patches.when_imported("torch", pin_torch)
    vars(sys.modules["__main__"])["id"] = number


def _zero_fill(pin: Pin) -> None:
    def answer(request: Request, real: Callable[[], Any]) -> Any:
        array = real()
        if _is_at(pin, request):
            array.fill(0)
        return array

    def pin_torch(_torch: ModuleType) -> None:
        from . import torch_pins

        torch_pins.zero_fill(pin["file"], pin["line"])

    unrepeatable.listen("UNINITIALISED_MEMORY", answer)
    patches.when_imported("torch", pin_torch)


def _orderly(kind: str, pin: Pin) -> None:
    concurrency.install()
    concurrency.pinned.add((kind, pin["file"], pin["line"]))


def _in_torch(name: str) -> None:
    def pin_torch(_torch: ModuleType) -> None:
        from . import torch_pins

        getattr(torch_pins, name)()

    patches.when_imported("torch", pin_torch)


_PINS: dict[str, Callable[[Pin], None]] = {
    "GENERATOR": _generator,
    "ENTROPY": _entropy,
    "CLOCK": _clock,
    "PROCESS_ID": _process_id,
    "HASH_SEED": lambda _: None,
    "ADDRESSES": _addresses,
    "FILE_ORDER": _file_order,
    "COMPLETION_ORDER": lambda pin: _orderly("COMPLETION_ORDER", pin),
    "ONE_AT_A_TIME": lambda pin: _orderly("CONCURRENCY", pin),
    "ZERO_FILL": _zero_fill,
    "DETERMINISTIC_ALGORITHMS": lambda _: _in_torch("deterministic_algorithms"),
    "DURATIONS": lambda _: durations.pin(),
    "ONE_THREAD": lambda _: _in_torch("one_thread"),
}


def apply(pins: list[Pin]) -> None:
    for pin in pins:
        _PINS[pin["kind"].removeprefix("KIND_")](pin)
