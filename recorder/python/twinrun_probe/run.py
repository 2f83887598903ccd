"""The probe's line to the worker: the run's configuration, notes, and the step to stop at."""

import contextlib
import json
import mmap
import os
import sys
import time
from collections.abc import Callable
from typing import Any

FOLDER = os.environ["TWINRUN_PROBE_FOLDER"]

with open(os.path.join(FOLDER, "config.json"), encoding="utf-8") as _file:
    # A twinrun.v1.ProbeConfig.
    CONFIG: dict[str, Any] = json.load(_file)

with open(os.path.join(FOLDER, "stop"), "rb") as _stop_file:
    _stop = memoryview(mmap.mmap(_stop_file.fileno(), 8, access=mmap.ACCESS_READ)).cast("q")

# Python has read it by now, and a script that sets it later changes nothing.
HASH_SEED = os.environ.get("PYTHONHASHSEED") or "random"

# Whether each step records the state that goes into it, as the first always does.
RECORDS_STARTS: bool = CONFIG["plan"]["record_starts"]

# Whether evaluation is recorded, and the run's files are read once it is over.
RECORDS_RESULTS: bool = CONFIG["plan"]["record_results"]

IS_LIGHT: bool = CONFIG["plan"]["level"] == "LEVEL_LIGHT"
_STEPS_PER_FULL_STEP = 16

# The probe's own readings are none of the script's, so this is taken before the clocks are watched.
now_ns = time.perf_counter_ns

# Called before the process waits for the worker to end it.
stop_listeners: list[Callable[[], object]] = []

_MAX_TEXT = 2000
_sent: set[str] = set()


def stop_after() -> int:
    """The step to stop at, or 0. The worker may set it at any time."""
    return _stop[0]


def before_stopping() -> None:
    for listener in stop_listeners:
        listener()
    for output in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            output.flush()


def is_round_step(step: int) -> bool:
    """Whether it is one of those at which all state is recorded, at any level."""
    return step <= 1 or step % _STEPS_PER_FULL_STEP == 0


def is_full_step(step: int) -> bool:
    """Whether the step records gradients, parameters, buffers and optimizer state."""
    return not IS_LIGHT or is_round_step(step)


def send(**note: object) -> None:
    """Appends a twinrun.v1.ProbeNote to the notes, unless this process already has."""
    line = json.dumps({"pid": os.getpid(), **note}, ensure_ascii=False) + "\n"
    if line in _sent:
        return
    _sent.add(line)
    fd = os.open(os.path.join(FOLDER, "notes"), os.O_WRONLY | os.O_APPEND)
    try:
        os.write(fd, line.encode(errors="replace"))
    finally:
        os.close(fd)


def observe(kind: str, **fields: str | int) -> None:
    """Sends a twinrun.v1.Observation. `kind` lacks the prefix KIND_."""
    cut = {k: v[:_MAX_TEXT] if isinstance(v, str) else v for k, v in fields.items()}
    send(observation={"kind": f"KIND_{kind}", **cut})


def script_name() -> str:
    """The file that this process runs, for messages and stream keys."""
    return os.path.basename(sys.argv[0]) if sys.argv and sys.argv[0] != "-c" else "python"
