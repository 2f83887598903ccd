"""rounding.py DEVICE host|device|tf32. One computation, which each way rounds differently."""

import sys

import stand_ins
import torch
from torch import nn
from training import DEVICE, ON_GPU, train

way = sys.argv[2]
device = torch.device("cpu") if way == "host" else DEVICE
torch.backends.cuda.matmul.allow_tf32 = way == "tf32"
if not ON_GPU and way != "host":
    stand_ins.other_products(len(way))
model = nn.Sequential(nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 8)).to(device)
train(model, lambda: model(torch.randn(64, 256).to(device)).square().mean())
