"""Trains a small VGG. The backward pass of its adaptive pooling has no deterministic form."""

import stand_ins
import torch
from torch import nn
from training import DEVICE, ON_GPU, train

if not ON_GPU:
    stand_ins.refused_pooling()
model = nn.Sequential(
    *(nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(7)),
    *(nn.Flatten(), nn.Dropout(), nn.Linear(16 * 7 * 7, 10)),
).to(DEVICE)
train(model, lambda: model(torch.randn(8, 3, 28, 28).to(DEVICE)).square().mean())
