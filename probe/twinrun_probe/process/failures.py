"""Notices the failures that leave a command's exit code at 0.

A pipeline or a parent can keep a process's failure to itself, and a pool keeps a task's exception
until someone asks for it.
"""

import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.patches import Function, Wrapping
from twinrun_probe.interpreter.user_code import module_of
from twinrun_probe.link import contained, script_name
from twinrun_probe.session import Part, Session


class Failures(Part):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._could_train = False
        # By the id of their future: the exceptions of a pool's tasks that nobody has asked for.
        self._unread: dict[int, tuple[object, BaseException]] = {}

    def install(self) -> None:
        wrap = functools.partial(self.session.imports.wrap, required=True)
        futures, pool = "concurrent.futures", "multiprocessing.pool"
        wrap(f"{futures}._base", "Future.set_exception", self._failing(lambda exception: exception))
        for name in ("Future.result", "Future.exception"):
            wrap(f"{futures}._base", name, self._reading)
        wrap(f"{futures}.process", "_ExceptionWithTraceback.__init__", self._sending)
        for name in ("ApplyResult._set", "MapResult._set"):
            wrap(pool, name, self._failing(lambda _, outcome: not outcome[0] and outcome[1]))
        wrap(pool, "ApplyResult.get", self._reading)
        wrap(pool, "ExceptionWithTraceback.__init__", self._sending)
        self.session.end_listeners.append(self._report_unread)
        os.register_at_fork(after_in_child=self._after_fork)

    @contained
    def say_could_train(self, could_train: bool) -> None:
        """Tells the worker whether a failure of this process would spoil the run."""
        self._could_train = could_train
        self.link.send(could_train=script_name() if could_train else "")

    def note_framework(self) -> None:
        # A one-liner that only asks the framework a question may well exit with 1 for "no".
        is_one_liner = sys.argv[:1] == ["-c"] and "--multiprocessing-fork" not in sys.orig_argv
        main = getattr(sys.modules["__main__"], "__file__", "") or ""
        if not is_one_liner and "/torch/_inductor/" not in main:
            self.say_could_train(True)
        patches.wrap(threading, "excepthook", self._ending_thread)

    def note_model(self) -> None:
        if not self._could_train and not self.session.in_loader_worker():
            self.say_could_train(True)

    def _after_fork(self) -> None:
        self._unread.clear()
        # `subprocess` forks only in order to start another program.
        if self._could_train:
            self.say_could_train(module_of(sys._getframe().f_back) != "subprocess")

    @contained
    def _task_failed(self, future: object, error: object) -> None:
        if not isinstance(error, Exception):
            return
        if self.session.is_training():
            self.session.note_exception(error)
        # An exception from another process has only the text of its traceback.
        elif self.session.user_code.raising_line(error) or error.__cause__ is not None:
            self._unread[id(future)] = (future, error)

    def _report_unread(self, _failed: bool) -> None:
        for _, error in list(self._unread.values())[:1]:
            self.session.note_exception(error)

    def _failing(self, pick: Callable[..., object]) -> Wrapping:
        def make(original: Function) -> Function:
            def fail(future: object, /, *args: Any, **kwargs: Any) -> Any:
                self._task_failed(future, pick(*args, **kwargs))
                return original(future, *args, **kwargs)

            return fail

        return make

    def _reading(self, original: Function) -> Function:
        def read(future: object, /, *args: Any, **kwargs: Any) -> Any:
            try:
                return original(future, *args, **kwargs)
            finally:
                self._unread.pop(id(future), None)

        return read

    def _sending(self, original: Function) -> Function:
        def initialise(carrier: object, error: BaseException, *args: Any) -> None:
            if self.session.is_training():
                self.session.note_exception(error)
            original(carrier, error, *args)

        return initialise

    def _ending_thread(self, original: Function) -> Function:
        def excepthook(details: Any) -> Any:
            if self.session.is_training() and details.exc_value is not None:
                self.session.note_exception(details.exc_value)
            return original(details)

        return excepthook
