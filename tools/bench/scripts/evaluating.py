"""Evaluates one workload with and without the probe, in turns. Run it under `twinrun check`.

For each call it prints, as JSON, the whole time and the time outside the model's forward.
"""

import contextlib
import json
import sys
import time
from typing import Any

import torch
from workloads import WORKLOADS

from twinrun_probe.frameworks.torch.paused import without_probe


def main() -> None:
    """Its arguments are the workload and the number of rounds."""
    torch.manual_seed(0)
    workload = WORKLOADS[sys.argv[1]]()
    model, inside = workload.model.eval(), []
    forward = model.forward

    def timed_forward(*args: Any) -> Any:
        start = time.perf_counter()
        output = forward(*args)
        inside.append(time.perf_counter() - start)
        return output

    model.forward = timed_forward
    times: dict[str, list[tuple[float, float]]] = {"bare": [], "twinrun": []}
    for name in ["twinrun", "bare"] * int(sys.argv[2]):
        inputs, _ = workload.batch()
        with without_probe() if name == "bare" else contextlib.nullcontext(), torch.no_grad():
            start = time.perf_counter()
            output = model(inputs)
            whole = time.perf_counter() - start
        del output
        times[name].append((whole, whole - inside[-1]))
    print(json.dumps(times))


if __name__ == "__main__":
    main()
