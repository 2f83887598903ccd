"""`twinrun selftest`: run_tests.py TWINRUN [--json] [PART...]."""

import dataclasses
import importlib.util
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import gpu_parts
from harness import PYTHON, Harness, PartError, Result
from recorder_part import recorder

# Each with the packages that it needs. client/cli/command_tree.cc lists their names too.
PARTS = {
    "recorder": (recorder, ["torch"]),
    "attention": (gpu_parts.attention, ["torch"]),
    "autotuning": (gpu_parts.autotuning, ["torch"]),
    "pooling": (gpu_parts.pooling, ["torch"]),
    "lstm": (gpu_parts.recurrent, ["torch"]),
    "amp": (gpu_parts.amp, ["torch"]),
    "compile": (gpu_parts.compiled, ["torch"]),
    "triton": (gpu_parts.triton, ["torch", "triton"]),
    "diff": (gpu_parts.diff, ["torch"]),
    "jax": (gpu_parts.jax, ["jax"]),
    "record": (gpu_parts.record, ["torch"]),
}


def torch_has_a_gpu() -> bool:
    """Another process asks, so that this one holds none of the GPU's memory."""
    question = "import torch; assert torch.cuda.is_available()"
    return subprocess.run([PYTHON, "-c", question], capture_output=True).returncode == 0


def run_part(name: str, device: str) -> Iterator[Result]:
    part, needs = PARTS[name]
    if lacking := [package for package in needs if importlib.util.find_spec(package) is None]:
        yield Result(name, device, "skipped", f"this Python has no {lacking[0]}")
        return
    with tempfile.TemporaryDirectory() as folder:
        try:
            yield from part(Harness(sys.argv[1], Path(folder), device))
        except PartError as error:
            yield Result(name, device, "failed", str(error))


def main() -> int:
    as_json = "--json" in sys.argv
    names = [word for word in sys.argv[2:] if word != "--json"]
    if names != ["jax"] and importlib.util.find_spec("torch") is None:
        print(f"twinrun: {PYTHON} has no torch. Pass --python with one that has.", file=sys.stderr)
        return 2
    device = "cuda:0" if torch_has_a_gpu() else "cpu"
    results = []
    for name in names or (["recorder"] if device == "cpu" else PARTS):
        print(f"twinrun: testing {name}", file=sys.stderr, flush=True)
        start = time.monotonic()
        for result in run_part(name, device):
            results.append(result)
            line = f"{result.outcome:10}{result.device:8}{result.test:17}{result.detail}"
            print(line, file=sys.stderr if as_json else sys.stdout, flush=True)
        print(f"twinrun: {name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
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
    except KeyboardInterrupt:
        print("twinrun: the test was interrupted", file=sys.stderr)
        sys.exit(2)
