"""Wraps the functions that save tensors. A script may import them before it imports torch."""

import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import patches
from .patches import Function

# Given a saving function's arguments, picks out the destination and what is saved.
Picker = Callable[..., tuple[object, object]]

# Called after each save with its picker, its arguments, and whether NumPy's arrays count.
listeners: list[Callable[[Picker, Any, Any, bool], object]] = []


class _Thread(threading.local):
    saving = False


_thread = _Thread()


def _watch(owner: object, name: str, pick: Picker, *, with_arrays: bool = True) -> Function:
    def make(original: Function) -> Function:
        def save(*args: Any, **kwargs: Any) -> Any:
            if _thread.saving:
                return original(*args, **kwargs)
            _thread.saving = True
            try:
                result = original(*args, **kwargs)
                for listener in listeners:
                    listener(pick, args, kwargs, with_arrays)
                return result
            finally:
                _thread.saving = False

        return save

    return patches.wrap(owner, name, make)


def _watch_numpy(numpy: ModuleType) -> None:
    def several(file: object, *arrays: object, **named: object) -> tuple[object, object]:
        items = (*enumerate(arrays), *named.items())
        return file, {key: numpy.asanyarray(value) for key, value in items}

    _watch(numpy, "save", lambda file, arr, *_, **__: (file, numpy.asanyarray(arr)))
    _watch(numpy, "savez", several)
    _watch(numpy, "savez_compressed", several)


def _watch_safetensors(module: ModuleType) -> None:
    _watch(module, "save_file", lambda tensors, filename, *_, **__: (filename, tensors))


def _watch_pickle(pickle: ModuleType) -> None:
    # Libraries pickle all sorts of arrays for their own ends, so only tensors count here.
    _watch(pickle, "dump", lambda obj, file, *_, **__: (file, obj), with_arrays=False)


def _watch_torch(torch: ModuleType) -> None:
    torch.serialization.save = _watch(torch, "save", lambda obj, f, *_, **__: (f, obj))
    # TorchScript is on its way out of torch.
    jit = getattr(torch, "jit", None)
    if hasattr(jit, "save"):
        _watch(jit, "save", lambda m, f, *_, **__: (f, m))
    for name in ("ScriptModule", "RecursiveScriptModule"):
        if hasattr(owner := getattr(jit, name, None), "save"):
            _watch(owner, "save", lambda self, f, **_: (f, self))


def _watch_keras(module: ModuleType) -> None:
    for name in ("save_model", "save_weights_only"):
        _watch(module, name, lambda model, filepath, *_, **__: (filepath, model))


def install() -> None:
    patches.when_imported("keras.src.saving.saving_lib", _watch_keras)
    patches.when_imported("numpy", _watch_numpy)
    patches.when_imported("pickle", _watch_pickle)
    patches.when_imported("safetensors.torch", _watch_safetensors)
    patches.when_imported("torch", _watch_torch)
