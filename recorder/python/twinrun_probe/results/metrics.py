"""Stores the metrics that the script logs, and those of Lightning, the Trainer and Keras.

Only the frameworks' are compared, since `twinrun.log` promises to take a speed.
"""

import numbers
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from torch import Tensor

from .. import explicit, native, patches, threads, values
from ..guard import guarded
from ..patches import Function
from ..stream import rank
from . import provenance

# What Lightning held at the last look. It keeps an old value until there is a new one.
_stale: dict[str, object] = {}


def _number(name: str, value: object) -> float | None:
    try:
        return float(value.detach() if isinstance(value, Tensor) else value)  # type: ignore[arg-type]
    except (TypeError, ValueError, RuntimeError):
        values.report_skipped(f"the metric {name}", "it is not one number")
        return None


@guarded
def _store(name: str, number: float, flags: int) -> None:
    entry = values.number(native.LOSS, native.CLUE | native.AUXILIARY | flags, name, number)
    threads.current_loop().add_metric(entry)


def _log_own(name: str, value: object) -> None:
    if (number := _number(name, value)) is not None:
        _store(name, number, 0)


def _log(metrics: object, prefix: str = "") -> None:
    found = {}
    for key, value in list(metrics.items()) if isinstance(metrics, Mapping) else ():
        is_one = isinstance(value, numbers.Real) or (
            isinstance(value, Tensor) and value.numel() == 1
        )
        if is_one and (number := _number(name := f"{prefix}{key}", value)) is not None:
            _store(name, number, native.CARRIED)
            found[name] = number
    if found and not rank():
        provenance.note("metrics", step=provenance.steps_so_far(), values=found)


@guarded
def _from_lightning(connector: Any) -> None:
    if not getattr(getattr(connector, "trainer", None), "sanity_checking", False):
        held = dict(getattr(connector, "_callback_metrics", {}))
        _log({name: value for name, value in held.items() if _stale.get(name) is not value})
        _stale.update(held)


@guarded
def _from_logs(prefix: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    _log(next((arg for arg in args if isinstance(arg, Mapping)), kwargs.get("logs")), prefix)


def _after(module: str, owner: str, method: str, read: Callable[..., object]) -> None:
    def make(original: Function) -> Function:
        def log(self: object, *args: Any, **kwargs: Any) -> Any:
            result = original(self, *args, **kwargs)
            read(self, args, kwargs)
            return result

        return log

    def watch(loaded: ModuleType) -> None:
        if hasattr(getattr(loaded, owner, None), method):
            patches.wrap(getattr(loaded, owner), method, make)

    patches.when_imported(module, watch)


def install() -> None:
    explicit.log_metric = _log_own
    for package in ("lightning.pytorch", "pytorch_lightning"):
        module = f"{package}.trainer.connectors.logger_connector.logger_connector"
        _after(module, "_LoggerConnector", "on_epoch_end", lambda self, *_: _from_lightning(self))
    keras = "keras.src.callbacks.callback_list"
    _after(keras, "CallbackList", "on_epoch_end", lambda _, *given: _from_logs("", *given))
    _after(keras, "CallbackList", "on_test_end", lambda _, *given: _from_logs("eval_", *given))
    _after("transformers.trainer", "Trainer", "log", lambda _, *given: _from_logs("", *given))
