"""The part of the self-test that tries the recorder on each device."""

import json
import os
import tempfile
from collections.abc import Iterator

from harness import Harness, Result, summary


def _devices(harness: Harness) -> Iterator[Result]:
    report = harness.audit("check", ["--enforce", "--no-explain"], "devices.py")
    if report["verdict"] != "INCONCLUSIVE":
        found = json.loads(harness.twinrun("logs", report["job"]).splitlines()[-1])
        yield from (Result(**result) for result in found)
    outcome = "passed" if report["verdict"] == "IDENTICAL" else "failed"
    yield Result("equal runs", "all", outcome, summary(report))


def _fault(harness: Harness) -> Result:
    with tempfile.TemporaryDirectory() as marks:
        flags = ["--enforce", "--no-explain", "--allow-write", marks]
        report = harness.audit("check", flags, "one_bit.py", harness.device, marks)
    seen, name = report.get("divergence", {}), "Sequential.0.weight"
    found = (seen.get("step"), seen.get("component"), seen.get("name")) == (5, "GRADIENT", name)
    success = f"found in the gradient of {name} at step 5"
    return harness.result("one-bit fault", found, success, report)


def _race(harness: Harness) -> Result:
    test = "racing operator"
    if harness.device == "cpu" and len(os.sched_getaffinity(0)) < 2:
        return Result(test, "cpu", "skipped", "a race on the CPU takes two cores")
    report = harness.audit("check", ["--as-is", "--runs", "5"], "race.py", harness.device)
    operator = report.get("cause", {}).get("op", "")
    found = harness.blames(report, "OPERATOR", "self.table") and operator.startswith("aten.index_")
    return harness.result(test, found, f"{operator} was blamed at its line, and confirmed", report)


def recorder(harness: Harness) -> Iterator[Result]:
    yield from _devices(harness)
    # These tests give the same result on every GPU, so the first one is enough.
    for device in sorted({"cpu", harness.device}):
        harness.device = device
        yield _fault(harness)
        yield _race(harness)
