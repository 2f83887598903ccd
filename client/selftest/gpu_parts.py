"""The parts of the self-test that audit what scripts commonly do on a GPU.

On the CPU their jobs are smaller, and jobs/stand_ins.py plays the GPU's faults.
"""

import importlib.util
import json
import statistics
from collections.abc import Iterator

from harness import PYTHON, Harness, Result


def attention(harness: Harness) -> Iterator[Result]:
    report = harness.audit("check", ["--as-is"], "attention.py", harness.device)
    found = harness.blames(report, "OPERATOR", "scaled_dot_product_attention")
    found = found and "use_deterministic_algorithms(True)" in report["cause"]["fix"]
    success = "its backward race was blamed at its line, and the strict switch confirmed"
    yield harness.result("attention", found, success, report)


def autotuning(harness: Harness) -> Iterator[Result]:
    report = harness.audit("check", ["--as-is", "--runs", "4"], "autotuning.py", harness.device)
    if report["verdict"] == "IDENTICAL" and harness.device != "cpu":
        yield Result(
            "autotuning", harness.device, "skipped", "four runs picked the same algorithms"
        )
        return
    found = harness.blames(report, "AUTOTUNING", "cudnn.benchmark = True")
    yield harness.result("autotuning", found, "the line that sets it was confirmed", report)


def pooling(harness: Harness) -> Iterator[Result]:
    report = harness.audit("check", ["--enforce", "--no-explain"], "pooling.py", harness.device)
    is_named = any("adaptive_avg_pool2d" in warning for warning in report["warnings"])
    success = f"{report['verdict']}, with a warning of the operator that torch refuses"
    yield harness.result("pooling", is_named and "obstacle" not in report, success, report)


def recurrent(harness: Harness) -> Iterator[Result]:
    if not (harness.jobs / "twinrun").exists() and importlib.util.find_spec("twinrun") is None:
        yield Result("LSTM resume", harness.device, "skipped", "it needs the wheel")
        return
    flags = ["--no-explain", "--kill-after", "6"]
    report = harness.audit("resume", flags, "recurrent.py", harness.device)
    is_exact = report["verdict"] == "IDENTICAL"
    yield harness.result("LSTM resume", is_exact, "its dropout goes on exactly", report)


def _as_a_plain_run(harness: Harness, test: str, mode: str) -> Result:
    script = ("speedups.py", harness.device, mode)
    # This also fills the compiler's caches, as the user's own earlier runs would have.
    plain = harness.run(PYTHON, *script).split()[-1]
    report = harness.audit("check", ["--as-is", "--no-explain", "--to-end"], *script)
    if report["verdict"] == "IDENTICAL" and plain not in harness.twinrun("logs", report["job"]):
        return Result(test, harness.device, "failed", "the twins' weights are not a plain run's")
    success = "IDENTICAL, with the weights of a plain run"
    return harness.result(test, report["verdict"] == "IDENTICAL", success, report)


def amp(harness: Harness) -> Iterator[Result]:
    yield _as_a_plain_run(harness, "AMP", "amp")


def compiled(harness: Harness) -> Iterator[Result]:
    yield _as_a_plain_run(harness, "torch.compile", "compile")


def triton(harness: Harness) -> Iterator[Result]:
    report = harness.audit("check", ["--as-is"], "kernel.py", harness.device)
    found = harness.blames(report, "KERNEL", "add_up[")
    yield harness.result("Triton kernel", found, "its launch was blamed, and confirmed", report)


def diff(harness: Harness) -> Iterator[Result]:
    pairs = {"CPU and GPU": ("host", "device"), "TF32": ("device", "tf32")}
    for test, ways in pairs.items():
        report = harness.diff(*(["rounding.py", harness.device, way] for way in ways))
        operator = report.get("diff", {}).get("sides", [{}])[-1].get("place", {}).get("op")
        found = report["agreement"] == "ROUNDING" and bool(operator)
        yield harness.result(test, found, f"ROUNDING, first in {operator}", report)


def jax(harness: Harness) -> Iterator[Result]:
    report = harness.audit("check", ["--enforce", "--no-explain"], "in_jax.py")
    if report["verdict"] != "INCONCLUSIVE":
        harness.device = harness.twinrun("logs", report["job"]).split()[-1]
    is_whole = report["verdict"] == "IDENTICAL" and report["steps_compared"] == 10
    yield harness.result("JAX", is_whole, "IDENTICAL for all 10 steps", report)


def record(harness: Harness) -> Iterator[Result]:
    command = (PYTHON, "gpt.py", harness.device)
    # On a GPU they take turns, so that a change in its clock falls on both.
    pairs = [
        [json.loads(harness.run(*command)), json.loads(harness.twinrun("record", "--", *command))]
        for _ in range(1 if harness.device == "cpu" else 3)
    ]
    same = len({run["weights"] for pair in pairs for run in pair}) == 1
    steps = json.loads(harness.twinrun("show", "--json"))["record"]["steps"]
    is_right = same and int(steps) == pairs[0][0]["steps"]
    detail = (
        f"{steps} steps were recorded, with {'the' if same else 'NOT the'} weights of a plain run"
    )
    yield Result("record", harness.device, "passed" if is_right else "failed", detail)
    bare = statistics.median(plain["seconds"] for plain, _ in pairs)
    added = statistics.median(recorded["seconds"] - plain["seconds"] for plain, recorded in pairs)
    detail = f"{added / bare:.2%} on a step of {bare * 1e3:.1f} ms. On a GPU the aim is under 1%"
    figures = {"step_seconds": bare, "added_seconds": added}
    yield Result("record's cost", harness.device, "measured", detail, figures)
