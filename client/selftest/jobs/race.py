"""Trains with an operator whose threads add floats up in any order: race.py DEVICE."""

import sys

import torch
from torch import Tensor, nn


class Lookup(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.randn(50, 32))

    def forward(self, rows: Tensor, weights: Tensor) -> Tensor:
        # Each form's backward pass races only on the kind of device that it is chosen for.
        found = self.table.index_select(0, rows) if rows.is_cuda else self.table[rows]
        return (found * weights).sin().mean()


device = sys.argv[1]
torch.manual_seed(0)
torch.set_num_threads(2)
model = Lookup().to(device)
rows, weights = torch.randint(50, (100_000,)).to(device), torch.rand(100_000, 1).to(device)
for _ in range(6):
    model(rows, weights).backward()
    with torch.no_grad():
        for parameter in model.parameters():
            assert parameter.grad is not None
            parameter.sub_(parameter.grad)
            parameter.grad = None
