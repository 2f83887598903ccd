"""The calls through which the user's code lets timing decide an order."""

import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.patches import Function, Wrapping

from .cause import Cause, Request

# A thread or process that is still going after this long is left to run beside the next.
_SECONDS_TO_FINISH = 5


class _Hazard(Cause):
    """Its wrappers ask `is_pinned`, which a replay records, and then take the timing away."""

    is_hazard = True

    def pinned(self, request: Request, real: Callable[[], Any]) -> bool:
        return True

    def is_pinned(self, name: str, frame: FrameType | None, *, any_depth: bool = False) -> bool:
        while any_depth and frame is not None and not self.session.user_code.runs_in(frame):
            frame = frame.f_back
        return bool(self.answer(name, frame, (), bool))


class Concurrency(_Hazard):
    """Its pin gives pools one worker, and runs threads and processes one after another."""

    kind, pin_kind = "CONCURRENCY", "ONE_AT_A_TIME"

    def watch(self) -> None:
        wrap, one_worker = self.session.imports.wrap, self._sizing("max_workers")
        patches.wrap(threading.Thread, "start", self._starting)
        wrap("multiprocessing.process", "BaseProcess.start", self._starting)
        wrap("concurrent.futures.thread", "ThreadPoolExecutor.__init__", one_worker)
        wrap("concurrent.futures.process", "ProcessPoolExecutor.__init__", one_worker)
        # `multiprocessing.Pool` is a function of the library's that makes one.
        wrap("multiprocessing.pool", "Pool.__init__", self._sizing("processes", any_depth=True))

    def _starting(self, original: Function) -> Function:
        def start(worker: Any) -> None:
            orderly = self.is_pinned("start", sys._getframe().f_back)
            original(worker)
            if orderly:
                worker.join(_SECONDS_TO_FINISH)

        return start

    def _sizing(self, size: str, *, any_depth: bool = False) -> Wrapping:
        def make(original: Function) -> Function:
            def initialise(pool: Any, /, *args: Any, **kwargs: Any) -> None:
                if self.is_pinned(type(pool).__name__, sys._getframe().f_back, any_depth=any_depth):
                    args, kwargs = ((1, *args[1:]), kwargs) if args else (args, kwargs | {size: 1})
                original(pool, *args, **kwargs)

            return initialise

        return make


class CompletionOrder(_Hazard):
    """Its pin hands results over in the order that their tasks were given."""

    kind = pin_kind = "COMPLETION_ORDER"

    def watch(self) -> None:
        self.session.imports.wrap("concurrent.futures", "as_completed", self._as_given)
        self.session.imports.wrap("multiprocessing.pool", "Pool.imap_unordered", self._in_order)

    def _as_given(self, original: Function) -> Function:
        def as_completed(fs: Any, timeout: float | None = None) -> Any:
            if not self.is_pinned("as_completed", sys._getframe().f_back):
                return original(fs, timeout)
            return (done for future in list(fs) for done in original([future], timeout))

        return as_completed

    def _in_order(self, original: Function) -> Function:
        def imap_unordered(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
            if self.is_pinned("imap_unordered", sys._getframe().f_back):
                return pool.imap(*args, **kwargs)
            return original(pool, *args, **kwargs)

        return imap_unordered


class ParallelData(_Hazard):
    """Its pin makes a transformation of `tf.data` work on one element at a time."""

    kind = pin_kind = "PARALLEL_DATA"


class SharedBuffer(_Hazard):
    """Its pin hands JAX a copy of each NumPy array."""

    kind, pin_kind = "SHARED_BUFFER", "OWN_COPY"
