"""Takes many steps of a tiny model, and prints its peak memory in MB along the way as JSON.

A second argument names a step whose batch differs from run to run.
"""

import json
import random
import resource
import sys

import torch
from torch import nn

torch.manual_seed(0)
torch.set_num_threads(1)
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
steps, peaks = int(sys.argv[1]), []
fault = int(sys.argv[2]) if sys.argv[2:] else 0
for step in range(1, steps + 1):
    model(torch.randn(4) + random.random() if step == fault else torch.randn(4)).backward()
    optimizer.step()
    model.weight.grad = model.bias.grad = None
    if step in (steps // 10, steps):
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6)
# The input, two gradients and two parameters.
print(json.dumps({"peaks": peaks, "tensors": 5}))
