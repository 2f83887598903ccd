"""Gathers a run's hyperparameters: argparse's, Lightning's and the Transformers Trainer's."""

import enum
import pathlib
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from . import faults, patches, run
from .patches import Function

_MAX_COUNT = 500
_MAX_TEXT = 200

_found: dict[str, str] = {}


def _text(value: object) -> str:
    """Any other object is given by its class, since its text may hold an address or data."""
    if isinstance(value, enum.Enum):
        return _text(value.value)
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_text, value[:_MAX_TEXT]))}]"
    if isinstance(value, (int, float, str, type(None), pathlib.PurePath)):
        return str(value).replace(run.CONFIG["folder"], ".")
    return f"({type(value).__name__})"


@faults.contained
def _add(prefix: str, values: Mapping[Any, object], depth: int = 0) -> None:
    for key, value in list(values.items()):
        name = f"{prefix}.{key}"
        if isinstance(value, Mapping) and depth < 4:
            _add(name, value, depth + 1)
        elif not str(key).startswith("_") and (name in _found or len(_found) < _MAX_COUNT):
            _found[name] = _text(value)[:_MAX_TEXT]


def _parsing(original: Function) -> Function:
    def parse_known_args(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        _add("args", getattr(result[0], "__dict__", {}))
        return result

    return parse_known_args


def _watch_trainer(module: ModuleType) -> None:
    def make(original: Function) -> Function:
        def train(self: Any, *args: Any, **kwargs: Any) -> Any:
            _add("training_arguments", vars(self.args))
            return original(self, *args, **kwargs)

        return train

    patches.wrap(module.Trainer, "train", make)


def install() -> None:
    patches.when_imported(
        "argparse", lambda module: patches.wrap(module.ArgumentParser, "parse_known_args", _parsing)
    )
    patches.when_imported("transformers.trainer", _watch_trainer)


def read(models: list[Any]) -> dict[str, str]:
    """At the first step. `models` are the process's root modules."""
    for model in models:
        if isinstance(saved := vars(model).get("_hparams"), Mapping):
            _add("hparams", saved)
        # A model of Transformers knows which weights it was loaded from.
        config = getattr(vars(model).get("config"), "__dict__", {})
        if isinstance(name := config.get("_name_or_path"), str) and name:
            _add("pretrained", {"name": name, "revision": config.get("_commit_hash")})
    return _found
