"""Follows the files that Python opens for writing: who wrote each, and after which step."""

import builtins
import contextlib
import io
import os
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.patches import Function
from twinrun_probe.interpreter.user_code import package_of
from twinrun_probe.link import contained, time
from twinrun_probe.session import Part, Session

_CALLERS_KEPT = 6
# A library's sets are looked for in this many of its frames, if they have up to this many items.
_FRAMES_SEARCHED = 4
_LARGEST_SET = 200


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


class Writes(Part):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        # Called with each path that is about to be written.
        self.open_listeners: list[Callable[[str], object]] = []
        # Called with the old path and the new one before a file is renamed.
        self.rename_listeners: list[Callable[[str, str], object]] = []
        self._thread = threading.local()
        # The first step is noted, and so is each that follows the opening of a file.
        self._notes_next_step = True

    def install(self) -> None:
        patches.stand_in(builtins, "open", self._open)
        io.open = builtins.open
        for name in ("rename", "replace"):
            patches.stand_in(os, name, self._rename)
            os.supports_dir_fd.add(getattr(os, name))

    @contained
    def note_write(self, given: object, frame: FrameType | None, *, appends: bool = False) -> None:
        """`frame` is that of whoever opens or saves the file."""
        path = _path_of(given)
        if path is None or path.startswith((self.link.folder, "/dev/", "/proc/")):
            return
        for listener in self.open_listeners:
            listener(path)
        if not self.session.plan["record_results"]:
            return
        callers: list[tuple[str, int]] = []
        packages: list[str] = []
        sets: list[list[str]] = []
        while frame is not None and len(callers) < _CALLERS_KEPT:
            if self.session.user_code.runs_in(frame):
                callers.append((os.path.abspath(frame.f_code.co_filename), frame.f_lineno))
            elif not callers and (package := package_of(frame)) != "twinrun_probe":
                packages.append(package)
                sets += _sets_in(frame) if len(packages) <= _FRAMES_SEARCHED else ()
            frame = frame.f_back
        self._notes_next_step = True
        self.link.note_provenance(
            "write",
            pid=os.getpid(),
            path=os.path.realpath(path),
            given=path,
            step=self.session.steps_so_far(),
            appends=appends,
            callers=callers,
            packages=sorted(set(packages)),
            sets=sets,
        )

    def note_step(self) -> None:
        """A file that changes after this has grown over several steps."""
        if self._notes_next_step:
            self._notes_next_step = False
            self.link.note_provenance("step", pid=os.getpid(), time=time())

    def _open(
        self, caller: FrameType | None, original: Function, /, *args: Any, **kwargs: Any
    ) -> Any:
        file = original(*args, **kwargs)
        mode = args[1] if len(args) > 1 else kwargs.get("mode", "r")
        if mode.strip("rbt") and not getattr(self._thread, "busy", False):
            self._thread.busy = True
            try:
                self.note_write(args[0] if args else kwargs["file"], caller, appends="a" in mode)
            finally:
                self._thread.busy = False
        return file

    @contained
    def _note_rename(self, old: object, new: object) -> None:
        source, target = _path_of(old), _path_of(new)
        if source is not None and target is not None:
            source, target = os.path.realpath(source), os.path.realpath(target)
            self.link.note_provenance("rename", source=source, target=target)
            for listener in self.rename_listeners:
                listener(source, target)

    def _rename(self, _caller: object, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        # It is noted first, since a move to another disk fails here and goes on as a copy.
        if len(args) == 2 and not any(kwargs.values()):
            self._note_rename(*args)
        return original(*args, **kwargs)
