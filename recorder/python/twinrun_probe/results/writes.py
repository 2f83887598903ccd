"""Follows the files that Python opens for writing: who wrote each, and after which step."""

import builtins
import contextlib
import io
import os
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

from .. import faults, patches, places, run
from ..patches import Function
from . import provenance

_CALLERS_KEPT = 6
# A library's sets are looked for in this many of its frames, if they have up to this many items.
_FRAMES_SEARCHED = 4
_LARGEST_SET = 200

# Called with each path that is about to be written.
open_listeners: list[Callable[[str], object]] = []
# Called with the old path and the new one before a file is renamed.
rename_listeners: list[Callable[[str, str], object]] = []

_wall_clock = time.time
_thread = threading.local()
# Whether the next step is to be noted: the first is, and each that follows the opening of a file.
_opened = True


def _path_of(given: object) -> str | None:
    if not isinstance(given, (str, bytes, os.PathLike)):
        return None
    return os.path.abspath(os.fsdecode(given))


def _sets_in(frame: FrameType) -> list[list[str]]:
    """The sets of words that a library's function holds, which it may write out in any order."""
    values = list(frame.f_locals.values())
    with contextlib.suppress(AttributeError, KeyError):
        values += list(object.__getattribute__(frame.f_locals["self"], "__dict__").values())
    return [
        sorted(value)
        for value in values
        if type(value) is set
        and 1 < len(value) <= _LARGEST_SET
        and all(type(item) is str for item in value)
    ]


@faults.contained
def note_write(given: object, frame: FrameType | None, *, appends: bool = False) -> None:
    """`frame` is that of whoever opens or saves the file."""
    global _opened
    path = _path_of(given)
    if path is None or path.startswith((run.FOLDER, "/dev/", "/proc/")):
        return
    for listener in open_listeners:
        listener(path)
    if not run.RECORDS_RESULTS:
        return
    callers: list[tuple[str, int]] = []
    packages: list[str] = []
    sets: list[list[str]] = []
    while frame is not None and len(callers) < _CALLERS_KEPT:
        if places.is_users(frame):
            callers.append((os.path.abspath(frame.f_code.co_filename), frame.f_lineno))
        elif not callers:
            packages.append(places.module_of(frame).partition(".")[0])
            sets += _sets_in(frame) if len(packages) <= _FRAMES_SEARCHED else ()
        frame = frame.f_back
    _opened = True
    provenance.note(
        "write",
        pid=os.getpid(),
        path=os.path.realpath(path),
        given=path,
        step=provenance.steps_so_far(),
        appends=appends,
        callers=callers,
        packages=sorted(set(packages) - {"twinrun_probe"}),
        sets=sets,
    )


def note_step() -> None:
    """A file that changes after this has grown over several steps."""
    global _opened
    if _opened:
        _opened = False
        provenance.note("step", pid=os.getpid(), time=_wall_clock())


def _open(caller: FrameType | None, original: Function, /, *args: Any, **kwargs: Any) -> Any:
    file = original(*args, **kwargs)
    mode = args[1] if len(args) > 1 else kwargs.get("mode", "r")
    if mode.strip("rbt") and not getattr(_thread, "busy", False):
        _thread.busy = True
        try:
            note_write(args[0] if args else kwargs["file"], caller, appends="a" in mode)
        finally:
            _thread.busy = False
    return file


@faults.contained
def _note_rename(old: object, new: object) -> None:
    source, target = _path_of(old), _path_of(new)
    if source is not None and target is not None:
        source, target = os.path.realpath(source), os.path.realpath(target)
        provenance.note("rename", source=source, target=target)
        for listener in rename_listeners:
            listener(source, target)


def _rename(_caller: object, original: Function, /, *args: Any, **kwargs: Any) -> Any:
    # Before, since a move to another disk fails here and goes on as a copy.
    if len(args) == 2 and not any(kwargs.values()):
        _note_rename(*args)
    return original(*args, **kwargs)


def install() -> None:
    patches.stand_in(builtins, "open", _open)
    io.open = builtins.open
    for name in ("rename", "replace"):
        patches.stand_in(os, name, _rename)
        os.supports_dir_fd.add(getattr(os, name))
