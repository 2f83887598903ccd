"""Tells the user's code from that of libraries."""

import functools
import os
import sys
import traceback
from collections.abc import Iterable

# This is taken before a replay starts to watch it.
from os import listdir
from types import FrameType

# Python's own, and the one with the probe and its sitecustomize.
_LIBRARY_FOLDERS = tuple(
    os.path.realpath(folder) + os.sep
    for folder in (os.path.dirname(os.__file__), os.path.join(os.path.dirname(__file__), "../.."))
)


def _is_installed(real: str) -> bool:
    return (
        real.startswith(_LIBRARY_FOLDERS) or "/site-packages/" in real or "/dist-packages/" in real
    )


def module_of(frame: FrameType | None) -> str:
    return str(frame.f_globals.get("__name__")) if frame else ""


def package_of(frame: FrameType | None) -> str:
    return module_of(frame).partition(".")[0]


def passes_call_on(frame: FrameType) -> bool:
    """The probe gives this name to its wrappers of the calls that seed or name something."""
    return frame.f_code.co_name == "pass_call_on"


def seeding_caller(frame: FrameType | None) -> FrameType | None:
    """The first frame, from this one outwards, that does more than pass a seeding call on."""
    # Importing the compiler, as most frameworks do, wraps `torch.manual_seed`.
    while frame is not None and (
        passes_call_on(frame)
        or module_of(frame) in ("random", "torch._compile", "torch._dynamo.eval_frame")
    ):
        frame = frame.f_back
    return frame


class UserCode:
    """`root` is the snapshot's, `folder` the command's, and `start` when the run began."""

    def __init__(self, root: str, folder: str, start: float) -> None:
        self._root, self._folder, self._start = root + os.sep, folder, start
        self.file = functools.lru_cache(maxsize=4096)(self._file)
        self._packages = functools.lru_cache(maxsize=1024)(self._package_folder)

    def _package_folder(self, entry: str) -> str:
        """The entry of `sys.path` if packages are installed in it, as by `pip --target`."""
        real = os.path.realpath(entry) + os.sep
        try:
            names = [] if (self._folder + os.sep).startswith(real) else listdir(real)
        except OSError:
            return ""
        return real if any(name.endswith(".dist-info") for name in names) else ""

    def _is_generated(self, real: str) -> bool:
        """Whether the run has made the file, as PyTorch Geometric makes its layers' modules."""
        try:
            return os.stat(real).st_mtime >= self._start
        except OSError:
            return False

    def _file(self, path: str) -> str | None:
        """The path as the user knows it, relative to the job's folder, or None for a library's."""
        if path.startswith("<"):
            return None
        real = os.path.realpath(os.path.join(self._folder, path))
        inside = real.startswith(self._root)
        # A job's folder may itself be installed, as those of `twinrun demo` and `selftest` are.
        if inside and _is_installed(self._root):
            return os.path.relpath(real, self._folder)
        if _is_installed(real):
            return None
        entries = (entry for entry in sys.path if isinstance(entry, str) and os.path.isabs(entry))
        if real.startswith(tuple(filter(None, map(self._packages, entries)))):
            return None
        # torch.compile generates the files in these folders.
        compiled = os.environ.get("TORCHINDUCTOR_CACHE_DIR")
        if "/torchinductor_" in real or (compiled and real.startswith(os.path.realpath(compiled))):
            return None
        if inside:
            return os.path.relpath(real, self._folder)
        return None if self._is_generated(real) else real

    def runs_in(self, frame: FrameType | None) -> bool:
        return frame is not None and self.file(frame.f_code.co_filename) is not None

    def _first_line(self, frames: Iterable[tuple[FrameType, int]]) -> dict[str, str | int]:
        for frame, line in frames:
            if file := self.file(frame.f_code.co_filename):
                return {"file": file, "line": line or 0}
        return {}

    def current_line(self) -> dict[str, str | int]:
        """The innermost line of the user's on this thread's stack, as an observation's fields."""
        return self._first_line(traceback.walk_stack(sys._getframe()))

    def raising_line(self, error: BaseException) -> dict[str, str | int]:
        """The innermost line of the user's that the exception passed through."""
        return self._first_line(reversed(list(traceback.walk_tb(error.__traceback__))))
