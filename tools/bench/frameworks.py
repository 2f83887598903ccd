"""What recording adds to a step in TensorFlow and in JAX."""

import json
import statistics
from collections.abc import Iterator

from program import Row, Twinrun

# JAX is several times as slow on a CPU.
TURNS = {"tensorflow": 20, "jax": 4}


def time_added(twinrun: Twinrun) -> Iterator[Row]:
    for name in TURNS:
        command = (str(twinrun.prefix / f"bin/python-{name}"), "resnet_arrays.py", str(TURNS[name]))
        flags = ("--as-is", "--to-end", "--training-only", f"--env=KERAS_BACKEND={name}")
        report = twinrun.check(*flags, "--", *command)
        assert report["verdict"] == "IDENTICAL", report["headline"]
        logs = (
            twinrun.output("logs", report["job"], "--run", run["name"]) for run in report["runs"]
        )
        twins = [json.loads(log.splitlines()[-1]) for log in logs]
        recorded, bare = (
            statistics.median(seconds for twin in twins for seconds in twin[kind])
            for kind in ("recorded", "bare")
        )
        print(f"{name}: {1e3 * bare:.1f} ms for a bare step, {1e3 * recorded:.1f} ms recorded")
        yield Row(f"{name}: added to a step of resnet18", 100 * (recorded / bare - 1), 3, "%")
