"""Leaves notes for `twinrun_results`, which reads the run's files once the run is over."""

import json
import os
from collections.abc import Callable

from .. import run

_PATH = os.path.join(run.FOLDER, "provenance")

# Gives how many steps this thread has taken. Until torch is loaded there are none.
steps_so_far: Callable[[], int] = lambda: 0  # noqa: E731


def note(kind: str, **fields: object) -> None:
    """One write for each, so that the notes of different processes never mix."""
    if not run.RECORDS_RESULTS:
        return
    fd = os.open(_PATH, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        os.write(fd, (json.dumps({"kind": kind, **fields}) + "\n").encode())
    finally:
        os.close(fd)
