"""Records the tensors that the script saves."""

import os
import pickle
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from . import lifetime, native, patches, run, threads
from .contents import Contents
from .guard import guarded
from .patches import Function
from .recording import recording

# Given a saving function's arguments, picks out the destination and what is saved.
Picker = Callable[..., tuple[object, object]]

# The sizes of the states of torch's CPU generator and of NumPy's. A generator's state alone is
# never a divergence, and unused ones differ between most runs.
_GENERATOR_STATES = {("uint8", (5056,)), ("uint32", (624,))}


class _Thread(threading.local):
    saving = False


_thread = _Thread()


def _file_name(destination: Any) -> str:
    """Relative to the job's folder if it is inside the run's, so that twins agree on it."""
    name = (
        destination
        if isinstance(destination, (str, os.PathLike))
        else getattr(destination, "name", 0)
    )
    if not isinstance(name, (str, bytes, os.PathLike)):
        return "(in memory)"
    path = os.path.realpath(os.fsdecode(name))
    inside = path.startswith(run.CONFIG["root"] + os.sep)
    return os.path.relpath(path, run.CONFIG["folder"]) if inside else path


@guarded
def _record(pick: Picker, args: Any, kwargs: Any, with_arrays: bool) -> None:
    if lifetime.in_loader_worker():
        return
    destination, saved = pick(*args, **kwargs)
    contents = Contents(enter_modules=True)
    contents.add("", saved)
    if not with_arrays:
        contents.arrays = []
    entries = contents.take(native.OUTPUT, with_numbers=False)
    entries = [e for e in entries if (e.dtype, tuple(e.shape)) not in _GENERATOR_STATES]
    if entries:
        loop = threads.current_loop()
        loop.look_for_update()
        recording().write_save(loop.stream, _file_name(destination), entries)


def _watch(owner: ModuleType, name: str, pick: Picker, *, with_arrays: bool = True) -> Function:
    def make(original: Function) -> Function:
        def save(*args: Any, **kwargs: Any) -> Any:
            if _thread.saving:
                return original(*args, **kwargs)
            _thread.saving = True
            try:
                result = original(*args, **kwargs)
                _record(pick, args, kwargs, with_arrays)
                return result
            finally:
                _thread.saving = False

        return save

    return patches.wrap(owner, name, make)


def _watch_numpy(numpy: ModuleType) -> None:
    _watch(numpy, "save", lambda file, arr, *_, **__: (file, arr))
    for name in ("savez", "savez_compressed"):
        _watch(numpy, name, lambda file, *arrays, **named: (file, dict(enumerate(arrays)) | named))


def _watch_safetensors(module: ModuleType) -> None:
    _watch(module, "save_file", lambda tensors, filename, *_, **__: (filename, tensors))


def install() -> None:
    torch.serialization.save = _watch(torch, "save", lambda obj, f, *_, **__: (f, obj))
    _watch(torch.jit, "save", lambda m, f, *_, **__: (f, m))
    for name in ("ScriptModule", "RecursiveScriptModule"):
        _watch(getattr(torch.jit, name), "save", lambda self, f, **_: (f, self))
    # Libraries pickle all sorts of arrays for their own ends, so only tensors count here.
    _watch(pickle, "dump", lambda obj, file, *_, **__: (file, obj), with_arrays=False)
    patches.when_imported("numpy", _watch_numpy)
    patches.when_imported("safetensors.torch", _watch_safetensors)
