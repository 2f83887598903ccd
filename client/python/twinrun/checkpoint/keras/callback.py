"""The callback that saves and resumes, and the function that takes only the weights."""

import copy
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras

from twinrun.checkpoint import generators
from twinrun.checkpoint.errors import CheckpointError
from twinrun.checkpoint.replay import Replay

from . import backends
from .backends import Checkpoints, Variables, Weights
from .counters import Counters


def load_weights(model: Any, path: str | os.PathLike[str]) -> None:
    """Loads a checkpoint's weights, or those of a folder's newest, on however many devices."""
    is_file, weights = Path(path).is_file(), Weights(backends.base_model(model).weights)
    checkpoints = Checkpoints(
        Path(path).parent if is_file else path, model=weights, weights_only=True
    )
    if checkpoints.restore(path if is_file else None) is None:
        raise CheckpointError(f"there is no checkpoint at {path}")


class ExactResume(keras.callbacks.Callback):  # type: ignore[misc]
    """Restores the folder's newest checkpoint as `fit` starts, and saves new ones as it goes.

    Args:
        every: "epoch", or a number of batches.
        period: With "epoch", it saves once in this many.
        **options: `keep`, `monitor`, `mode`, `weights_only`, `hparams` and further parts, as for
            `Checkpoints`.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        every: int | str = "epoch",
        *,
        period: int = 1,
        **options: Any,
    ) -> None:
        super().__init__()
        if every != "epoch" and not isinstance(every, int):
            raise ValueError(f"every is {every!r}. Give 'epoch' or a number of batches.")
        if every != "epoch" and period != 1:
            raise ValueError("period counts epochs, and every counts batches. Give only one.")
        self._folder, self._options = folder, options
        self._by_epoch, self._every = every == "epoch", period if every == "epoch" else int(every)
        own = {name: part for name, part in options.items() if generators.is_generator(part)}
        self._all_generators = generators.Generators(own)
        self._replay = Replay(generators.Generators({}))
        self._epoch = 0
        self._done_before = False
        # What the catching-up disturbs, with the state that it must end in.
        self._to_put_back: list[tuple[Variables, dict[str, Any]]] = []

    def _parts(self) -> Iterator[tuple[str, Any]]:
        base = backends.base_model(self.model)
        yield "model", Weights(base.weights)
        # These include the seeds of dropout layers, which Keras itself does not save.
        known = set(map(id, (*base.weights, *base.metrics_variables)))
        yield "seeds", Variables([one for one in base.variables if id(one) not in known])
        yield "optimizer", Variables(self.model.optimizer.variables)

    def on_train_begin(self, logs: object = None) -> None:
        fit = backends.locals_of_fit()
        callbacks = fit["callbacks"]
        others = [callback for callback in callbacks.callbacks if callback is not self]
        # The others reset their counters as training begins, and change the rate as an epoch ends.
        # So the restoring comes behind them in the round under way, and the saving in all later.
        start = keras.callbacks.LambdaCallback(on_train_begin=lambda _: self._start(fit, others))
        callbacks.callbacks.append(start)
        callbacks.callbacks = [*others, self]

    def _start(self, fit: dict[str, Any], others: list[Any]) -> None:
        model, self._counters = self.model, Counters(others)
        backends.build(model)
        parts = dict(self._parts())
        self._checkpoints = Checkpoints(self._folder, every=self._every, **parts, **self._options)
        at_start = self._all_generators.get()
        values = self._checkpoints.restore()
        if values is None or self._options.get("weights_only"):
            values = {}
        else:
            self._resume(values, fit, at_start)
        model.train_function = backends.unless_done(model, self._is_done, values.get("logs", {}))

    def _resume(self, values: dict[str, Any], fit: dict[str, Any], at_start: Any) -> None:
        model, restored = self.model, self._all_generators.get()
        self._counters.restore(values.get("callbacks", {}))
        if values.get("has_stopped") or values["epoch"] >= fit["epochs"]:
            model._initial_epoch = fit["epochs"]
            return
        self._all_generators.set(at_start)
        done = values["epoch"] - fit["initial_epoch"]
        backends.pass_over_epochs(model, fit["epoch_iterator"], done)
        self._all_generators.set(restored)
        model._initial_epoch = values["epoch"]
        self._replay.restore(backends.of_this_rank(values["replay"]))
        if self._replay.is_catching_up():
            # A schedule sets this epoch's rate again, perhaps from the restored one.
            optimizer = Variables(model.optimizer.variables)
            self._to_put_back = [(optimizer, copy.deepcopy(optimizer.state_dict()))]
            self._restored_counters = values.get("callbacks", {})
            metrics = Variables(model.metrics_variables)
            if len(values.get("running_metrics", ())) == len(model.metrics_variables):
                self._to_put_back.append((metrics, values["running_metrics"]))

    def _is_done(self) -> bool:
        """Keras cannot start in the middle of an epoch, so batches from before are passed over."""
        self._done_before = self._replay.is_catching_up()
        return self._done_before

    def on_train_end(self, logs: object = None) -> None:
        self.model._initial_epoch = None
        self.model.make_train_function(force=True)

    def on_epoch_begin(self, epoch: int, logs: object = None) -> None:
        self._epoch = epoch
        self._replay.begin()
        self._replay.before_fetch()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._replay.after_fetch()
        if not self._by_epoch and not self._done_before:
            self._save(self._epoch, logs)
        elif self._to_put_back and not self._replay.is_catching_up():
            self._sync()
            self._counters.restore(self._restored_counters)
            while self._to_put_back:
                variables, state = self._to_put_back.pop()
                variables.load_state_dict(state)
        self._replay.before_fetch()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._replay.begin()
        if self._by_epoch:
            self._save(epoch + 1, logs)

    def _sync(self) -> Any:
        """On JAX, asking a callback for its model is what brings the variables up to date."""
        return self.model

    def _save(self, epoch: int, logs: Any) -> None:
        values: dict[str, Any] = {}
        if (self._checkpoints.step + 1) % self._every == 0:
            model = self._sync()
            values = {"epoch": epoch, "replay": backends.of_each_rank(self._replay.state())}
            if not self._options.get("weights_only"):
                values["callbacks"] = self._counters.state()
                values["has_stopped"] = bool(model.stop_training)
            if not self._by_epoch:
                values["running_metrics"] = Variables(model.metrics_variables).state_dict()
                values["logs"] = {k: float(v) for k, v in logs.items() if not getattr(v, "ndim", 0)}
        self._checkpoints.save(metrics=logs if self._options.get("monitor") else None, **values)
