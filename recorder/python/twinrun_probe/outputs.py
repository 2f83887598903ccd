"""Records the tensors that the script saves."""

import os
from typing import Any

from . import lifetime, native, places, run, threads
from .contents import Contents
from .guard import guarded
from .recording import recording
from .saves import Picker

# The sizes of the states of torch's CPU generator and of NumPy's. A generator's state alone is
# never a divergence, and unused ones differ between most runs.
_GENERATOR_STATES = {("uint8", (5056,)), ("uint32", (624,))}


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
    if entries:
        loop = threads.current_loop()
        loop.look_for_update()
        recording().write_save(loop.stream, _file_name(destination), entries)
        if run.RECORDS_STARTS and loop.stream is not None:
            run.observe("SAVED", **places.current_line())
