"""A report, with the ways to show and keep it."""

import dataclasses
import html
import os
from collections.abc import Mapping
from typing import Any

from . import _json, _program, messages


@dataclasses.dataclass(repr=False)
class Report(messages.Report):
    """The Report message. It prints as in a terminal, and a notebook shows it with its plots.

    It is true only if the verdict is IDENTICAL, so `assert twinrun.check(...)` can fail.
    A diff with `allow_rounding` is true for ROUNDING too.
    """

    def __post_init__(self) -> None:
        self._variables: Mapping[str, str] = {}
        self._text = self.headline

    def _run(self, command: str, *flags: str) -> str:
        return _program.run(command, self.job, *flags, variables=self._variables)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Saves the report as HTML, Markdown, CSV, JSON or text, by the path's suffix."""
        self._run("show", f"--output={os.fspath(path)}")

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        pdf: bool = False,
        source: bool = False,
        logs: bool = False,
        reproducers: bool = False,
    ) -> None:
        """Writes signed evidence, as `twinrun export` does."""
        wanted = {"--pdf": pdf, "--source": source, "--logs": logs, "--reproducers": reproducers}
        self._run("export", f"--output={os.fspath(path)}", *filter(wanted.get, wanted))

    def __bool__(self) -> bool:
        if self.agreement == "ROUNDING":
            return self.diff is not None and self.diff.allow_rounding
        return self.verdict == "IDENTICAL" and (self.diagnosis is None or self.diagnosis.complete)

    def __getstate__(self) -> dict[str, Any]:
        # A pickle must not hold a token.
        kept = {name: value for name, value in self._variables.items() if name != "TWINRUN_TOKEN"}
        return vars(self) | {"_variables": kept}

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str | None:
        try:
            page = self._run("show", "--format=html")
        except _program.Error:
            return None  # The job has been deleted, and the text is still here.
        # A frame keeps the page's styles and the notebook's apart.
        style = "width: 100%; height: 44rem; border: 0; resize: vertical"
        quoted = html.escape(page)
        return f'<iframe title="twinrun" sandbox style="{style}" srcdoc="{quoted}"></iframe>'


def report_of(fields: Mapping[str, Any], variables: Mapping[str, str]) -> Report:
    """Builds a report. `variables` is the environment in which the program finds its job."""
    report = _json.read(Report, fields)
    report._variables = variables
    report._text = report._run("show").rstrip()
    return report
