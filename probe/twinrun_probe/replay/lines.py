"""Follows the user's statements, and records the values that each reads and leaves behind."""

import atexit
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from twinrun_probe.interpreter.patches import Function, Wrapping
from twinrun_probe.session import Session

from .draws import Draws
from .journal import RESULT, RETURN, STATEMENT, JournalPart, Lane, Site, unrecorded
from .statements import MISSING, Mention, Script, Statement, read_script
from .values import OPAQUE, TENSOR, Value

# How often one statement is recorded in each traced step, and in all the other steps together.
_RECORDS_PER_STATEMENT = 100
# Comprehensions are recorded with the statement that holds them.
_INLINE = frozenset(("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"))


class _Call:
    """One call of one of the user's functions. Python calls it as that frame's trace function."""

    def __init__(self, draws: Draws, script: Script, lane: Lane) -> None:
        self.journal, self._draws, self._script, self._lane = draws.journal, draws, script, lane
        self._callers_line = lane.line
        self._statement: Statement | None = None
        # None while the statement is not being recorded.
        self._before: dict[str, tuple[Value, bool]] | None = None

    def __call__(self, frame: FrameType, event: str, argument: object) -> "_Call | None":
        # A forked child has frames of its parent's, and may return into them.
        if self._lane is not self.journal.thread.lane:
            return None
        if event == "line":
            self._line(frame)
        elif event == "return":
            self._return(frame, argument)
        return self

    def _read(self, frame: FrameType, mentions: list[Mention]) -> dict[str, tuple[Value, bool]]:
        """By expression, each with whether it is the very value that the expression names."""
        variables, found, describe = frame.f_locals, {}, self.journal.values.describe
        for mention in mentions:
            thing, exact = mention.value(variables, frame.f_globals)
            if thing is not MISSING and (value := describe(thing)) is not None:
                found[mention.text] = (value, exact)
        return found

    @unrecorded
    def _line(self, frame: FrameType) -> None:
        lane, statement = self._lane, self._script.statements.get(frame.f_lineno)
        self._draws.look(lane)
        if statement is not self._statement:
            self._end(frame, RESULT)
            self._statement = statement
            if statement is not None and lane.admits(statement, _RECORDS_PER_STATEMENT):
                self._before = self._read(frame, statement.mentions[0])
                inputs = [value.named(text) for text, (value, _) in self._before.items()]
                self.journal.emit(lane, self._site(STATEMENT, statement), inputs)
                lane.depth += 1
        lane.line = None if self._before is None else (self._script.file, frame.f_lineno)
        if not lane.generators:
            self._draws.look(lane)

    @unrecorded
    def _return(self, frame: FrameType, value: object) -> None:
        self._draws.look(self._lane)
        recorded = self._before is not None
        self._end(frame, RETURN, value)
        self._lane.line = self._callers_line
        if recorded and self._lane.depth == 0:
            self.journal.flush()

    def _end(self, frame: FrameType, kind: int, returned: object = None) -> None:
        before, statement, self._before = self._before, self._statement, None
        if before is None or statement is None:
            return
        self._lane.depth -= 1
        reads, writes = statement.mentions
        # Nothing shows whether an opaque object has changed, so it counts as changed.
        changeable = [m for m in reads if m.text in before and before[m.text][0].storage]
        outputs = {
            text: value.named(text)
            for text, (value, _) in self._read(frame, changeable).items()
            if value.kind == OPAQUE or value != before[text][0]
        }
        for text, (value, exact) in self._read(frame, writes).items():
            outputs[text] = value.named(text, whole=exact and value.kind != TENSOR)
        if returned is not None and (result := self.journal.values.describe(returned)) is not None:
            outputs["return"] = result.named("the result", whole=result.kind != TENSOR)
        self.journal.emit(self._lane, self._site(kind, statement), (), list(outputs.values()))

    def _site(self, kind: int, statement: Statement) -> Site:
        return Site(kind, "", self._script.file, statement.line, unordered=statement.unordered)


class Lines(JournalPart):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._draws = session.part(Draws)
        # Called with the lane when a thread enters the user's code from outside it.
        self.entry_listeners: list[Callable[[Lane], object]] = []
        # By a code object's file name. Every call of a Python function looks here.
        self._scripts: dict[str, Script | None] = {}
        scripts = self._scripts

        def on_call(frame: FrameType, _event: str, _argument: object) -> Any:
            return self._enter(frame) if scripts.get(frame.f_code.co_filename, True) else None

        self._on_call: Function = on_call

    def install(self) -> None:
        self.session.imports.listeners.append(self._around_library_import)
        threading.settrace(self._on_call)
        atexit.register(self.stop)  # This runs before the interpreter takes modules apart.
        self.start()

    def start(self) -> None:
        sys.settrace(self._on_call)

    def stop(self) -> None:
        sys.settrace(None)

    def wrap_callbacks(self, make: Wrapping) -> None:
        """Wraps the functions that the interpreter calls."""
        self._on_call = make(self._on_call)
        _Call.__call__ = make(_Call.__call__)  # type: ignore[method-assign]
        threading.settrace(self._on_call)

    def script(self, frame: FrameType) -> Script | None:
        if (path := frame.f_code.co_filename) not in self._scripts:
            self._scripts[path] = read_script(self.session.user_code, path)
        return self._scripts[path]

    @unrecorded
    def _enter(self, frame: FrameType) -> _Call | None:
        if (script := self.script(frame)) is None or frame.f_code.co_name in _INLINE:
            return None
        lane = self.journal.thread.lane
        for listener in self.entry_listeners if lane.depth == 0 else ():
            listener(lane)
        return _Call(self._draws, script, lane)

    def _around_library_import(self, starting: bool) -> None:
        # Tracing would double the time of an import, and its draws are not the script's. The line
        # may go on to draw, as when NumPy loads its generator on first use.
        self.stop()
        self._draws.look_now(afresh=not starting)
        if not starting:
            self.start()
