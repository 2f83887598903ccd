"""Follows the user's statements, and records the values that each reads and leaves behind."""

from collections.abc import Callable
from types import FrameType
from typing import NamedTuple

from twinrun_probe.session import Session

from .draws import Draws
from .journal import RESULT, RETURN, STATEMENT, JournalPart, Lane, Site, unrecorded
from .statements import MISSING, Mention, Script, Statement
from .tracer import Tracer
from .values import LIBRARY, OPAQUE, TENSOR, Value

# How often one statement is recorded in each traced step, and in all the other steps together.
_RECORDS_PER_STATEMENT = 100


class _Read(NamedTuple):
    value: Value
    name: str
    # It is the very value that the expression names, and not the last part that could be followed.
    exact: bool


class _Call:
    """One call of one of the user's functions. It gets the events of that frame."""

    def __init__(self, draws: Draws, script: Script, lane: Lane) -> None:
        self.journal, self._draws, self._script, self._lane = draws.journal, draws, script, lane
        self._callers_line = lane.line
        self._statement: Statement | None = None
        # None while the statement is not being recorded.
        self._before: dict[str, _Read] | None = None

    def __call__(self, frame: FrameType, event: str, argument: object) -> None:
        # A forked child has frames of its parent's, and may return into them.
        if self._lane is not self.journal.thread.lane:
            return
        if event == "line":
            self._line(frame)
        elif event == "return":
            self._return(frame, argument)

    def _read(self, frame: FrameType, mentions: list[Mention]) -> dict[str, _Read]:
        variables, found, describe = frame.f_locals, {}, self.journal.values.describe
        for mention in mentions:
            thing, exact = mention.value(variables, frame.f_globals)
            if thing is not MISSING and (value := describe(thing)) is not None:
                named = mention.as_far_as_known(frame) if value.kind == LIBRARY else mention
                found[mention.text] = _Read(value, named.text, exact)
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
                inputs = [read.value.named(read.name) for read in self._before.values()]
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
        changeable = [m for m in reads if m.text in before and before[m.text].value.storage]
        outputs = {
            text: value.named(name)
            for text, (value, name, _) in self._read(frame, changeable).items()
            if value.kind in (OPAQUE, LIBRARY) or value != before[text].value
        }
        for text, (value, name, exact) in self._read(frame, writes).items():
            outputs[text] = value.named(name, whole=exact and value.kind != TENSOR)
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

    def install(self) -> None:
        tracer = self.session.part(Tracer)
        tracer.listeners.append(self._enter)
        # A library's draws as it loads are not the script's. The line may go on to draw, as when
        # NumPy loads its generator on first use.
        tracer.import_listeners.append(lambda starting: self._draws.look_now(afresh=not starting))

    @unrecorded
    def _enter(self, _frame: FrameType, script: Script) -> _Call:
        lane = self.journal.thread.lane
        for listener in self.entry_listeners if lane.depth == 0 else ():
            listener(lane)
        return _Call(self._draws, script, lane)
