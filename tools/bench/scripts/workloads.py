"""The three models that the recorder's cost is measured on."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class Workload(NamedTuple):
    model: nn.Module
    optimizer: type[torch.optim.Optimizer]
    options: dict[str, Any]
    batch: Callable[[], tuple[Tensor, Tensor]]


class Gpt(nn.Module):
    def __init__(self, vocab: int = 8192, width: int = 384, depth: int = 6, context: int = 256):
        super().__init__()
        self.tokens = nn.Embedding(vocab, width)
        self.positions = nn.Embedding(context, width)
        block = nn.TransformerEncoderLayer(width, 6, 4 * width, batch_first=True, norm_first=True)
        self.blocks = nn.TransformerEncoder(block, depth, enable_nested_tensor=False)
        self.head = nn.Linear(width, vocab, bias=False)
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(context))

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.tokens(x) + self.positions.weight
        logits: Tensor = self.head(self.blocks(hidden, mask=self.mask, is_causal=True))
        return logits.flatten(0, 1)


def mlp() -> Workload:
    model = nn.Sequential(
        nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 10)
    )
    return Workload(
        model, torch.optim.Adam, {}, lambda: (torch.randn(128, 784), torch.randint(10, (128,)))
    )


def resnet18() -> Workload:
    import torchvision

    return Workload(
        torchvision.models.resnet18(num_classes=10),
        torch.optim.SGD,
        {"lr": 0.01, "momentum": 0.9},
        lambda: (torch.randn(128, 3, 32, 32), torch.randint(10, (128,))),
    )


def gpt() -> Workload:
    return Workload(
        Gpt(),
        torch.optim.AdamW,
        {"lr": 3e-4},
        lambda: (torch.randint(8192, (4, 256)), torch.randint(8192, (1024,))),
    )


WORKLOADS = {"mlp": mlp, "resnet18": resnet18, "gpt": gpt}
