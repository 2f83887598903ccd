"""Trains an LSTM of two layers with dropout, whose state cuDNN keeps to itself."""

import torch
from torch import nn
from training import DEVICE

from twinrun.checkpoint import Checkpoints

model = nn.LSTM(16, 32, num_layers=2, dropout=0.3).to(DEVICE)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
checkpoints = Checkpoints("checkpoints", every=4, model=model, optimizer=optimizer)
checkpoints.restore()
for _ in range(checkpoints.step, 12):
    model(torch.randn(20, 8, 16).to(DEVICE))[0].square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    checkpoints.save()
