"""Stores what Lightning, the Transformers Trainer and Keras log, as `twinrun.log` would."""

import numbers
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from torch import Tensor

from . import explicit, patches
from .guard import guarded
from .patches import Function

# What Lightning held at the last look. It keeps an old value until there is a new one.
_stale: dict[str, object] = {}


def _log(metrics: object, prefix: str = "") -> None:
    for name, value in list(metrics.items()) if isinstance(metrics, Mapping) else ():
        if isinstance(value, numbers.Real) or (isinstance(value, Tensor) and value.numel() == 1):
            explicit.log(f"{prefix}{name}", value, of_last_step=True)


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
    for package in ("lightning.pytorch", "pytorch_lightning"):
        module = f"{package}.trainer.connectors.logger_connector.logger_connector"
        _after(module, "_LoggerConnector", "on_epoch_end", lambda self, *_: _from_lightning(self))
    keras = "keras.src.callbacks.callback_list"
    _after(keras, "CallbackList", "on_epoch_end", lambda _, *given: _from_logs("", *given))
    _after(keras, "CallbackList", "on_test_end", lambda _, *given: _from_logs("eval_", *given))
    _after("transformers.trainer", "Trainer", "log", lambda _, *given: _from_logs("", *given))
