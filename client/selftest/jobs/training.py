"""What the jobs share. Each takes its device as its first argument."""

import ctypes
import hashlib
import sys
from collections.abc import Callable

import torch
from torch import Tensor, nn

DEVICE = torch.device(sys.argv[1])
ON_GPU = DEVICE.type == "cuda"
torch.manual_seed(0)


def train(model: nn.Module, loss_of_a_batch: Callable[[], Tensor], steps: int = 3) -> None:
    """It updates by hand, since torch.optim takes as long to load as torch itself."""
    for _ in range(steps):
        loss_of_a_batch().backward()
        with torch.no_grad():
            for weight in model.parameters():
                assert weight.grad is not None
                weight.sub_(weight.grad, alpha=0.01)
                weight.grad = None


def digest(model: nn.Module) -> str:
    sha256 = hashlib.sha256()
    for weight in model.parameters():
        copy = weight.detach().cpu().contiguous()
        sha256.update(ctypes.string_at(copy.data_ptr(), copy.nbytes))
    return sha256.hexdigest()
