"""Assertions for a test suite. This is not a plugin, so it changes nothing in pytest itself."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._audits import Folder, check, diff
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


def assert_equivalent(
    before: Command,
    command: Command | None = None,
    /,
    *,
    folder: Folder = ".",
    **options: Unpack[Options],
) -> Report:
    """Fails, with the report, unless `twinrun.diff` finds BITWISE or ROUNDING.

    With `allow_rounding=False`, only BITWISE passes.
    """
    __tracebackhide__ = True
    options.setdefault("allow_rounding", True)
    report = diff(before, command, folder=folder, progress=False, **options)
    if not report:
        raise AssertionError(str(report))
    return report
