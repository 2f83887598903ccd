"""How often `twinrun diff` is right on generated pairs, and how long it takes beside msprobe."""

import concurrent.futures
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from model_pairs import Pair, make_pair
from program import SCRIPTS, Row, Twinrun

PAIRS = int(os.environ.get("PAIRS", "100"))
# No planted change of this size or more may pass as rounding.
FLOOR = 1e-4
PYTHON = shlex.quote(sys.executable)


def _diff(twinrun: Twinrun, pair: Pair) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "before.py").write_text(pair.before)
        Path(folder, "after.py").write_text(pair.after)
        flags = ("--json", "--training-only", "--env=OMP_NUM_THREADS=1")
        sides = (f"{PYTHON} before.py", f"{PYTHON} after.py")
        report = json.loads(
            twinrun.output("diff", *flags, *sides, folder=Path(folder), codes=(0, 1, 2))
        )
    planted = "" if pair.line is None else f", at line {pair.line}, of size {pair.size}"
    print(f"{pair.about}{planted}: {report['headline']}")
    return report


def accuracy(twinrun: Twinrun) -> Iterator[Row]:
    pairs = [make_pair(n, planted=planted) for n in range(PAIRS) for planted in (False, True)]
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        reports = list(pool.map(lambda pair: _diff(twinrun, pair), pairs))
    harmless = [report["agreement"] for report in reports[::2]]
    planted = list(zip(pairs[1::2], reports[1::2], strict=True))
    passed = [pair for pair, report in planted if report["agreement"] == "ROUNDING"]
    # A factor near 1 leaves each bfloat16 number as it was, so the sides do give the same bits.
    idle = [pair.size for pair, report in planted if report["agreement"] == "BITWISE"]
    print(f"planted changes that changed no bit: {idle}")
    placed = sum(report.get("cause", {}).get("line") == pair.line for pair, report in planted)
    print(f"harmless: { {word: harmless.count(word) for word in sorted(set(harmless))} }")
    print(
        f"planted changes that passed: {sorted((pair.size or 1 for pair in passed), reverse=True)}"
    )
    yield Row(
        "diff: harmless rewrites that do not pass",
        PAIRS - harmless.count("ROUNDING") - harmless.count("BITWISE"),
        0.5,
        "",
    )
    yield Row(
        "diff: changes above the floor that pass",
        sum((p.size or 1) >= FLOOR for p in passed),
        0.5,
        "",
    )
    yield Row("diff: changes not placed at their line", 100 * (1 - placed / PAIRS), 10, "%")


def speed(twinrun: Twinrun) -> Iterator[Row]:
    """Both find a changed activation in the gpt workload. msprobe dumps each side, and compares."""
    script = f"{PYTHON} {shlex.quote(str(SCRIPTS / 'changed.py'))}"
    start = time.perf_counter()
    report = json.loads(twinrun.output("diff", "--json", f"{script} none", f"{script} tanh"))
    own = time.perf_counter() - start
    assert report["agreement"] == "DIFFERENT" and "gelu" in report["cause"]["op"], report[
        "headline"
    ]
    with tempfile.TemporaryDirectory(dir=twinrun.home) as folder:
        start = time.perf_counter()
        for words in (["none", "dump"], ["tanh", "dump"], ["compare"]):
            subprocess.run(
                [*shlex.split(script), *words], cwd=folder, check=True, capture_output=True
            )
        theirs = time.perf_counter() - start
        assert list(Path(folder).glob("compared/*"))
    print(f"a diff takes {own:.1f} s, and msprobe's two dumps and their comparison {theirs:.1f} s")
    yield Row("diff: time, over msprobe's", own / theirs, 1)
