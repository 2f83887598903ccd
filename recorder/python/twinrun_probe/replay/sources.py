"""Records the results of calls that need not repeat, such as those for entropy and the time."""

from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from .. import places, unrepeatable
from ..results import writes
from ..unrepeatable import Request
from . import journal, marks, statements
from .journal import Site
from .marks import Mark

_RECORDS_PER_SITE = 100

_names: dict[tuple[CodeType, int], str] = {}


def site(kind: str, frame: FrameType, fallback: str, *, indirect: bool = False) -> Site:
    """The call that the user's frame is making."""
    key = (frame.f_code, frame.f_lasti)
    if key not in _names:
        _names[key] = statements.callee(frame)
    name, file = _names[key] or fallback + "()", places.user_file(frame.f_code.co_filename) or ""
    return Site(journal.SOURCE, name, file, frame.f_lineno, "", "", f"KIND_{kind}", indirect)


@journal.contained
def _record(request: Request, result: Any) -> None:
    lane = journal.lane()
    where = site(request.kind, request.frame, request.name, indirect=request.indirect)
    if not lane.admits(where, _RECORDS_PER_SITE):
        return
    if request.kind == "UNINITIALISED_MEMORY":
        if "empty" not in where.name:  # An extension has asked for it, and fills it.
            return
        mark = Mark(marks.UNDEFINED, "", result.__array_interface__["data"][0])
    elif request.kind == "FILE_ORDER":
        mark = marks.scalar([getattr(entry, "name", entry) for entry in result])
    else:
        mark = marks.scalar(result)
    lane.emit(where, (), [mark.json("", whole=True)])


def _listen(request: Request, answer: Callable[[], Any]) -> Any:
    result = answer()
    if result is not None:
        _record(request, result)
    return result


@journal.contained
def _record_write(path: str) -> None:
    lane = journal.lane()
    if lane.place is not None:
        lane.emit(Site(journal.RECORD, "write", *lane.place), [marks.file(path).json("")])


def install() -> None:
    writes.open_listeners.append(_record_write)
    for kind in ("ENTROPY", "CLOCK", "PROCESS_ID", "FILE_ORDER", "UNINITIALISED_MEMORY"):
        unrepeatable.listen(kind, _listen)
