"""Runs the `twinrun` program that came with this package."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

# A wheel holds the program. In a checkout it is installed in the environment.
_PACKAGED = Path(__file__).resolve().parent / "_prefix"
PROGRAM = (_PACKAGED if _PACKAGED.exists() else Path(sys.prefix)) / "bin/twinrun"


class Error(Exception):
    """twinrun could not do what was asked. An audit that fails is no error, but INCONCLUSIVE."""

    __module__ = "twinrun"


def run(
    *arguments: str,
    variables: Mapping[str, str],
    folder: str | os.PathLike[str] = ".",
    given: str = "",
    progress: bool = False,
) -> str:
    """Returns its output. `variables` are added to the environment, and `given` is its input."""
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
                    if progress:
                        print(last, end="", file=sys.stderr, flush=True)
            except BaseException:
                # A notebook's interrupt reaches this process alone.
                process.send_signal(signal.SIGINT)
                process.communicate()
                raise
        stdout.seek(0)
        output = stdout.read().decode()
    if process.returncode != 0 and not output:
        message = last.strip().removeprefix("twinrun: ").removeprefix("the spec:1: ")
        raise Error(message or f"it ended with {process.returncode}")
    return output
