"""Makes seeded pairs of training scripts: harmless rewrites, and planted changes of known size."""

import random
import re
from typing import NamedTuple

_SCRIPT = """\
import math
import sys
from unittest.mock import Mock

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

# The optimizers would import the compiler, which takes half of a run's time.
sys.modules["torch._dynamo"] = torch._dynamo = Mock(disable=lambda function, *_, **__: function)
torch.manual_seed($seed)
W, DTYPE = $width, $dtype


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(W))
        self.qkv, self.up, self.down = nn.Linear(W, 3 * W), nn.Linear(W, W), nn.Linear(W, W)

    def forward(self, x):
        h = <norm>
        q, k, v = self.qkv(h).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        mixed = <attention>
        x = <residual>
        h = <linear>
        h = <gelu>
        return x + self.down(h)


class Convolution(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(W, W, 3, padding=1)
        self.norm = <group_norm>

    def forward(self, x):
        h = self.norm(self.conv(x.transpose(1, 2))).transpose(1, 2)
        h = <silu>
        return <gate>


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(6, W)
        self.blocks = nn.ModuleList([$blocks])
        self.head = nn.Linear(W, 5)

    def forward(self, x):
        x = <relu>
        for block in self.blocks:
            x = <block>
        x = <pool>
        return self.head(x)


inputs, labels = torch.randn($steps, 8, 7, 6), torch.randint(5, ($steps, 8))
model = Model().to(DTYPE)
optimizer = <optimizer>
for batch, targets in zip(inputs, labels):
    optimizer.zero_grad()
    batch = <scale>
    for x, y in <parts>:
        with torch.autocast("cpu", torch.bfloat16, enabled=$autocast):
            logits = model(x.to(DTYPE)).float()
        loss = <loss>
        (loss * len(y) / 8).backward()
    <clip>
    optimizer.step()
"""

_CAUSAL = "torch.ones(7, 7, dtype=torch.bool).triu(1)"
_SCORES = "(q @ k.mT / math.sqrt(W // 2))"
_SDPA = "F.scaled_dot_product_attention(q, k, v"
_CLIP = "nn.utils.clip_grad_norm_(model.parameters(), "


class Slot(NamedTuple):
    text: str
    rewrites: list[str]
    # A change with "$size" alters a value by about that share. The others are plain mistakes.
    changes: list[str]


