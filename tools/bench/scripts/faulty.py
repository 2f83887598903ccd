"""faulty.py WORKLOAD STEPS FAULT TALLY: trains with unseeded noise from step FAULT on.

Each step that is really computed adds a byte to the file TALLY.
"""

import sys

import numpy as np
import torch
from torch import nn
from workloads import WORKLOADS

name, steps, fault, tally = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]


def count(*_: object) -> None:
    with open(tally, "ab") as file:
        file.write(b".")


torch.manual_seed(0)
model, kind, options, batch = WORKLOADS[name]()
model.register_forward_hook(count)
optimizer = kind(model.parameters(), **options)
for step in range(1, steps + 1):
    inputs, targets = (tensor[:16] for tensor in batch())
    if step >= fault:
        inputs = inputs + np.random.default_rng().normal(0, 0.01)
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(inputs), targets).backward()
    optimizer.step()
