"""The audits.

`command` is a line or a list of words, and runs in `folder`. In it, `python` is this Python. The
options are the keys of a job spec. With TWINRUN_SERVER set, the job goes to that server.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

from . import _json, _program
from ._json import Command
from ._report import Report, report_of
from .messages import Options

if TYPE_CHECKING:
    from typing_extensions import Unpack

Folder = str | os.PathLike[str]


def _is_this_python(path: str | None) -> bool:
    # A virtual environment's Python is a link to the base Python, so the folder must match too.
    return (
        path is not None
        and os.path.dirname(path) == os.path.dirname(sys.executable)
        and os.path.samefile(path, sys.executable)
    )


def _with_this_python(command: Command) -> Command:
    if isinstance(command, str):
        return re.sub(r"^\s*python(?=\s|$)", lambda _: shlex.quote(sys.executable), command)
    return [sys.executable, *command[1:]] if list(command[:1]) == ["python"] else command


def _audit(
    audit: str,
    command: Command,
    folder: Folder,
    progress: bool,
    options: Mapping[str, object],
    *flags: str,
) -> Report:
    # The report finds its job through these, even if the folder or environment changes later.
    where = {"TWINRUN_SERVER": os.environ.get("TWINRUN_SERVER", "")}
    for name in ("TWINRUN_HOME", "TWINRUN_TOKEN_FILE", "TWINRUN_CA"):
        where[name] = os.path.abspath(path) if (path := os.environ.get(name)) else ""
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)])
    if not where["TWINRUN_SERVER"] and not _is_this_python(shutil.which("python", path=path)):
        command = _with_this_python(command)
        if "before" in options:
            options = {**options, "before": _with_this_python(cast(Command, options["before"]))}
    ended = _program.execute(
        *("submit", "-", "--json", *flags),
        variables=where | {"PATH": path},
        folder=folder,
        given=_json.spec_of(audit, command, options),
        progress=progress,
    )
    if not ended.output:
        raise ended.error()
    report = report_of(json.loads(ended.output), where)
    # The command can fail after an IDENTICAL verdict, as when the baseline cannot be saved.
    if report and ended.code != 0:
        raise ended.error()
    return report


def check(
    command: Command = (),
    *,
    folder: Folder = ".",
    progress: bool = True,
    **options: Unpack[Options],
) -> Report:
    """Runs the command twice, and names the step, the line and the fix if the runs differ."""
    return _audit("check", command, folder, progress, options)


def resume(
    command: Command = (),
    *,
    folder: Folder = ".",
    progress: bool = True,
    **options: Unpack[Options],
) -> Report:
    """Kills a run and starts it again, and names the state that its checkpoint loses."""
    return _audit("resume", command, folder, progress, options)


def diagnose(
    command: Command = (),
    *,
    folder: Folder = ".",
    progress: bool = True,
    **options: Unpack[Options],
) -> Report:
    """Finds which settings the command needs, their cost, and what else changes its bits."""
    return _audit("diagnose", command, folder, progress, options)


def diff(
    before: Command,
    command: Command | None = None,
    /,
    *,
    folder: Folder = ".",
    progress: bool = True,
    **options: Unpack[Options],
) -> Report:
    """Tells whether two commands differ by more than rounding, and where.

    With `revisions` or `workers`, one command can stand for both.
    """
    if command is None:
        return _audit("diff", before, folder, progress, options)
    return _audit("diff", command, folder, progress, {**options, "before": before})


def seeds(
    command: Command = (),
    *,
    folder: Folder = ".",
    progress: bool = True,
    slots: int = 0,
    **options: Unpack[Options],
) -> Report:
    """Compares variants against the noise between seeds, with `slots` runs at once."""
    return _audit(
        "seeds", command, folder, progress, options, *([f"--slots={slots}"] if slots else [])
    )
