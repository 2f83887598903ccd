"""Records the calls that let timing decide an order."""

from types import FrameType

from .. import concurrency
from . import journal, sources


@journal.contained
def _record(kind: str, frame: FrameType, name: str) -> None:
    lane, site = journal.lane(), sources.site(kind, frame, name)
    if lane.admits(site, 1):
        lane.emit(site)


def install() -> None:
    concurrency.install()
    concurrency.listeners.append(_record)
