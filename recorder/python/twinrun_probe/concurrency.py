"""The calls through which the user's code lets timing decide an order.

A replay notes them, and a pin makes them orderly.
"""

import functools
import sys
import threading
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

from . import patches, places
from .patches import Function

# A thread or process that is still going after this long is left to run beside the next.
_SECONDS_TO_FINISH = 5

# Called with a twinrun.v1.Cause.Kind without its prefix, the user's frame, and the call's name.
listeners: list[Callable[[str, FrameType, str], object]] = []
# The calls that are made orderly: their kind, file and line. With no file, all of that kind.
pinned: set[tuple[str, str | None, int]] = set()


def _users_call(kind: str, name: str, *, through_libraries: bool = False) -> bool:
    """Reports the call of the wrapper that asks. Returns whether it is to be made orderly."""
    frame: FrameType | None = sys._getframe(2)
    while through_libraries and frame is not None and not places.is_users(frame):
        frame = frame.f_back
    if frame is None or not places.is_users(frame):
        return False
    for listener in listeners:
        listener(kind, frame, name)
    here = (kind, places.user_file(frame.f_code.co_filename), frame.f_lineno)
    return here in pinned or (kind, "", 0) in pinned


def _starting(original: Function) -> Function:
    def start(self: Any) -> None:
        orderly = _users_call("CONCURRENCY", "start")
        original(self)
        if orderly:
            self.join(_SECONDS_TO_FINISH)

    return start


def _sizing(size: str, *, through_libraries: bool = False) -> Callable[[Function], Function]:
    def make(original: Function) -> Function:
        def initialise(self: Any, *args: Any, **kwargs: Any) -> None:
            if _users_call("CONCURRENCY", type(self).__name__, through_libraries=through_libraries):
                args, kwargs = ((1, *args[1:]), kwargs) if args else (args, kwargs | {size: 1})
            original(self, *args, **kwargs)

        return initialise

    return make


def _as_given(original: Function) -> Function:
    def as_completed(fs: Any, timeout: float | None = None) -> Any:
        if not _users_call("COMPLETION_ORDER", "as_completed"):
            return original(fs, timeout)
        return (done for future in list(fs) for done in original([future], timeout))

    return as_completed


def _in_order(original: Function) -> Function:
    def imap_unordered(self: Any, *args: Any, **kwargs: Any) -> Any:
        if _users_call("COMPLETION_ORDER", "imap_unordered"):
            return self.imap(*args, **kwargs)
        return original(self, *args, **kwargs)

    return imap_unordered


def _ordering_loader(original: Function) -> Function:
    def initialise(self: Any, *args: Any, **kwargs: Any) -> None:
        unordered = not kwargs.get("in_order", True)
        if unordered and _users_call("COMPLETION_ORDER", "DataLoader", through_libraries=True):
            kwargs["in_order"] = True
        original(self, *args, **kwargs)

    return initialise


def _watch_pool(module: ModuleType) -> None:
    # `multiprocessing.Pool` is a function of the library's that makes one.
    patches.wrap(module.Pool, "__init__", _sizing("processes", through_libraries=True))
    patches.wrap(module.Pool, "imap_unordered", _in_order)


@functools.cache
def install() -> None:
    def wrap(module: str, owner: str, name: str, make: Callable[[Function], Function]) -> None:
        patches.when_imported(
            module, lambda found: patches.wrap(getattr(found, owner, found), name, make)
        )

    patches.wrap(threading.Thread, "start", _starting)
    wrap("multiprocessing.process", "BaseProcess", "start", _starting)
    wrap("concurrent.futures.thread", "ThreadPoolExecutor", "__init__", _sizing("max_workers"))
    wrap("concurrent.futures.process", "ProcessPoolExecutor", "__init__", _sizing("max_workers"))
    wrap("concurrent.futures", "", "as_completed", _as_given)
    wrap("torch.utils.data.dataloader", "DataLoader", "__init__", _ordering_loader)
    patches.when_imported("multiprocessing.pool", _watch_pool)
