"""Records the tensors that the script saves."""

import ctypes
import hashlib
import os
import sys
import threading
from typing import Any

from . import lifetime, native, places, run, threads, values
from .contents import Contents
from .guard import guarded
from .recording import recording
from .results import writes
from .saves import Picker
from .values import Entry

# The sizes of the states of torch's CPU generator and of NumPy's. A generator's state alone is
# never a divergence, and unused ones differ between most runs. The reader of a run's files looks
# closer, and compares an array that only has such a size.
_GENERATOR_STATES = {("uint8", (5056,)), ("uint32", (624,))}
_IN_MEMORY = "(in memory)"


class _Thread(threading.local):
    # Where this thread's last save is now, and the step that it followed.
    last_save: tuple[str, int] | None = None


_thread = _Thread()


def _path_of(destination: Any) -> str:
    is_path = isinstance(destination, (str, os.PathLike))
    name = destination if is_path else getattr(destination, "name", 0)
    if not isinstance(name, (str, bytes, os.PathLike)):
        return _IN_MEMORY
    return os.path.realpath(os.fsdecode(name))


def _file_name(path: str) -> str:
    """Relative to the job's folder if it is inside the run's, so that twins agree on it."""
    inside = path.startswith(run.CONFIG["root"] + os.sep)
    return os.path.relpath(path, run.CONFIG["folder"]) if inside else path


def _sha256s(saved: object) -> list[Entry]:
    """With these, `verify` knows a file's tensors again. The faster digest could be forged."""
    contents = Contents(enter_modules=True, thorough=True)
    contents.add("", saved)
    entries = []
    for path, tensor in contents.tensors:
        for name, part in values.readable_parts(path, tensor, on_host=True):
            dtype, whole = values.dtype_name(part.dtype), part.detach().contiguous()
            if (dtype, tuple(part.shape)) not in _GENERATOR_STATES:
                data = (ctypes.c_char * whole.nbytes).from_address(whole.data_ptr())
                half = hashlib.sha256(data).digest()[: native.DIGEST_SIZE]
                flags = native.CLUE | native.AUXILIARY
                entries.append(Entry(native.OUTPUT, flags, name, dtype, part.shape, half))
    return entries


@guarded
def record(pick: Picker, args: Any, kwargs: Any, with_arrays: bool) -> None:
    if lifetime.in_loader_worker():
        return
    destination, saved = pick(*args, **kwargs)
    contents = Contents(enter_modules=True)
    contents.add("", saved)
    if not with_arrays:
        contents.arrays = []
    entries = contents.take(native.OUTPUT, with_numbers=False)
    entries = [e for e in entries if (e.dtype, tuple(e.shape)) not in _GENERATOR_STATES]
    _thread.last_save = None
    if entries:
        loop = threads.current_loop()
        loop.look_for_update()
        if (
            contents.tensors
            and not run.CONFIG["plan"]["pins"]
            and "replay" not in run.CONFIG["plan"]
        ):
            entries += _sha256s(saved)
    # Native code opens the file, unseen. A save to a file that is open has been noted already.
    if isinstance(destination, (str, os.PathLike)) and os.path.exists(destination):
        writes.note_write(destination, sys._getframe())
    if entries:
        path = _path_of(destination)
        recording().write_save(loop.stream, _file_name(path), entries)
        _thread.last_save = (path, loop.stream.steps if loop.stream else 0)
        if run.RECORDS_STARTS and loop.stream is not None:
            run.observe("SAVED", **places.current_line())


@guarded
def follow_move(source: str, target: str) -> None:
    """A save with no tensors, whose label starts with ">", says where the last one went."""
    stream = threads.current_loop().stream
    steps = stream.steps if stream else 0
    if _thread.last_save == (source, steps):
        _thread.last_save = (target, steps)
        recording().write_save(stream, ">" + _file_name(target), [])


def follow_buffer(path: str) -> None:
    """What was saved to memory goes to the file that is opened next."""
    if _thread.last_save is not None and _thread.last_save[0] == _IN_MEMORY:
        follow_move(_IN_MEMORY, os.path.realpath(path))
