"""Records the calls of each cause in the catalogue, and the files that the script opens."""

import functools
from collections.abc import Callable
from types import CodeType
from typing import Any

from twinrun_probe.causes.catalogue import CAUSES, UninitialisedMemory
from twinrun_probe.causes.cause import Cause, Request
from twinrun_probe.results.writes import Writes
from twinrun_probe.session import Session

from . import values
from .journal import RECORD, SOURCE, JournalPart, Site, unrecorded
from .tracer import Tracer

_RECORDS_PER_SITE = 100


class Sources(JournalPart):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._callees: dict[tuple[CodeType, int], str] = {}

    def install(self) -> None:
        self.session.part(Writes).open_listeners.append(self._record_write)
        for cause in (self.session.part(cause) for cause in CAUSES if cause.kind):
            cause.listen(functools.partial(self._listen, cause))

    def _listen(self, cause: Cause, request: Request, answer: Callable[[], Any]) -> Any:
        result = answer()
        if result is not None:
            self._record(cause, request, result)
        return result

    def _site(self, cause: Cause, request: Request) -> Site:
        frame = request.frame
        if (key := (frame.f_code, frame.f_lasti)) not in self._callees:
            script = self.session.part(Tracer).script(frame)
            self._callees[key] = script.callee(frame) if script else ""
        file = self.session.user_code.file(frame.f_code.co_filename) or ""
        name, kind = self._callees[key] or request.name + "()", f"KIND_{cause.kind}"
        return Site(SOURCE, name, file, frame.f_lineno, source=kind, indirect=request.indirect)

    @unrecorded
    def _record(self, cause: Cause, request: Request, result: Any) -> None:
        lane, site = self.journal.thread.lane, self._site(cause, request)
        if not lane.admits(site, 1 if cause.is_hazard else _RECORDS_PER_SITE):
            return None
        if cause.is_hazard:
            return self.journal.emit(lane, site)
        if not isinstance(cause, UninitialisedMemory):
            value = self.journal.values.plain(cause.shown(result))
        elif "empty" in site.name:
            value = values.Value(values.UNDEFINED, "", result.__array_interface__["data"][0])
        else:  # An extension has asked for the memory, and fills it.
            return None
        return self.journal.emit(lane, site, (), [value.named("", whole=True)])

    @unrecorded
    def _record_write(self, path: str) -> None:
        if (lane := self.journal.thread.lane).line is not None:
            site = Site(RECORD, "write", *lane.line)
            self.journal.emit(lane, site, [values.file(path).named("")])
