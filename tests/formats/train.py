"""The script behind the samples. Its own checkpoint forgets the generator."""

import json
import os
import random
import sys
import time

import torch

torch.manual_seed(0)
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.5)
done = 0
if os.path.exists("last.pt"):
    weights, state, done = torch.load("last.pt")
    model.load_state_dict(weights)
    optimizer.load_state_dict(state)
for step in range(done + 1, 161 if "long" in sys.argv else 7):
    batch = torch.rand(2) * (2 if "wide" in sys.argv else 1)
    if "noisy" in sys.argv and step > (150 if "long" in sys.argv else 2):
        batch += random.Random().random()
    assert step < 3 or "crash" not in sys.argv
    optimizer.zero_grad()
    model(batch).square().sum().backward()
    optimizer.step()
    if step == 3:
        torch.save((model.state_dict(), optimizer.state_dict(), step), "last.pt")
if "evaluate" in sys.argv:
    with torch.no_grad(), open("scores.json", "w") as scores:
        json.dump({"score": model(torch.ones(2)).item(), "at": time.time()}, scores)
if "checkpoint" in sys.argv:
    from twinrun.checkpoint import Checkpoints

    loader = torch.utils.data.DataLoader(range(9), shuffle=True)
    checkpoints = Checkpoints("checkpoints", model=model, optimizer=optimizer, loader=loader)
    batches = iter(loader)
    taken = [int(next(batches)) for _ in range(4)]
    checkpoints.save(taken=taken, generator=torch.get_rng_state())
