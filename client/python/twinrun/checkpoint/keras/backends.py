"""What saving and resuming must know of the backend that Keras runs on."""

import contextlib
import sys
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from twinrun.checkpoint.errors import CheckpointError

BACKEND: str = keras.backend.backend()


def value_of(variable: Any) -> Any:
    """A copy on the host, except that `torch.save` takes tensors as they are."""
    return variable.value.detach() if BACKEND == "torch" else np.array(variable.numpy())


class Variables:
    """Keras's variables as a part of a checkpoint, keyed by index since names are generated."""

    def __init__(self, variables: list[Any]) -> None:
        self._variables = variables

    def state_dict(self) -> dict[str, Any]:
        return {str(i): value_of(variable) for i, variable in enumerate(self._variables)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if [tuple(t.shape) for t in state.values()] != [tuple(v.shape) for v in self._variables]:
            raise CheckpointError(
                "the checkpoint is of another model or optimizer. Use another folder."
            )
        for variable, tensor in zip(self._variables, state.values(), strict=True):
            variable.assign(tensor)


if BACKEND == "torch":
    from torch import nn

    from twinrun.checkpoint import parts, ranks
    from twinrun.checkpoint.series import Checkpoints

    class Weights(Variables, nn.Module):  # type: ignore[misc]
        """Variables wrapped as a module, so that a `weights_only` checkpoint includes them."""

        def __init__(self, variables: list[Any]) -> None:
            nn.Module.__init__(self)
            Variables.__init__(self, variables)

else:
    from .arrays import ArrayCheckpoints as Checkpoints  # type: ignore[assignment]

    Weights = Variables  # type: ignore[assignment, misc]

__all__ = ["Checkpoints", "Weights"]


def of_each_rank(own: Any) -> list[Any]:
    return ranks.gather(own) if BACKEND == "torch" else [own]


def of_this_rank(gathered: list[Any]) -> Any:
    return ranks.own(gathered) if BACKEND == "torch" else gathered[0]


def base_model(model: Any) -> Any:
    """The Keras model inside one that only spreads it over several devices, or else the model."""
    wrappers = [one for one in model.layers if isinstance(one, keras.layers.TorchModuleWrapper)]
    if len(wrappers) != 1:
        return model
    base = parts.unwrap(wrappers[0].module)
    if not isinstance(base, keras.Model) or base is wrappers[0].module:
        return model
    trained = {id(variable.value) for variable in model.trainable_variables}
    return base if set(map(id, base.parameters())) >= trained else model


def build(model: Any) -> None:
    """Under a strategy of TensorFlow's, Keras makes the variables only in the first step."""
    strategy = getattr(model, "distribute_strategy", None)
    with strategy.scope() if strategy else contextlib.nullcontext():
        if not model.built:
            raise CheckpointError("the model has no weights yet. Give it an Input, or build it.")
        if not model.optimizer.built:
            model.optimizer.build(model.trainable_variables)


def locals_of_fit() -> dict[str, Any]:
    """Keras tells a callback nothing of the data or of the other callbacks."""
    frame = sys._getframe().f_back
    while frame is not None and not {"epoch_iterator", "callbacks"} <= frame.f_locals.keys():
        frame = frame.f_back
    if frame is None:
        raise CheckpointError(
            f"ExactResume works only in `fit`, and not in Keras {keras.version()}'s."
        )
    return dict(frame.f_locals)


def _draw(model: Any, batches: Any) -> None:
    """Takes what one call of the train function would take."""
    if BACKEND == "jax":
        next(batches)
    elif BACKEND == "tensorflow":
        next(batches)
        for _ in range(model.steps_per_execution - 1):
            next(batches, None)


def pass_over_epochs(model: Any, epochs: Any, count: int) -> None:
    """Reads the data of past epochs again, since nothing else moves a dataset's own state on."""
    adapter = epochs.data_adapter
    # These take their order from a global generator or from the epoch's number.
    kinds = ["TorchDataLoaderAdapter"] + ["ArrayDataAdapter"] * (BACKEND != "tensorflow")
    for _ in range(count):
        if type(adapter).__name__ in kinds and not epochs.steps_per_epoch:
            adapter.on_epoch_begin()
            adapter.on_epoch_end()
            continue
        with epochs.catch_stop_iteration():
            for *_steps, batches in epochs:
                _draw(model, batches)


def unless_done(model: Any, is_done: Callable[[], bool], logs: Any) -> Callable[..., Any]:
    """A train function that only takes its batch, and gives `logs`, while `is_done` says so."""
    train = model.train_function

    def train_unless_done(*args: Any) -> Any:
        if not is_done():
            return train(*args)
        _draw(model, args[-1])
        return (logs, args[0]) if BACKEND == "jax" else logs

    return train_unless_done
