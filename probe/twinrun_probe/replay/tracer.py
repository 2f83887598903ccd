"""Shares Python's one trace function among the parts that follow the user's lines."""

import atexit
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from twinrun_probe.interpreter.patches import Function, Wrapping
from twinrun_probe.session import Part, Session

from .statements import Script, read_script

# Comprehensions are followed as a part of the statement that holds them.
_INLINE = frozenset(("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"))

# It gets each event of one frame, as a trace function does.
Follower = Callable[[FrameType, str, object], object]


class _Frame:
    def __init__(self, followers: list[Follower]) -> None:
        self._followers = followers

    def __call__(self, frame: FrameType, event: str, argument: object) -> "_Frame":
        for follower in self._followers:
            follower(frame, event, argument)
        return self


class Tracer(Part):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        # Each is asked, as one of the user's functions is entered, for a follower of that call.
        self.listeners: list[Callable[[FrameType, Script], Follower | None]] = []
        # Called with True before a library is imported, and with False after it.
        self.import_listeners: list[Callable[[bool], object]] = []
        # By a code object's file name. Every call of a Python function looks here.
        self._scripts: dict[str, Script | None] = {}
        self._is_on = False
        scripts = self._scripts

        def on_call(frame: FrameType, _event: str, _argument: object) -> Any:
            return self._enter(frame) if scripts.get(frame.f_code.co_filename, True) else None

        self._on_call: Function = on_call

    def install(self) -> None:
        self.session.imports.listeners.append(self._around_library_import)
        atexit.register(self.stop)  # This runs before the interpreter takes modules apart.

    def start(self) -> None:
        """Traces new threads, and this one from its present line on."""
        self._is_on = True
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            frame.f_trace, frame = frame.f_trace or self._enter(frame), frame.f_back
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def stop(self) -> None:
        self._is_on = False
        threading.settrace(None)
        sys.settrace(None)

    def wrap_callbacks(self, make: Wrapping) -> None:
        """Wraps the functions that the interpreter calls."""
        self._on_call = make(self._on_call)
        _Frame.__call__ = make(_Frame.__call__)  # type: ignore[method-assign]
        if self._is_on:
            threading.settrace(self._on_call)

    def script(self, frame: FrameType) -> Script | None:
        if (path := frame.f_code.co_filename) not in self._scripts:
            self._scripts[path] = read_script(self.session.user_code, path)
        return self._scripts[path]

    def _enter(self, frame: FrameType) -> _Frame | None:
        if (script := self.script(frame)) is None or frame.f_code.co_name in _INLINE:
            return None
        followers = [found for listener in self.listeners if (found := listener(frame, script))]
        return _Frame(followers) if followers else None

    def _around_library_import(self, starting: bool) -> None:
        # Tracing would double the time of an import.
        if self._is_on:
            sys.settrace(None)
            for listener in self.import_listeners:
                listener(starting)
            sys.settrace(None if starting else self._on_call)
