"""Starts the `twinrun` program that came with this package."""

import importlib.util
import os
import signal
import sys

from ._program import PROGRAM

# The commands that run a Python script, each with the packages of which it needs at least one.
_NEEDS = {
    "demo": ["torch"],
    "selftest": ["torch", "jax"],
    "send": ["comet_ml", "mlflow", "tensorboard"],
}


def main() -> None:
    arguments = sys.argv[1:]
    names_python = any(argument.startswith("--python") for argument in arguments)
    needs = _NEEDS.get(arguments[0], []) if arguments else []
    if not names_python and any(map(importlib.util.find_spec, needs)):
        arguments += ["--python", sys.executable]
    # Python ignores these signals, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(PROGRAM, ["twinrun", *arguments])


if __name__ == "__main__":
    main()
