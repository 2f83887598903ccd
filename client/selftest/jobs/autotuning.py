"""Trains a residual network whose convolutions cuDNN picks by timing them."""

import stand_ins
import torch
from torch import Tensor, nn
from training import DEVICE, ON_GPU, train

torch.backends.cudnn.benchmark = True
# So only algorithms that repeat are picked from, and the line above is the one fault.
torch.backends.cudnn.deterministic = True
BATCH, SIDE, WIDTHS = (32, 112, (64, 96, 128, 192, 256, 512)) if ON_GPU else (2, 8, (4,))
if not ON_GPU:
    stand_ins.tuned_convolutions()


class Block(nn.Module):
    def __init__(self, before: int, width: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(before, width, 3, stride=2, padding=1)
        self.rest = nn.Sequential(
            nn.BatchNorm2d(width), nn.ReLU(), nn.Conv2d(width, width, 3, 1, 1)
        )

    def forward(self, images: Tensor) -> Tensor:
        narrowed: Tensor = self.narrow(images)
        return narrowed.add(self.rest(narrowed))


model = nn.Sequential(*map(Block, (3, *WIDTHS), WIDTHS)).to(DEVICE)
train(model, lambda: model(torch.randn(BATCH, 3, SIDE, SIDE).to(DEVICE)).square().mean())
