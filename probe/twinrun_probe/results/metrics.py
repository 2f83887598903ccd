"""Stores the metrics that the script logs, and those of Lightning, the Trainer and Keras.

Only the libraries' are compared, since the manual lets scripts give `twinrun.log` a speed.
"""

import numbers
from collections.abc import Callable, Mapping
from typing import Any

from twinrun_probe.interpreter.patches import Function
from twinrun_probe.link import contained
from twinrun_probe.record import entries
from twinrun_probe.record.entries import AUXILIARY, CARRIED, CLUE, LOSS
from twinrun_probe.session import Part, Session


class Metrics(Part):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        # What Lightning held at the last look. It keeps an old value until there is a new one.
        self._stale: dict[str, object] = {}

    def install(self) -> None:
        for package in ("lightning.pytorch", "pytorch_lightning"):
            module = f"{package}.trainer.connectors.logger_connector.logger_connector"
            self._after(module, "_LoggerConnector.on_epoch_end", self._from_lightning)
        keras = "keras.src.callbacks.callback_list"
        self._after(keras, "CallbackList.on_epoch_end", self._from_logs)
        self._after(keras, "CallbackList.on_test_end", self._from_logs, "eval_")
        self._after("transformers.trainer", "Trainer.log", self._from_logs)

    def _after(self, module: str, path: str, read: Callable[..., object], prefix: str = "") -> None:
        def make(original: Function) -> Function:
            def log(*args: Any, **kwargs: Any) -> Any:
                result = original(*args, **kwargs)
                read(prefix, args, kwargs)
                return result

            return log

        self.session.imports.wrap(module, path, make)

    def _number(self, value: Any, *, any_type: bool) -> float | None:
        try:
            for framework in self.session.frameworks:
                if isinstance(value, framework.tensors.tensor_type):
                    return framework.tensors.as_number(value)
            return float(value) if any_type or isinstance(value, numbers.Real) else None
        except (TypeError, ValueError, RuntimeError):
            return None

    def _store(self, name: str, number: float, flags: int) -> None:
        if (framework := self.session.leader()) is not None:
            framework.add_metric(entries.number(LOSS, CLUE | AUXILIARY | flags, name, number))

    def log(self, name: str, value: object) -> None:
        """Answers `twinrun.log`."""
        if (number := self._number(value, any_type=True)) is not None:
            self._store(name, number, 0)
        elif self.session.frameworks:
            self.link.report_skipped(f"the metric {name}", "it is not one number")

    def _log_all(self, prefix: str, metrics: object) -> None:
        found = {}
        for key, value in list(metrics.items()) if isinstance(metrics, Mapping) else ():
            if (number := self._number(value, any_type=False)) is not None:
                self._store(name := f"{prefix}{key}", number, CARRIED)
                found[name] = number
        if found and self.session.frameworks and not self.session.rank():
            self.link.note_provenance("metrics", step=self.session.steps_so_far(), values=found)

    @contained
    def _from_lightning(self, prefix: str, args: tuple[Any, ...], _kwargs: object) -> None:
        if not getattr(getattr(args[0], "trainer", None), "sanity_checking", False):
            held = dict(getattr(args[0], "_callback_metrics", {}))
            self._log_all(prefix, {k: v for k, v in held.items() if self._stale.get(k) is not v})
            self._stale.update(held)

    @contained
    def _from_logs(self, prefix: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        logs = next((arg for arg in args[1:] if isinstance(arg, Mapping)), kwargs.get("logs"))
        self._log_all(prefix, logs)
