"""Writes and reads a checkpoint as a file of `torch.save`."""

import pickle
from pathlib import Path

import torch

from .errors import CheckpointError
from .zips import State

SUFFIX = ".pt"


def _require_plain(written: Path) -> None:
    """Fails at save time, rather than at restore time, if `weights_only=True` cannot load it."""
    try:
        torch.load(written, weights_only=True, map_location="cpu", mmap=True)
    except pickle.UnpicklingError as error:
        refused = next((line for line in str(error).splitlines() if "GLOBAL" in line), str(error))
        raise CheckpointError(
            "the checkpoint would not load with weights_only=True, so it was not saved. Give only "
            f"tensors, numbers, text, and lists and dicts of those. {refused.strip()}"
        ) from None


def save(state: State, path: Path) -> None:
    torch.save(state, path)
    _require_plain(path)


def load(path: Path) -> object:
    try:
        return torch.load(path, weights_only=True, map_location="cpu")
    except (pickle.UnpicklingError, RuntimeError):
        return None
