"""Trains a small CNN to tell rows from columns. It needs only torch, and knows nothing of twinrun.

With --augment, images are shifted from the second epoch on, by code that looks seeded and is not.
"""

import argparse
import random

import torch
from torch import Tensor, nn


def shift(images: Tensor) -> Tensor:
    dice = random.Random()
    return torch.stack([image.roll(dice.randrange(8), 1) for image in images])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--augment", action="store_true")
    args = parser.parse_args()

    random.seed(0)
    torch.manual_seed(0)
    labels = torch.randint(2, (640,))
    rows = nn.functional.one_hot(torch.randint(8, (640,))).view(-1, 1, 8, 1).expand(-1, -1, -1, 8)
    images = torch.where(labels.view(-1, 1, 1, 1) == 1, rows.mT, rows) + torch.randn(rows.shape) / 2

    model = nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 6 * 6, 2))
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for epoch in range(5):
        for chosen in torch.randperm(len(images)).split(32):
            batch = shift(images[chosen]) if args.augment and epoch > 0 else images[chosen]
            loss = nn.functional.cross_entropy(model(batch), labels[chosen])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch + 1}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
