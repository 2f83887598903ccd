"""Trains a GPT, on a GPU one of 124M parameters. It prints its digest and a step's time."""

import json
import os
import time

import torch
from torch import Tensor, nn
from training import DEVICE, ON_GPU, digest

LAYERS, WIDTH, WORDS, TOKENS, BATCH = (12, 768, 50304, 1024, 8) if ON_GPU else (1, 64, 100, 16, 2)
# A multiple of 16, at which steps a record also reads the weights.
WARM_STEPS, TIMED_STEPS = 16, 96 if ON_GPU else 16
# Two plain runs must agree, or their weights could not be compared with a recorded one's.
os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
torch.use_deterministic_algorithms(True)


class Gpt(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(WORDS, WIDTH)
        self.places = nn.Parameter(torch.zeros(TOKENS, WIDTH))
        nn.init.normal_(self.words.weight, std=0.02)
        block = nn.TransformerEncoderLayer(
            WIDTH, WIDTH // 64, 4 * WIDTH, 0.0, "gelu", batch_first=True, norm_first=True
        )
        self.blocks = nn.TransformerEncoder(block, LAYERS, nn.LayerNorm(WIDTH), False)
        self.mask = nn.Transformer.generate_square_subsequent_mask(TOKENS, DEVICE)

    def forward(self, tokens: Tensor) -> Tensor:
        hidden: Tensor = self.blocks(self.words(tokens) + self.places, self.mask, is_causal=True)
        return hidden @ self.words.weight.T


def train(steps: int) -> float:
    """Returns the seconds that a step took."""
    start = time.perf_counter()
    for _ in range(steps):
        text = torch.randint(WORDS, (BATCH, TOKENS + 1), device=DEVICE)
        with torch.autocast(DEVICE.type, torch.bfloat16):
            guesses = model(text[:, :-1])
            loss = nn.functional.cross_entropy(guesses.flatten(0, 1), text[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    loss.item()
    return (time.perf_counter() - start) / steps


model = Gpt().to(DEVICE)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
train(WARM_STEPS)
seconds = train(TIMED_STEPS)
print(json.dumps({"weights": digest(model), "seconds": seconds, "steps": WARM_STEPS + TIMED_STEPS}))
