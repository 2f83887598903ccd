"""Saves and resumes a Keras model on the torch backend: `fit(callbacks=[ExactResume("ckpt")])`."""

import copy
import os
from collections.abc import Iterator
from typing import Any

import keras
import torch
from torch import nn

from . import parts, ranks
from .files import CheckpointError
from .generators import Generators
from .loaders import Replay
from .series import Checkpoints


def base_model(model: Any) -> Any:
    """The Keras model inside one that only spreads it over several devices, or else the model."""
    inner = [
        layer.module for layer in model.layers if isinstance(layer, keras.layers.TorchModuleWrapper)
    ]
    if (
        len(inner) == 1
        and isinstance(base := parts.unwrap(inner[0]), keras.Model)
        and base is not inner[0]
    ):
        same = {id(p) for p in base.parameters()} >= {
            id(v.value) for v in model.trainable_variables
        }
        return base if same else model
    return model


class _Variables:
    """Keras's variables as a part of a checkpoint, keyed by index since names are generated."""

    def __init__(self, variables: list[Any]) -> None:
        self._variables = variables

    def state_dict(self) -> dict[str, Any]:
        return {str(i): variable.value.detach() for i, variable in enumerate(self._variables)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if [tuple(t.shape) for t in state.values()] != [tuple(v.shape) for v in self._variables]:
            raise CheckpointError(
                "the checkpoint is of another model or optimizer. Use another folder."
            )
        for variable, tensor in zip(self._variables, state.values(), strict=True):
            variable.assign(tensor)


class _Weights(_Variables, nn.Module):  # type: ignore[misc]
    """Variables wrapped as a module, so that a `weights_only` checkpoint includes them."""

    def __init__(self, variables: list[Any]) -> None:
        nn.Module.__init__(self)
        _Variables.__init__(self, variables)


class ExactResume(keras.callbacks.Callback):  # type: ignore[misc]
    """Restores the folder's newest checkpoint as `fit` starts, and saves new ones as it goes.

    Args:
        every: "epoch", or a number of batches.
        **options: `keep`, `monitor`, `mode`, `weights_only`, `hparams` and further parts, as for
            `Checkpoints`.
    """

    def __init__(
        self, folder: str | os.PathLike[str], every: int | str = "epoch", **options: Any
    ) -> None:
        super().__init__()
        if every != "epoch" and not isinstance(every, int):
            raise ValueError(f"every is {every!r}. Give 'epoch' or a number of batches.")
        self._folder, self._every, self._options = folder, every, options
        self._generators = Generators({})
        self._replay = Replay(self._generators)
        self._epoch = 0

    def _parts(self) -> Iterator[tuple[str, Any]]:
        model, optimizer = self.model, self.model.optimizer
        if not optimizer.built:
            optimizer.build(model.trainable_variables)
        base = base_model(model)
        yield "model", _Weights(base.weights)
        # These include the seeds of dropout layers, which Keras itself does not save.
        others = [v for v in base.variables if not any(v is weight for weight in base.weights)]
        yield (
            "seeds",
            _Variables([v for v in others if not any(v is m for m in base.metrics_variables)]),
        )
        yield "optimizer", _Variables(optimizer.variables)

    def on_train_begin(self, logs: object = None) -> None:
        every = 1 if self._every == "epoch" else int(self._every)
        self._checkpoints = Checkpoints(
            self._folder, every=every, **dict(self._parts()), **self._options
        )
        values = self._checkpoints.restore()
        if values is not None and not self._options.get("weights_only"):
            self.model._initial_epoch = values["epoch"]
            self._replay.restore(ranks.own(values["replay"]))
        train = self.model.train_function
        optimizer = _Variables(self.model.optimizer.variables)
        restored = copy.deepcopy(optimizer.state_dict()) if self._replay.is_catching_up() else {}

        # Keras cannot start in the middle of an epoch, so batches already trained on are skipped.
        def train_unless_done(data: Any) -> Any:
            self._done_before = self._replay.is_catching_up()
            self._replay.after_fetch()
            if self._done_before and not self._replay.is_catching_up():
                # A schedule has set this epoch's rate again, perhaps from the restored one.
                optimizer.load_state_dict(restored)
                restored.clear()
            return {} if self._done_before else train(data)

        self.model.train_function = train_unless_done

    def on_train_end(self, logs: object = None) -> None:
        self.model._initial_epoch = None
        self.model.make_train_function(force=True)

    def on_epoch_begin(self, epoch: int, logs: object = None) -> None:
        self._epoch = epoch
        self._replay.begin()
        self._replay.before_fetch()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._every != "epoch" and not self._done_before:
            self._save(self._epoch, logs)
        self._replay.before_fetch()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._replay.begin()
        if self._every == "epoch":
            self._save(epoch + 1, logs)

    def _save(self, epoch: int, logs: Any) -> None:
        metrics = logs if self._options.get("monitor") else None
        with torch.no_grad():
            self._checkpoints.save(
                metrics=metrics, epoch=epoch, replay=ranks.gather(self._replay.state())
            )
