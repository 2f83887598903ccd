"""Runs twinrun on a copy of jobs/, for one part of the self-test."""

import dataclasses
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
PYTHON = os.path.abspath(sys.executable)
# A command that is interrupted then has the rest of the eight minutes to end its runs.
_SECONDS_FOR_A_PART = 460


@dataclasses.dataclass
class Result:
    test: str
    device: str
    # "passed", "failed", "skipped", or "measured" for a figure that has no right value.
    outcome: str
    detail: str
    figures: dict[str, float] = dataclasses.field(default_factory=dict)


class PartError(Exception):
    """A part cannot go on."""


def summary(report: Any) -> str:
    cause = report.get("cause", {})
    blamed = (
        f"; {cause['file']}:{cause['line']} {cause['summary']}; {cause['fix']}" if cause else ""
    )
    tail = report.get("obstacle", {}).get("stderr_tail", "").strip()
    return f"{report['headline']}{blamed}" + (f"\n{tail}" if tail else "")


class Harness:
    def __init__(self, program: str, folder: Path, device: str) -> None:
        self.device, self.jobs = device, folder / "jobs"
        self._program, self._deadline = program, time.monotonic() + _SECONDS_FOR_A_PART
        self._environment = os.environ | {"TWINRUN_HOME": str(folder / "home")}
        self._environment.pop("TWINRUN_SERVER", None)
        shutil.copytree(HERE / "jobs", self.jobs)
        # The wheel may be in another environment than the Python that is tested.
        if (prefix := HERE.parents[2]).name == "_prefix":
            left_out = shutil.ignore_patterns("_prefix", "__pycache__")
            shutil.copytree(prefix.parent, self.jobs / "twinrun", ignore=left_out)

    def run(self, *command: str) -> str:
        """Returns what it prints, which must be something."""
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command, cwd=self.jobs, env=self._environment, stdout=pipe, stderr=pipe, text=True
        ) as process:
            try:
                out, errors = process.communicate(timeout=self._deadline - time.monotonic())
            except subprocess.TimeoutExpired:
                process.send_signal(signal.SIGINT)
                errors = process.communicate()[1]
                raise PartError(f"it was ended after eight minutes\n{errors[-2000:]}") from None
        if not out:
            raise PartError(errors.strip()[-4000:])
        return out

    def twinrun(self, *arguments: str) -> str:
        return self.run(self._program, *arguments)

    def audit(self, audit: str, flags: list[str], *script: str) -> Any:
        return json.loads(self.twinrun(audit, "--json", *flags, "--", PYTHON, *script))

    def diff(self, *sides: list[str]) -> Any:
        commands = (shlex.join([PYTHON, *side]) for side in sides)
        return json.loads(self.twinrun("diff", "--json", *commands))

    def blames(self, report: Any, kind: str, words: str) -> bool:
        """Whether the first cause is a confirmed one of that kind, at a line with those words."""
        cause = report.get("cause", {})
        if cause.get("kind") != f"KIND_{kind}" or not cause["confirmed"]:
            return False
        return words in (self.jobs / cause["file"]).read_text().splitlines()[cause["line"] - 1]

    def result(self, test: str, passed: bool, success: str, report: Any) -> Result:
        if passed:
            return Result(test, self.device, "passed", success)
        return Result(test, self.device, "failed", summary(report))
