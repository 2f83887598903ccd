"""Follows the user's statements, and records the values that each reads and leaves behind."""

import atexit
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from .. import patches
from . import draws, journal, marks, statements
from .journal import Lane, Site
from .marks import Mark
from .statements import Mention, Script, Statement

# How often one statement is recorded in each traced step, and in all the other steps together.
_RECORDS_PER_STATEMENT = 100
# Their statement speaks for them.
_INLINE = frozenset(("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"))

# Called with the lane when a thread enters the user's code from outside it.
entry_listeners: list[Callable[[Lane], object]] = []


def _marks(frame: FrameType, mentions: list[Mention]) -> dict[str, tuple[Mark, bool]]:
    """By expression, each with whether it is the very value that the expression names."""
    variables, found = frame.f_locals, {}
    for mention in mentions:
        value, exact = mention.value(variables, frame.f_globals)
        if value is not statements.MISSING and (mark := marks.mark(value)) is not None:
            found[mention.text] = (mark, exact)
    return found


class _Call:
    """One call of one of the user's functions."""

    def __init__(self, script: Script, lane: Lane) -> None:
        self._script = script
        self._lane = lane
        self._callers_place = lane.place
        self._statement: Statement | None = None
        # None while the statement is not being recorded.
        self._before: dict[str, tuple[Mark, bool]] | None = None

    def __call__(self, frame: FrameType, event: str, argument: object) -> "_Call | None":
        # A forked child has frames of its parent's, and may return into them.
        if self._lane is not journal.lane():
            return None
        if event == "line":
            self._line(frame)
        elif event == "return":
            self._return(frame, argument)
        return self

    @journal.contained
    def _line(self, frame: FrameType) -> None:
        lane, statement = self._lane, self._script.statements.get(frame.f_lineno)
        draws.look(lane)
        if statement is not self._statement:
            self._end(frame, journal.RESULT)
            self._statement = statement
            if statement is not None and lane.admits(statement, _RECORDS_PER_STATEMENT):
                self._start(frame, statement)
        lane.place = None if self._before is None else (self._script.file, frame.f_lineno)
        if not lane.generators:
            draws.look(lane)

    @journal.contained
    def _return(self, frame: FrameType, value: object) -> None:
        draws.look(self._lane)
        recorded = self._before is not None
        self._end(frame, journal.RETURN, value)
        self._lane.place = self._callers_place
        if recorded and self._lane.depth == 0:
            journal.flush()

    def _start(self, frame: FrameType, statement: Statement) -> None:
        self._before = _marks(frame, statement.mentions[0])
        inputs = [mark.json(text) for text, (mark, _) in self._before.items()]
        self._lane.emit(self._site(journal.STATEMENT, statement), inputs)
        self._lane.depth += 1

    def _end(self, frame: FrameType, kind: int, returned: object = None) -> None:
        before, statement, self._before = self._before, self._statement, None
        if before is None or statement is None:
            return
        self._lane.depth -= 1
        reads, writes = statement.mentions
        # Nothing shows whether an opaque object has changed.
        changeable = [m for m in reads if m.text in before and before[m.text][0].storage]
        outputs = {
            text: mark.json(text)
            for text, (mark, _) in _marks(frame, changeable).items()
            if mark.kind == marks.OPAQUE or mark != before[text][0]
        }
        for text, (mark, exact) in _marks(frame, writes).items():
            outputs[text] = mark.json(text, whole=exact and mark.kind != marks.TENSOR)
        if returned is not None and (result := marks.mark(returned)) is not None:
            outputs["return"] = result.json("the result", whole=result.kind != marks.TENSOR)
        self._lane.emit(self._site(kind, statement), (), list(outputs.values()))

    def _site(self, kind: int, statement: Statement) -> Site:
        return Site(kind, "", self._script.file, statement.line, unordered=statement.unordered)


# By a code object's file name. Every call of a Python function looks here.
_scripts: dict[str, Script | None] = {}


@journal.contained
def _enter(frame: FrameType) -> _Call | None:
    path = frame.f_code.co_filename
    script = _scripts[path] = statements.script(path)
    if script is None or frame.f_code.co_name in _INLINE:
        return None
    lane = journal.lane()
    for listener in entry_listeners if lane.depth == 0 else ():
        listener(lane)
    return _Call(script, lane)


def _on_call(frame: FrameType, _event: str, _argument: object) -> Any:
    return _enter(frame) if _scripts.get(frame.f_code.co_filename, True) else None


def start() -> None:
    sys.settrace(_on_call)


def stop() -> None:
    sys.settrace(None)


@journal.contained
def _pass_over_draws() -> None:
    """The line may go on to draw, as when NumPy loads its generator on first use."""
    journal.lane().generators = {}
    draws.look(journal.lane())


def _around_library_import(starting: bool) -> None:
    # Tracing would double the time of an import, and its draws are not the script's.
    if starting:
        stop()
        journal.contained(draws.look)(journal.lane())
    else:
        _pass_over_draws()
        start()


def wrap_callbacks(make: Callable[[patches.Function], patches.Function]) -> None:
    """Those that the interpreter calls."""
    global _on_call
    _on_call = make(_on_call)
    _Call.__call__ = make(_Call.__call__)  # type: ignore[method-assign]
    threading.settrace(_on_call)


def install() -> None:
    patches.import_listeners.append(_around_library_import)
    threading.settrace(_on_call)
    atexit.register(stop)  # Before the interpreter takes this module's globals apart.
    start()
