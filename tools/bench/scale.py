"""The costs that must not grow with a run's length, and what `check` adds to its two runs."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from program import SCRIPTS, Row, Twinrun

MILLION = 1_000_000
REPEATS = 3


def memory(twinrun: Twinrun) -> Iterator[Row]:
    bare = json.loads(subprocess.check_output([sys.executable, SCRIPTS / "long_run.py", "20000"]))
    run = twinrun.printed_by_twins("long_run.py", MILLION, flags=["--parallel"])[0]
    early, late = (peak - bare["peaks"][-1] for peak in run["peaks"])
    print(f"the recorder adds {early:.1f} MB at step 100,000, and {late:.1f} at step 1,000,000")
    yield Row("recorder's memory at a million steps", late, 32, " MB")
    yield Row("the same, less that at 100,000", late - early, 1, " MB")
    each = max(path.stat().st_size for path in twinrun.home.glob("jobs/*/*/*.trace")) / MILLION
    yield Row(
        f"trace, for a step of {run['tensors']} tensors", each, 300 + 18 * run["tensors"], " B"
    )


def comparison(twinrun: Twinrun) -> Iterator[Row]:
    program = twinrun.prefix / "testonly/comparison"
    short, long = (
        json.loads(subprocess.check_output([program, twinrun.home, str(steps)]))
        for steps in (MILLION // 10, MILLION)
    )
    seconds = [statistics.median(run["seconds"]) for run in (short, long)]
    yield Row("comparing a million steps", seconds[1], 2, " s")
    yield Row("the same, in memory", long["megabytes"], 64, " MB")
    yield Row("the same, over 100,000 steps", seconds[1] / seconds[0], 10)
    yield Row("trace, for a step of 30 tensors", long["bytes"] / MILLION, 300 + 18 * 30, " B")


def check(twinrun: Twinrun) -> Iterator[Row]:
    extra = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        folder = SCRIPTS.parents[2] / "examples/digits"
        report = twinrun.check("--as-is", "--", sys.executable, "train.py", folder=folder)
        runs = sum(run["seconds"] for run in report["runs"])
        extra.append(time.perf_counter() - start - runs)
    print(
        f"check on the digits example: its two runs take {runs:.1f} s,"
        f" and the command {statistics.median(extra):.2f} s more"
    )
    yield from ()


def start(twinrun: Twinrun) -> Iterator[Row]:
    """The time until the first run starts in a folder of 90,000 files, beside listing them."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for group in range(300):
            (folder / f"images/{group}").mkdir(parents=True)
            for number in range(300):
                (folder / f"images/{group}/{number}.jpg").write_text(f"{group} {number}")
        listing, starting = [], []
        for _ in range(2 * REPEATS + 1):
            before = time.time()
            subprocess.run(
                ["find", folder, "-printf", "%p %s\\n"], stdout=subprocess.DEVNULL, check=True
            )
            listing.append(time.time() - before)
            before = time.time()
            # It does not train, so its verdict is INCONCLUSIVE.
            twinrun.output("check", "--", "date", "+%s.%N", folder=folder, codes=(2,))
            starting.append(float(twinrun.output("logs", "--run", "twin-1")) - before)
    listed, started = statistics.median(listing), statistics.median(starting)
    print(f"among 90,000 files, the first run starts in {started:.3f} s; find takes {listed:.3f} s")
    yield Row("start among 90,000 files, over listing", started / listed, 2)


def _audit(twinrun: Twinrun, workload: str, steps: int, fault: int) -> tuple[int, float]:
    """Returns the steps that all runs together computed, and the seconds that it took."""
    with tempfile.TemporaryDirectory() as folder:
        tally, start = Path(folder, "tally"), time.perf_counter()
        script = map(str, (sys.executable, "faulty.py", workload, steps, fault, tally))
        report = json.loads(
            twinrun.output("check", "--json", "--allow-write", folder, "--", *script)
        )
        assert report["divergence"]["step"] == fault and report["cause"]["confirmed"], report
        return tally.stat().st_size, time.perf_counter() - start


def answers(twinrun: Twinrun) -> Iterator[Row]:
    """What a whole `check` costs, from the command to a confirmed cause."""
    yield Row("steps for a fault at 5 of 10,000", _audit(twinrun, "mlp", 10_000, 5)[0], 1000, "")
    yield Row(
        "steps for a fault at 2,700 of 3,000", _audit(twinrun, "mlp", 3000, 2700)[0], 7500, ""
    )
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, SCRIPTS / "faulty.py", "resnet18", "1000", "900", "/dev/null"], check=True
    )
    plain = time.perf_counter() - start
    steps, seconds = _audit(twinrun, "resnet18", 1000, 900)
    print(
        f"resnet18 with a fault at step 900 of 1,000: {steps} steps in {seconds:.0f} s,"
        f" which is {seconds / plain:.2f} times a plain run's {plain:.0f} s"
    )
