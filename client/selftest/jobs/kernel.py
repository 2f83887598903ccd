"""Trains on sums that a Triton kernel adds up atomically, in whatever order its programs run."""

import os

import stand_ins
import torch
from torch import Tensor, nn
from training import DEVICE, ON_GPU, train

PROGRAMS, WIDTH = 4096 if ON_GPU else 64, 32
if not ON_GPU:
    os.environ["TRITON_INTERPRET"] = "1"
    stand_ins.unordered_programs()

import triton  # noqa: E402
import triton.language as tl  # noqa: E402


# Triton reads annotations itself, and takes Python's for mistakes.
@triton.jit  # type: ignore[untyped-decorator]
def add_up(rows, total, width: tl.constexpr):  # type: ignore[no-untyped-def]
    columns = tl.arange(0, width)
    tl.atomic_add(total + columns, tl.load(rows + tl.program_id(0) * width + columns))


def loss() -> Tensor:
    rows, total = torch.randn(PROGRAMS, WIDTH).to(DEVICE), torch.zeros(WIDTH, device=DEVICE)
    add_up[(PROGRAMS,)](rows, total, WIDTH)
    return torch.tanh(model(total / PROGRAMS)).square().mean()


model = nn.Linear(WIDTH, WIDTH).to(DEVICE)
train(model, loss)
