"""Writes and reads one checkpoint file."""

import os
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

_FORMAT = "twinrun.checkpoint"
VERSION = 1


class CheckpointError(Exception):
    """A checkpoint cannot be saved or restored. The message says what to do."""


class DamagedError(CheckpointError):
    """The file is cut short, or its bytes have changed."""


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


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


def write(path: Path, state: dict[str, Any]) -> None:
    """Writes the file atomically and syncs it. After a failure, any old file is unchanged."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pending = path.with_name(f".{path.name}.pending")
    try:
        torch.save({"format": _FORMAT, "version": VERSION, **state}, pending)
        _require_plain(pending)
        _sync(pending)
        os.replace(pending, path)
    finally:
        pending.unlink(missing_ok=True)
    _sync(path.parent)


def damage(path: Path) -> str:
    """Says what is wrong with the file, or returns "". `torch.load` verifies no checksums."""
    try:
        with zipfile.ZipFile(path) as archive:
            # After torch.serialization.set_crc32_options(False), there are none to check.
            summed = any(member.CRC for member in archive.infolist())
            return "a checksum is wrong" if summed and archive.testzip() is not None else ""
    except FileNotFoundError:
        raise CheckpointError(f"there is no checkpoint {path}") from None
    except (zipfile.BadZipFile, EOFError, OSError, ValueError, RuntimeError):
        return "it is cut short, or is no checkpoint"


def read(path: Path) -> dict[str, Any]:
    if wrong := damage(path):
        raise DamagedError(f"{path} is damaged: {wrong}")
    try:
        state = torch.load(path, weights_only=True, map_location="cpu")
    except (pickle.UnpicklingError, RuntimeError):
        state = None
    if not isinstance(state, dict) or state.get("format") != _FORMAT:
        raise CheckpointError(f"{path} was not written by twinrun.checkpoint")
    return readable(state, str(path))


def readable(state: dict[str, Any], name: str = "the checkpoint") -> dict[str, Any]:
    """Returns the state, or raises CheckpointError if a later version wrote it."""
    if state["version"] > VERSION:
        raise CheckpointError(
            f"{name} has version {state['version']}, and this twinrun reads version {VERSION}. "
            "Upgrade twinrun."
        )
    return state
