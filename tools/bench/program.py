"""Runs the benchmarks' scripts under `twinrun check`."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

SCRIPTS = Path(__file__).resolve().parent / "scripts"


class Row(NamedTuple):
    """One figure with a target, which is the most that it may be."""

    what: str
    figure: float
    target: float
    unit: str = "x"


class Twinrun:
    def __init__(self, prefix: Path, home: Path) -> None:
        self.prefix = prefix
        self.home = home

    def output(self, *arguments: str, folder: Path = SCRIPTS, codes: Sequence[int] = (0, 1)) -> str:
        command = [str(self.prefix / "bin/twinrun"), *arguments]
        environment = os.environ | {"TWINRUN_HOME": str(self.home)}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode not in codes:
            sys.exit(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def check(self, *arguments: str, folder: Path = SCRIPTS) -> Any:
        return json.loads(self.output("check", "--json", "--no-explain", *arguments, folder=folder))

    def printed_by_twins(self, *script: object, flags: Sequence[str] = ()) -> list[Any]:
        """The last line of each, which is JSON. The twins take no looks, and keep no snapshots."""
        report = self.check("--as-is", "--to-end", *flags, "--", sys.executable, *map(str, script))
        assert report["verdict"] == "IDENTICAL", report["headline"]
        logs = (self.output("logs", report["job"], "--run", run["name"]) for run in report["runs"])
        return [json.loads(log.splitlines()[-1]) for log in logs]
