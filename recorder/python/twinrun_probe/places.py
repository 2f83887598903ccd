"""Tells the user's code from that of libraries."""

import functools
import os
import sys
import traceback
from collections.abc import Iterable
from types import FrameType

from . import run

# Python's own, and the one with the probe and its sitecustomize.
_LIBRARY_FOLDERS = tuple(
    os.path.realpath(os.path.dirname(path)) + os.sep
    for path in (os.__file__, os.path.dirname(__file__))
)
# From before a replay starts to watch it.
_list_folder = os.listdir


@functools.lru_cache(maxsize=1024)
def _package_folder(entry: str) -> str:
    """Of an entry of `sys.path` that packages are installed in, as by `pip install --target`."""
    real = os.path.realpath(entry) + os.sep
    try:
        names = [] if (run.CONFIG["folder"] + os.sep).startswith(real) else _list_folder(real)
    except OSError:
        return ""
    return real if any(name.endswith(".dist-info") for name in names) else ""


def _is_installed(real: str) -> bool:
    return (
        real.startswith(_LIBRARY_FOLDERS) or "/site-packages/" in real or "/dist-packages/" in real
    )


def _is_generated(real: str) -> bool:
    """Whether the run has made the file itself, as PyTorch Geometric makes its layers' modules."""
    try:
        return os.stat(real).st_mtime >= os.stat(os.path.join(run.FOLDER, "config.json")).st_mtime
    except OSError:
        return False


@functools.lru_cache(maxsize=4096)
def user_file(path: str) -> str | None:
    """The path as the user knows it, relative to the job's folder, or None for a library's."""
    if path.startswith("<"):
        return None
    real = os.path.realpath(os.path.join(run.CONFIG["folder"], path))
    inside = real.startswith(run.CONFIG["root"] + os.sep)
    # A job's folder may itself be installed, as those of `twinrun demo` and `selftest` are.
    if inside and _is_installed(run.CONFIG["root"] + os.sep):
        return os.path.relpath(real, run.CONFIG["folder"])
    if _is_installed(real):
        return None
    entries = (entry for entry in sys.path if isinstance(entry, str) and os.path.isabs(entry))
    if real.startswith(tuple(filter(None, map(_package_folder, entries)))):
        return None
    # What torch.compile generates.
    compiled = os.environ.get("TORCHINDUCTOR_CACHE_DIR")
    if "/torchinductor_" in real or (compiled and real.startswith(os.path.realpath(compiled))):
        return None
    if inside:
        return os.path.relpath(real, run.CONFIG["folder"])
    return None if _is_generated(real) else real


def is_users(frame: FrameType | None) -> bool:
    return frame is not None and user_file(frame.f_code.co_filename) is not None


def module_of(frame: FrameType | None) -> str:
    return str(frame.f_globals.get("__name__")) if frame else ""


def seeding_caller(frame: FrameType | None) -> FrameType | None:
    """The first frame, from this one outwards, that does more than pass a seeding call on."""
    # Importing the compiler, as most frameworks do, wraps `torch.manual_seed`.
    while frame is not None and (
        frame.f_code.co_name == "set_by_script"
        or module_of(frame) in ("random", "torch._compile", "torch._dynamo.eval_frame")
    ):
        frame = frame.f_back
    return frame


def _first_user_line(frames: Iterable[tuple[FrameType, int]]) -> dict[str, str | int]:
    for frame, line in frames:
        if file := user_file(frame.f_code.co_filename):
            return {"file": file, "line": line or 0}
    return {}


def current_line() -> dict[str, str | int]:
    """The innermost line of the user's on this thread's stack, as an observation's fields."""
    return _first_user_line(traceback.walk_stack(sys._getframe()))


def raising_line(error: BaseException) -> dict[str, str | int]:
    """The innermost line of the user's that the exception passed through."""
    return _first_user_line(reversed(list(traceback.walk_tb(error.__traceback__))))
