"""Gathers a run's hyperparameters: argparse's, Lightning's and the Transformers Trainer's."""

import enum
import sys
from collections.abc import Mapping
from typing import Any

from twinrun_probe.interpreter.patches import Function
from twinrun_probe.link import contained
from twinrun_probe.session import Part, Session
from twinrun_probe.steps.recording import Recording

_MAX_COUNT = 500
_MAX_TEXT = 200


class Hyperparameters(Part):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._found: dict[str, str] = {}

    def install(self) -> None:
        self.session.imports.wrap("argparse", "ArgumentParser.parse_known_args", self._parsing)
        self.session.imports.wrap("transformers.trainer", "Trainer.train", self._training)
        self.session.part(Recording).first_step_listeners.append(self._send)

    def _text(self, value: object) -> str:
        """Any other object is given by its class, since its text may hold an address or data."""
        if isinstance(value, enum.Enum):
            return self._text(value.value)
        if isinstance(value, (list, tuple)):
            return f"[{', '.join(map(self._text, value[:_MAX_TEXT]))}]"
        path = getattr(sys.modules.get("pathlib"), "PurePath", str)
        if isinstance(value, (int, float, str, type(None), path)):
            return str(value).replace(self.session.config["folder"], ".")
        return f"({type(value).__name__})"

    @contained
    def _add(self, prefix: str, values: Mapping[Any, object], depth: int = 0) -> None:
        found = self._found
        for key, value in list(values.items()):
            name = f"{prefix}.{key}"
            if isinstance(value, Mapping) and depth < 4:
                self._add(name, value, depth + 1)
            elif not str(key).startswith("_") and (name in found or len(found) < _MAX_COUNT):
                found[name] = self._text(value)[:_MAX_TEXT]

    def _parsing(self, original: Function) -> Function:
        def parse_known_args(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            self._add("args", getattr(result[0], "__dict__", {}))
            return result

        return parse_known_args

    def _training(self, original: Function) -> Function:
        def train(trainer: Any, /, *args: Any, **kwargs: Any) -> Any:
            self._add("training_arguments", vars(trainer.args))
            return original(trainer, *args, **kwargs)

        return train

    def _send(self) -> None:
        for model in (m for framework in self.session.frameworks for m in framework.models()):
            if isinstance(saved := vars(model).get("_hparams"), Mapping):
                self._add("hparams", saved)
            # A model of Transformers knows which weights it was loaded from.
            config = getattr(vars(model).get("config"), "__dict__", {})
            if isinstance(name := config.get("_name_or_path"), str) and name:
                self._add("pretrained", {"name": name, "revision": config.get("_commit_hash")})
        self.link.send(fingerprint={"hyperparameters": self._found})
