"""Follows the steps of Keras's optimizers, which are not torch's."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import census, keras_models, patches
from .guard import guarded
from .patches import Function

Hook = Callable[[Any, object, object], object]


@guarded
def _prepare(optimizer: Any, variables: list[Any] | None = None) -> keras_models.Optimizer:
    adapter = keras_models.optimizer_for(optimizer)
    census.register(adapter, census.optimizers)
    adapter.prepare(optimizer, variables)
    return adapter


def install(before_step: Hook, after_step: Hook) -> None:
    def make(original: Function) -> Function:
        def apply(self: Any, grads: Any, trainable_variables: Any = None) -> Any:
            if (adapter := _prepare(self, trainable_variables)) is None:
                return original(self, grads, trainable_variables)
            before_step(adapter, (), {})
            result = original(self, grads, trainable_variables)
            after_step(adapter, (), {})
            return result

        return apply

    def watch(module: ModuleType) -> None:
        if module.backend.backend() == "torch":
            patches.wrap(module.BaseOptimizer, "apply", make)

    patches.when_imported("keras.src.optimizers.base_optimizer", watch)
