"""Changes torch as an experiment's plan asks: torch's part of each cause, and the factors."""

import functools
import sys
from typing import Any

import torch
from torch.utils.data import DataLoader

from twinrun_probe.causes import catalogue, clock
from twinrun_probe.causes.cause import Pin
from twinrun_probe.causes.concurrency import CompletionOrder
from twinrun_probe.causes.entropy import Entropy
from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.patches import Function
from twinrun_probe.link import Link
from twinrun_probe.session import Session

from . import private
from .models.registry import Registry
from .operator_facts import facts
from .refusals import Refusals


def _watch_calls(session: Session) -> None:
    entropy, order = session.part(Entropy), session.part(CompletionOrder)

    def seed(generator: Any) -> int:
        number = int.from_bytes(entropy.new_seed(sys._getframe().f_back, 8), "little")
        generator.manual_seed(number)
        return number

    def ordering(original: Function) -> Function:
        def initialise(loader: Any, /, *args: Any, **kwargs: Any) -> None:
            if not kwargs.get("in_order", True):
                kwargs["in_order"] = order.is_pinned("DataLoader", sys._getframe(), any_depth=True)
            original(loader, *args, **kwargs)

        return initialise

    if entropy.listeners:
        patches.set_on_builtin(torch.Generator, "seed", seed)
    if order.listeners:
        patches.wrap(DataLoader, "__init__", ordering)


def _enter_for_good(session: Session, mode: private.OperatorMode) -> None:
    """The mode holds for the main thread and the processes that it forks."""
    mode.enter()
    # A mode must not outlive the interpreter. The last to be entered is left first.
    session.end_listeners.insert(0, lambda _failed: mode.leave())


class _ZeroFill(private.OperatorMode):
    def __init__(self, session: Session, pin: Pin) -> None:
        super().__init__()
        self._user_code, self._line = session.user_code, {"file": pin["file"], "line": pin["line"]}

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        result = operator(*args, **kwargs)
        if facts(operator).allocates and self._user_code.current_line() == self._line:
            result.zero_()
        return result


class _Wait(private.OperatorMode):
    def __init__(self, session: Session, pin: Pin) -> None:
        super().__init__()
        self._user_code, self._line = session.user_code, {"file": pin["file"], "line": pin["line"]}

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        result = operator(*args, **kwargs)
        if facts(operator).is_collective and self._user_code.current_line() == self._line:
            private.wait_for_collective(result)
        return result


def _watch_autotuning(session: Session) -> None:
    cause = session.part(catalogue.Autotuning)

    def setting(original: Function) -> Function:
        def switch(is_on: bool) -> None:
            original(is_on and cause.allows(sys._getframe()))

        return switch

    if cause.listeners:
        private.wrap_benchmark_setter(setting)


def _pin(session: Session, pin: Pin) -> None:
    def be_deterministic(*_args: object, **_kwargs: object) -> None:
        private.use_deterministic_algorithms(session.imports, warn_only=True)
        torch.backends.cudnn.deterministic = True

    match pin["kind"].removeprefix("KIND_"):
        case "GENERATOR" if pin["generator"] == "torch":
            torch.manual_seed(catalogue.PINNED_SEED)
        case "ADDRESSES":
            for kind in (torch.Tensor, torch.nn.Module):
                kind.__hash__ = session.part(catalogue.AddressOrder).hash  # type: ignore[method-assign]
        case "ZERO_FILL":
            _enter_for_good(session, _ZeroFill(session, pin))
        case "WAIT":
            _enter_for_good(session, _Wait(session, pin))
        case "DURATIONS":
            patches.wrap(torch.cuda.Event, "elapsed_time", clock.always(clock.LONG_TICK))
        case "ONE_THREAD":
            torch.set_num_threads(1)
            patches.wrap(torch, "set_num_threads", lambda original: lambda _count: original(1))
        case "DETERMINISTIC_ALGORITHMS":
            be_deterministic()
            # Filling would take uninitialised memory away too, which is another suspect.
            torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
            patches.wrap(torch, "use_deterministic_algorithms", lambda _: be_deterministic)


def _changing_workers(link: Link, original: Function) -> Function:
    def iterate(loader: Any) -> Any:
        if "_twinrun_workers" not in vars(loader):
            before = loader._twinrun_workers = loader.num_workers
            loader.num_workers = before - 1 if before > 1 else 2
            loader.prefetch_factor = loader.prefetch_factor or 2
        iterator = original(loader)
        if (started := private.started_workers(iterator)) != loader._twinrun_workers:
            link.observe("VARIED", detail=f"{started} instead of {loader._twinrun_workers}")
        return iterator

    return iterate


def run(session: Session, registry: Registry) -> None:
    plan, link, backends = session.plan, session.link, torch.backends
    _watch_calls(session)
    _watch_autotuning(session)
    for pin in plan["pins"]:
        _pin(session, pin)
    refusals = Refusals(session, registry)
    is_pinned = any(pin["kind"] == "KIND_DETERMINISTIC_ALGORITHMS" for pin in plan["pins"])
    if plan["lenient"] or is_pinned:
        refusals.allow()
    if plan["lenient"] or plan["list_refused"] or is_pinned:
        _enter_for_good(session, refusals)
    match plan["vary"].removeprefix("FACTOR_"):
        case "LOADER_WORKERS":
            patches.wrap(DataLoader, "__iter__", functools.partial(_changing_workers, link))
        case "TF32":
            backends.cuda.matmul.allow_tf32 = not backends.cuda.matmul.allow_tf32
        case "CUDNN_TF32":
            backends.cudnn.allow_tf32 = not backends.cudnn.allow_tf32
        case "CUDNN_BENCHMARK":
            backends.cudnn.benchmark = True
