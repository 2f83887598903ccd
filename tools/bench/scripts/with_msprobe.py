"""Prints the seconds of a bare step, and of one in which msprobe checksums each call of torch."""

import json
import statistics
import sys
import time
from pathlib import Path

import torch
from torch import nn
from workloads import WORKLOADS

STEPS = 3

torch.manual_seed(0)
model, kind, options, batch = WORKLOADS[sys.argv[1]]()
optimizer = kind(model.parameters(), **options)


def step() -> float:
    start = time.perf_counter()
    inputs, targets = batch()
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(inputs), targets).backward()
    optimizer.step()
    return time.perf_counter() - start


def main() -> None:
    bare = [step() for _ in range(STEPS + 1)][1:]
    from msprobe.pytorch import PrecisionDebugger

    config = {
        "task": "statistics",
        "dump_path": "dump",
        "level": "L1",
        "statistics": {"summary_mode": "md5"},
    }
    Path("msprobe.json").write_text(json.dumps(config))
    Path("msprobe.json").chmod(0o600)
    debugger = PrecisionDebugger(config_path="msprobe.json")
    dumped = []
    for _ in range(STEPS + 1):
        start = time.perf_counter()
        debugger.start(model)
        step()
        debugger.stop()
        debugger.step()
        dumped.append(time.perf_counter() - start)
    print(json.dumps([statistics.median(bare), statistics.median(dumped[1:])]))


if __name__ == "__main__":
    main()
