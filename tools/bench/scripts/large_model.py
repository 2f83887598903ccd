"""Takes a few steps with a billion parameters, and prints its peak memory and its state in MB.

Under `twinrun record` it has a whole snapshot taken between them.
"""

import json
import os
import resource

import torch
from torch import nn

if is_recorded := "TWINRUN_PROBE_FOLDER" in os.environ:
    from twinrun_probe.frameworks.torch.snapshots import for_record

    for_record.LEAST_STEPS_APART, for_record.RecordKeeper.spare_seconds = 2, 3600

with torch.device("meta"):
    model = nn.Sequential(*(nn.Linear(2000, 2000, bias=False) for _ in range(250)))
model.to(torch.bfloat16).to_empty(device="cpu")
for weight in model.parameters():
    nn.init.eye_(weight)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
for _ in range(3):
    optimizer.zero_grad()
    model(torch.ones(1, 2000, dtype=torch.bfloat16)).sum().backward()
    optimizer.step()
assert not is_recorded or os.path.exists(os.environ["TWINRUN_PROBE_FOLDER"] + "/snapshots/2")
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
print(json.dumps({"peak": peak, "weights": sum(w.nbytes for w in model.parameters()) / 1e6}))
