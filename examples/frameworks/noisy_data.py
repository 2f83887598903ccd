"""The data and the model of these examples: shuffled, randomly augmented, and with dropout."""

import argparse
import multiprocessing
import random

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

Batch = tuple[Tensor, Tensor]
EPOCHS = 3
# An epoch has 8 steps, so every other checkpoint falls in the middle of one.
SAVE_EVERY = 4


class NoisyPoints(Dataset[Batch]):
    def __init__(self, count: int) -> None:
        self.points = torch.randn(count, 10)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, index: int) -> Batch:
        point = self.points[index]
        noisy = point * random.uniform(0.9, 1.1) + np.random.normal(0, 0.05) + torch.randn(10) / 20
        return noisy, (point[0] > point[1]).long()


def start() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("--exact", action="store_true", help="resume with twinrun.checkpoint")
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--resume", help="a checkpoint, for Lightning and Transformers")
    parser.add_argument("--fsdp", action="store_true", help="shard the distributed model")
    # Since Python 3.14, a loader's worker would otherwise run the whole script again.
    multiprocessing.set_start_method("fork", force=True)
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    return parser.parse_args()


def make_loader(workers: int, ranks: int = 1) -> DataLoader[Batch]:
    return DataLoader(NoisyPoints(64 * ranks), batch_size=8, shuffle=True, num_workers=workers)


def make_model() -> nn.Module:
    return nn.Sequential(
        nn.Linear(10, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.2), nn.Linear(16, 2)
    )
