"""`twinrun selftest`: run_tests.py TWINRUN [--json]. It audits jobs/*.py on each device."""

import dataclasses
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

JOBS = Path(__file__).resolve().parent / "jobs"


@dataclasses.dataclass
class Result:
    test: str
    device: str
    # "passed", "failed", "skipped", or "measured" for a figure that has no right value.
    outcome: str
    detail: str
    figures: dict[str, float] = dataclasses.field(default_factory=dict)


class NoReportError(Exception):
    pass


class Twinrun:
    def __init__(self, program: str, home: str) -> None:
        self._program = program
        self._environment = os.environ | {"TWINRUN_HOME": home}
        self._environment.pop("TWINRUN_SERVER", None)

    def output(self, *arguments: str) -> str:
        command = [self._program, *arguments]
        done = subprocess.run(
            command, cwd=JOBS, env=self._environment, capture_output=True, text=True
        )
        if not done.stdout:
            raise NoReportError(done.stderr.strip())
        return done.stdout

    def check(self, flags: list[str], *script: str) -> Any:
        python = os.path.abspath(sys.executable)
        return json.loads(self.output("check", "--json", *flags, "--", python, *script))


def _summary(report: Any) -> str:
    tail = report.get("obstacle", {}).get("stderr_tail", "").strip()
    return str(report["headline"]) + (f"\n{tail}" if tail else "")


def _outcome(passed: bool) -> str:
    return "passed" if passed else "failed"


def test_devices(twinrun: Twinrun) -> Iterator[Result]:
    report = twinrun.check(["--enforce", "--no-explain"], "devices.py")
    if report["verdict"] != "INCONCLUSIVE":
        found = json.loads(twinrun.output("logs", report["job"]).splitlines()[-1])
        yield from (Result(**result) for result in found)
    yield Result("equal runs", "all", _outcome(report["verdict"] == "IDENTICAL"), _summary(report))


def test_fault(twinrun: Twinrun, device: str) -> Result:
    with tempfile.TemporaryDirectory() as marks:
        report = twinrun.check(
            ["--enforce", "--no-explain", "--allow-write", marks], "one_bit.py", device, marks
        )
    seen = report.get("divergence", {})
    divergence = (seen.get("step"), seen.get("component"), seen.get("name"))
    found = divergence == (5, "GRADIENT", "Sequential.0.weight")
    detail = (
        f"found in the gradient of {divergence[2]} at step {divergence[0]}"
        if found
        else _summary(report)
    )
    return Result("one-bit fault", device, _outcome(found), detail)


def test_race(twinrun: Twinrun, device: str) -> Result:
    test = "racing operator"
    if device == "cpu" and len(os.sched_getaffinity(0)) < 2:
        return Result(test, device, "skipped", "a race on the CPU takes two cores")
    report = twinrun.check(["--as-is", "--runs", "5"], "race.py", device)
    cause = report.get("cause", {})
    lines = (JOBS / "race.py").read_text().splitlines()
    right_line = cause.get("file") == "race.py" and "self.table" in lines[cause["line"] - 1]
    if not (right_line and cause["confirmed"] and cause["op"].startswith("aten.index_")):
        return Result(
            test, device, "failed", f"{_summary(report)}; {cause.get('summary', 'no cause')}"
        )
    return Result(test, device, "passed", f"{cause['op']} was blamed at its line, and confirmed")


def run_tests(twinrun: Twinrun) -> Iterator[Result]:
    devices = set()
    for result in test_devices(twinrun):
        devices.add(result.device)
        yield result
    # These tests give the same result on every GPU, so the first one is enough.
    for device in sorted(devices & {"cpu", "cuda:0"}):
        yield test_fault(twinrun, device)
        yield test_race(twinrun, device)


def main() -> int:
    if importlib.util.find_spec("torch") is None:
        print(
            f"twinrun: {sys.executable} has no torch. Pass --python with one that has.",
            file=sys.stderr,
        )
        return 2
    as_json = "--json" in sys.argv
    print("twinrun: testing each device, which takes a minute or two", file=sys.stderr)
    results = []
    with tempfile.TemporaryDirectory() as home:
        for result in run_tests(Twinrun(sys.argv[1], home)):
            results.append(result)
            line = f"{result.outcome:10}{result.device:8}{result.test:17}{result.detail}"
            print(line, file=sys.stderr if as_json else sys.stdout, flush=True)
    failed = sum(result.outcome == "failed" for result in results)
    if as_json:
        shown = {"passed": not failed, "results": [dataclasses.asdict(r) for r in results]}
        print(json.dumps(shown, indent=1))
    else:
        print(f"FAILED: {failed} of the tests" if failed else "PASSED")
    return int(failed > 0)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (NoReportError, KeyboardInterrupt) as error:
        print(str(error) or "twinrun: the test was interrupted", file=sys.stderr)
        sys.exit(2)