_SLOTS = {
    "norm": Slot(
        "F.layer_norm(x, (W,), self.gain)",
        ["(x - x.mean(-1, True)) * (x.var(-1, False, True) + 1e-5).rsqrt() * self.gain"],
        [
            "F.layer_norm(x, (W,), self.gain, eps=1e-5 + $size)",
            "(x - x.mean(-1, True)) * (x.var(-1, True, True) + 1e-5).rsqrt() * self.gain",
        ],
    ),
    "attention": Slot(
        f"{_SDPA}, is_causal=True)",
        [
            f"{_SCORES}.masked_fill({_CAUSAL}, -math.inf).softmax(-1) @ v",
            f"({_SCORES} - 1e9 * {_CAUSAL}).softmax(-1).to(v.dtype) @ v",
            f"{_SDPA}, ~{_CAUSAL})",
        ],
        [f"{_SDPA}, is_causal=True, scale=(1 + $size) / math.sqrt(W // 2))", f"{_SDPA})"],
    ),
    "residual": Slot(
        "x + mixed.transpose(1, 2).flatten(2)",
        [
            "torch.cat(mixed.unbind(1), -1) + x",
            "(x * 3 + mixed.transpose(1, 2).flatten(2) * 3) / 3",
        ],
        [
            "x + mixed.transpose(1, 2).flatten(2) * (1 + $size)",
            "x + mixed.reshape(x.shape)",
            "x.detach() + mixed.transpose(1, 2).flatten(2)",
        ],
    ),
    "linear": Slot(
        "self.up(x)",
        [
            "torch.einsum('btw,vw->btv', x, self.up.weight) + self.up.bias",
            "F.linear(x.flip(-1), self.up.weight.flip(-1), self.up.bias)",
        ],
        ["self.up(x) + $size", "F.linear(x, self.up.weight.T, self.up.bias)"],
    ),
    "gelu": Slot(
        "F.gelu(h)",
        [
            "0.5 * h * (1 + torch.erf(h / math.sqrt(2)))",
            "h * (0.5 + 0.5 * torch.erf(h * 0.70710678))",
        ],
        ["F.gelu(h, approximate='tanh')", "F.gelu(h * (1 + $size))"],
    ),
    "group_norm": Slot(
        "nn.GroupNorm(2, W)",
        [],
        ["nn.GroupNorm(2, W, eps=1e-5 + $size / 10)", "nn.GroupNorm(4, W)"],
    ),
    "silu": Slot(
        "F.silu(h)",
        ["h * h.sigmoid()", "h / (1 + (-h).exp())"],
        ["h * (h * (1 + $size)).sigmoid()", "F.mish(h)"],
    ),
    "gate": Slot(
        "x + 0.1 * h",
        ["x + h / 10", "x + torch.tensor(0.1) * h", "torch.add(x, h, alpha=0.1)"],
        ["x + 0.1 * (1 + $size) * h", "x + 0.1 * h.roll(1, 1)"],
    ),
    "relu": Slot(
        "F.relu(self.embed(x))",
        ["self.embed(x).clamp(min=0)", "(self.embed(x) + self.embed(x).abs()) / 2"],
        ["F.leaky_relu(self.embed(x), $size)"],
    ),
    "block": Slot("block(x)", ["checkpoint(block, x, use_reentrant=False)"], []),
    "pool": Slot(
        "x.mean(1)",
        ["x.sum(1) / 7", "x.cumsum(1)[:, -1] / 7"],
        ["x.sum(1) / (7 * (1 + $size))", "x[:, 1:].mean(1)"],
    ),
    "scale": Slot(
        "batch / 3",
        ["batch * (1 / 3)", "torch.from_numpy(batch.numpy() / 3)"],
        ["batch / 3 + $size"],
    ),
    "parts": Slot("[(batch, targets)]", ["zip(batch.chunk(4), targets.chunk(4))"], []),
    "loss": Slot(
        "F.cross_entropy(logits, y)",
        [
            "F.nll_loss(logits.log_softmax(-1), y)",
            "(logits.logsumexp(-1) - logits[torch.arange(len(y)), y]).mean()",
        ],
        [
            "F.cross_entropy(logits, y, label_smoothing=$size)",
            "F.cross_entropy(logits.softmax(-1), y)",
        ],
    ),
    "clip": Slot(f"{_CLIP}0.1)", [f"{_CLIP}0.1, foreach=True)"], [f"{_CLIP}0.1 * (1 + $size))"]),
    "optimizer": Slot(
        "torch.optim.$kind(model.parameters(), lr=0.01, weight_decay=0.1)",
        ["torch.optim.$kind(model.parameters(), lr=0.01, weight_decay=0.1, foreach=True)"],
        ["torch.optim.$kind(model.parameters(), lr=0.01 * (1 + $size), weight_decay=0.1)"],
    ),
}
_PRECISIONS = {
    "fp32": {"dtype": "torch.float32", "autocast": "False"},
    "bf16": {"dtype": "torch.bfloat16", "autocast": "False"},
    "bf16 autocast": {"dtype": "torch.float32", "autocast": "True"},
}


class Pair(NamedTuple):
    before: str
    after: str
    about: str
    # For a planted change: its line in `after`, and its size unless it is a plain mistake.
    line: int | None
    size: float | None


def _script(texts: dict[str, str], values: dict[str, str]) -> str:
    script = re.sub(r"<(\w+)>", lambda name: texts.get(name[1], _SLOTS[name[1]].text), _SCRIPT)
    return re.sub(r"\$(\w+)", lambda name: values[name[1]], script)


def make_pair(number: int, *, planted: bool) -> Pair:
    """Half of the planted changes come with a harmless rewrite, so the changed line is no clue."""
    draw = random.Random(f"{number} {planted}")
    blocks = ["Attention()", "Convolution()", *draw.sample(["Attention()", "Convolution()"], 1)]
    size = float(f"{10 ** draw.uniform(-6, -1):.1e}")
    values = {
        "seed": str(number),
        "width": str(draw.choice([8, 16, 32])),
        "blocks": ", ".join(draw.sample(blocks, len(blocks))),
        "steps": str(draw.randint(3, 12)),
        "kind": draw.choice(["SGD", "AdamW"]),
        "size": repr(size),
    }
    first = second = "fp32" if number % 2 else draw.choice(["bf16", "bf16 autocast"])
    if number % 10 == 0:
        first = "fp32"
    rewritten = draw.sample(
        [name for name, slot in _SLOTS.items() if slot.rewrites],
        draw.randint(0, 1) if planted else draw.randint(1, 3),
    )
    texts = {name: draw.choice(_SLOTS[name].rewrites) for name in rewritten}
    line = None
    if planted:
        changed = draw.choice([n for n, slot in _SLOTS.items() if slot.changes and n not in texts])
        texts[changed] = draw.choice(_SLOTS[changed].changes)
        line = _SCRIPT[: _SCRIPT.index(f"<{changed}>")].count("\n") + 1
    has_size = any("$size" in text for text in texts.values())
    return Pair(
        _script({}, values | _PRECISIONS[first]),
        _script(texts, values | _PRECISIONS[second]),
        f"{first} against {second}: {', '.join(texts)}",
        line,
        size if has_size else None,
    )
