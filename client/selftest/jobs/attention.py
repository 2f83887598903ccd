"""Trains through fused attention in bfloat16, whose backward pass races."""

import stand_ins
import torch
from torch import Tensor, nn
from training import DEVICE, ON_GPU, train

BATCH, HEADS, TOKENS, WIDTH = (4, 16, 2048, 64) if ON_GPU else (1, 2, 32, 8)
if not ON_GPU:
    stand_ins.racing_attention()
model = nn.Linear(WIDTH, 3 * WIDTH).to(DEVICE, torch.bfloat16)


def loss() -> Tensor:
    tokens = torch.randn(BATCH, HEADS, TOKENS, WIDTH).to(DEVICE, torch.bfloat16)
    query, key, value = model(tokens).chunk(3, dim=-1)
    mixed = nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
    return mixed.float().square().mean()


train(model, loss)
