"""speedups.py DEVICE amp|compile. It prints the digest of its last weights."""

import sys
from typing import Any

import torch
from torch import nn
from training import DEVICE, ON_GPU, digest

is_amp = sys.argv[2] == "amp"
model = nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 1)).to(DEVICE)
# The CPU has no CUDA graphs, and may have no compiler.
options: dict[str, Any] = {"mode": "reduce-overhead"} if ON_GPU else {"backend": "aot_eager"}
forward = model if is_amp else torch.compile(model, **options)
optimizer = torch.optim.AdamW(model.parameters())
scaler = torch.GradScaler(DEVICE.type, enabled=is_amp)
for _ in range(12):
    optimizer.zero_grad()
    with torch.autocast(DEVICE.type, enabled=is_amp):
        loss = forward(torch.randn(64, 256).to(DEVICE)).float().square().mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
print(digest(model))
