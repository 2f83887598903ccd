"""Assertions for a test suite. This is not a plugin, so it changes nothing in pytest itself."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._audits import Folder, check
from ._json import Command
from ._report import Report
from .messages import Options

if TYPE_CHECKING:
    from typing_extensions import Unpack


def assert_reproducible(
    command: Command, *, folder: Folder = ".", **options: Unpack[Options]
) -> Report:
    """Fails, with the report, unless `twinrun.check` finds the command IDENTICAL."""
    __tracebackhide__ = True
    report = check(command, folder=folder, progress=False, **options)
    if not report:
        raise AssertionError(str(report))
    return report
