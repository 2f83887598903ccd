"""Notices the failures that leave a command's exit code at 0.

A pipeline or a parent can keep a process's failure to itself, a pool keeps a task's exception until
someone asks for it, and a launcher may have started only some of the ranks.
"""

import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import faults, lifetime, patches, places, run
from .patches import Function

# Tells whether this thread has run a backward pass. None can before torch is loaded.
is_training: Callable[[], bool] = lambda: False  # noqa: E731

_could_train = False
# By the id of their future: the exceptions of a pool's tasks that nobody has asked for.
_unread: dict[int, tuple[object, BaseException]] = {}


def _say(could_train: bool) -> None:
    global _could_train
    _could_train = could_train
    run.send(could_train=run.script_name() if could_train else "")


def announce_torch() -> None:
    """A one-liner that only asks torch a question may well exit with 1 for "no"."""
    main = getattr(sys.modules["__main__"], "__file__", "") or ""
    is_one_liner = sys.argv[:1] == ["-c"] and "--multiprocessing-fork" not in sys.orig_argv
    if not is_one_liner and "/torch/_inductor/" not in main:
        _say(True)


def note_model() -> None:
    if not _could_train and not lifetime.in_loader_worker():
        _say(True)


@faults.contained
def _after_fork() -> None:
    # `subprocess` forks only in order to start another program.
    if _could_train:
        _say(places.module_of(sys._getframe(1).f_back) != "subprocess")


def _loading(original: Function) -> Function:
    """The loader reports a failure of its workers itself, and they often abort as they end."""

    def _worker_loop(*args: Any, **kwargs: Any) -> Any:
        faults.contained(_say)(False)
        return original(*args, **kwargs)

    return _worker_loop


@faults.contained
def _task_failed(future: object, error: object) -> None:
    if not isinstance(error, Exception):
        return
    if is_training():
        lifetime.note_exception(error)
    # An exception from another process has only the text of its traceback.
    elif places.raising_line(error) or error.__cause__ is not None:
        _unread[id(future)] = (future, error)


def _failing(pick: Callable[..., object]) -> Callable[[Function], Function]:
    def make(original: Function) -> Function:
        def fail(self: object, *args: Any, **kwargs: Any) -> Any:
            _task_failed(self, pick(*args, **kwargs))
            return original(self, *args, **kwargs)

        return fail

    return make


def _reading(original: Function) -> Function:
    def read(self: object, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(self, *args, **kwargs)
        finally:
            _unread.pop(id(self), None)

    return read


def _sending(original: Function) -> Function:
    def __init__(self: object, error: BaseException, *args: Any) -> None:
        if is_training():
            lifetime.note_exception(error)
        original(self, error, *args)

    return __init__


def _watch_futures(module: ModuleType) -> None:
    patches.wrap(module.Future, "set_exception", _failing(lambda exception: exception))
    for name in ("result", "exception"):
        patches.wrap(module.Future, name, _reading)


def _watch_pools(module: ModuleType) -> None:
    for result in (module.ApplyResult, module.MapResult):
        patches.wrap(result, "_set", _failing(lambda _, outcome: not outcome[0] and outcome[1]))
    patches.wrap(module.ApplyResult, "get", _reading)
    patches.wrap(module.ExceptionWithTraceback, "__init__", _sending)


def _joining(original: Function) -> Function:
    @faults.contained
    def note_rank() -> None:
        group = sys.modules["torch.distributed"]
        if group.get_backend() != "fake":
            run.observe("RANK", subject=str(group.get_rank()), detail=str(group.get_world_size()))

    def init_process_group(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        note_rank()
        return result

    return init_process_group


def _report_unread(_failed: bool) -> None:
    for _, error in list(_unread.values())[:1]:
        lifetime.note_exception(error)


def _wrap_later(module: str, owner: str, name: str, make: Callable[[Function], Function]) -> None:
    def wrap(loaded: ModuleType) -> None:
        holder = getattr(loaded, owner, None) if owner else loaded
        if hasattr(holder, name):
            patches.wrap(holder, name, make)

    patches.when_imported(module, wrap)


def install() -> None:
    patches.when_imported("concurrent.futures._base", _watch_futures)
    patches.when_imported("multiprocessing.pool", _watch_pools)
    _wrap_later("concurrent.futures.process", "_ExceptionWithTraceback", "__init__", _sending)
    _wrap_later("torch.utils.data._utils.worker", "", "_worker_loop", _loading)
    _wrap_later("torch.distributed.distributed_c10d", "", "init_process_group", _joining)
    lifetime.end_listeners.append(_report_unread)
    os.register_at_fork(after_in_child=_after_fork)
    os.register_at_fork(after_in_child=_unread.clear)
