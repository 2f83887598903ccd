"""What the files of both kinds of checkpoint share: each is a zip, with a format and a version."""

import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .errors import CheckpointError, DamagedError

_FORMAT = "twinrun.checkpoint"
VERSION = 1

State = dict[str, Any]


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write(path: Path, state: State, save: Callable[[State, Path], object]) -> None:
    """Writes the file atomically and syncs it. After a failure, any old file is unchanged."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pending = path.with_name(f".{path.name}.pending")
    try:
        save({"format": _FORMAT, "version": VERSION, **state}, pending)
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


def read(path: Path, load: Callable[[Path], object]) -> State:
    """`load` returns None for a file that is not of its kind."""
    if wrong := damage(path):
        raise DamagedError(f"{path} is damaged: {wrong}")
    state = load(path)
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
