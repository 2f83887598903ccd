"""Keeps what other callbacks have counted, such as how long `EarlyStopping` has waited."""

from typing import Any

import keras
import numpy as np

_OF_KERAS = (
    keras.callbacks.EarlyStopping,
    keras.callbacks.ModelCheckpoint,
    keras.callbacks.ReduceLROnPlateau,
)
# Keras changes the sign of this setting once in each run.
_SETTINGS = ("min_delta",)
_ITEMS = (int, float, np.ndarray)


def _plain(value: object) -> Any:
    """Returns None for what is neither a number nor a list of numbers or arrays."""
    if isinstance(value, (bool, int, float, np.generic)):
        return value.item() if isinstance(value, np.generic) else value
    items = value if isinstance(value, list) else []
    return list(items) if items and all(isinstance(v, _ITEMS) for v in items) else None


def _counts(callback: object) -> bool:
    is_users = not type(callback).__module__.startswith(("keras.", "twinrun."))
    return is_users or isinstance(callback, _OF_KERAS)


class Counters:
    """A counter is a number that training changes, so a restart may still change a setting."""

    def __init__(self, callbacks: list[Any]) -> None:
        self._callbacks: dict[str, Any] = {}
        for callback in filter(_counts, callbacks):
            kind = type(callback).__name__
            number = sum(name.startswith(f"{kind} ") for name in self._callbacks)
            self._callbacks[f"{kind} {number}"] = callback
        self._at_start = self._read()

    def _read(self) -> dict[str, dict[str, Any]]:
        return {
            name: {
                key: found
                for key, value in vars(one).items()
                if key not in _SETTINGS and (found := _plain(value)) is not None
            }
            for name, one in self._callbacks.items()
        }

    def state(self) -> dict[str, dict[str, Any]]:
        return {
            name: {
                key: value
                for key, value in now.items()
                if isinstance(value, list) or value != self._at_start[name].get(key)
            }
            for name, now in self._read().items()
        }

    def restore(self, state: dict[str, dict[str, Any]]) -> None:
        for name in state.keys() & self._callbacks.keys():
            for key, value in state[name].items():
                if isinstance(value, list):
                    value = [v if isinstance(v, (int, float)) else np.asarray(v) for v in value]
                setattr(self._callbacks[name], key, value)
