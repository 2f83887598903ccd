"""Follows a process to its end, be it by exit, exception, `os._exit`, exec or SIGTERM."""

import atexit
import faulthandler
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

from . import faults, patches, places, run
from .patches import Function

# On this signal every thread's stack goes to stderr. The worker sends it to a run that hangs.
STACK_SIGNAL = signal.SIGRTMAX - 1

# Called once as the process ends, with whether it failed.
end_listeners: list[Callable[[bool], object]] = []

_has_torch = False
_forked = False
_ending = False


def announce_torch() -> None:
    global _has_torch
    _has_torch = True
    run.send(observation={"kind": "KIND_TORCH_IMPORTED"}, python=sys.executable)


def is_child() -> bool:
    """Whether this process was forked, or started by multiprocessing."""
    module = sys.modules.get("multiprocessing.process")
    return _forked or (module is not None and module.parent_process() is not None)


def in_loader_worker() -> bool:
    info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    return info is not None and info() is not None


@faults.contained
def note_exception(error: BaseException) -> None:
    """Reports an exception that ends a process or a thread, if that one could have trained."""
    if _has_torch and not isinstance(error, SystemExit) and not in_loader_worker():
        summary = "".join(traceback.format_exception_only(error)).strip()
        run.observe("EXCEPTION", detail=summary, **places.raising_line(error))


def _end(failed: bool) -> None:
    global _ending
    if not _ending:
        _ending = True
        for listener in end_listeners:
            listener(failed)


def _at_exit() -> None:
    error = getattr(sys, "last_value", None)
    # pytest, among others, also sets last_value. An uncaught exception came from the top frame.
    uncaught = error is not None and error.__traceback__ and not error.__traceback__.tb_frame.f_back
    if error is not None and uncaught:
        note_exception(error)
    _end(failed=bool(uncaught))


@faults.contained
def _after_fork() -> None:
    global _forked, _ending
    _forked, _ending = True, False
    run.observe("ATTACHED")


def close_on_sigterm() -> None:
    """A pool ends its idle workers with SIGTERM, which must not cut their traces short."""
    if threading.current_thread() is not threading.main_thread():
        return

    def handle(number: int, _frame: FrameType | None) -> None:
        if not _ending:  # Otherwise the process is on its way out, and is left to finish.
            _end(failed=False)
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)

    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, handle)


def _ending_exit(original: Function) -> Function:
    def exit_now(status: int) -> Any:
        _end(failed=status != 0)
        return original(status)

    return exit_now


def _ending_exec(original: Function) -> Function:
    def execute(path: Any, *args: Any, **kwargs: Any) -> Any:
        # os.execvp tries each folder of PATH in turn.
        if isinstance(path, int) or os.access(path, os.X_OK):
            _end(failed=False)
            faults.contained(run.send)(detached=True)
        return original(path, *args, **kwargs)

    return execute


def _ending_bootstrap(original: Function) -> Function:
    def bootstrap(process: Any, *args: Any, **kwargs: Any) -> Any:
        target = process.run

        def run_noting_exceptions() -> None:
            try:
                target()
            except Exception as error:
                note_exception(error)
                raise

        process.run = run_noting_exceptions
        status = original(process, *args, **kwargs)
        _end(failed=status != 0)
        return status

    return bootstrap


def _follow_multiprocessing(module: ModuleType) -> None:
    patches.wrap(module.BaseProcess, "_bootstrap", _ending_bootstrap)


def install() -> None:
    # The first handler to be registered is the last to run.
    atexit.register(_at_exit)
    os.register_at_fork(after_in_child=_after_fork)
    patches.wrap(os, "_exit", _ending_exit)
    patches.wrap(os, "execv", _ending_exec)
    patches.wrap(os, "execve", _ending_exec)
    patches.when_imported("multiprocessing.process", _follow_multiprocessing)
    faulthandler.register(STACK_SIGNAL, file=2, all_threads=True)
