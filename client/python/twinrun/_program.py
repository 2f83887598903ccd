"""Runs the `twinrun` program that came with this package."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

# A wheel holds the program. In a checkout it is installed in the environment.
_PACKAGED = Path(__file__).resolve().parent / "_prefix"
PROGRAM = (_PACKAGED if _PACKAGED.exists() else Path(sys.prefix)) / "bin/twinrun"


class Error(Exception):
    """twinrun could not do what was asked. An audit that fails is no error, but INCONCLUSIVE."""

    __module__ = "twinrun"


class Ended(NamedTuple):
    code: int
    output: str
    last_note: str

    def error(self) -> Error:
        message = self.last_note.strip().removeprefix("twinrun: ").removeprefix("the spec:1: ")
        return Error(message or f"it ended with {self.code}")


def _is_failing(process: subprocess.Popen[str]) -> bool:
    """Whether the line just read was an error, which is raised and so need not be printed."""
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(0.1)
    return process.returncode == 2


def execute(
    *arguments: str,
    variables: Mapping[str, str],
    folder: str | os.PathLike[str] = ".",
    given: str = "",
    progress: bool = False,
) -> Ended:
    """Runs the program with `variables` added to its environment and `given` as its stdin."""
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout:
        stdin.write(given.encode(errors="surrogateescape"))
        stdin.seek(0)
        if not os.path.isdir(folder):
            raise Error(f"{folder} is not a folder. Name the one that the command runs in.")
        with subprocess.Popen(
            [PROGRAM, *arguments],
            cwd=folder,
            env={**os.environ, **variables},
            stdin=stdin,
            stdout=stdout,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        ) as process:
            last = ""
            try:
                for last in process.stderr or ():
                    if progress and not _is_failing(process):
                        print(last, end="", file=sys.stderr, flush=True)
            except BaseException:
                # The interrupt may have reached only this process, so pass it on.
                process.send_signal(signal.SIGINT)
                process.communicate()
                raise
        stdout.seek(0)
        return Ended(process.returncode, stdout.read().decode(), last)


def run(
    *arguments: str,
    variables: Mapping[str, str],
    folder: str | os.PathLike[str] = ".",
    given: str = "",
) -> str:
    """The output of a command that must succeed."""
    ended = execute(*arguments, variables=variables, folder=folder, given=given)
    if ended.code != 0:
        raise ended.error()
    return ended.output
