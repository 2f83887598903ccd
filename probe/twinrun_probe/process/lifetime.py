"""Follows a process to its end, be it by exit, exception, `os._exit` or exec."""

import atexit
import faulthandler
import os
import signal
import sys
from typing import Any

from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.patches import Function
from twinrun_probe.link import contained
from twinrun_probe.session import Part

# On this signal every thread's stack goes to stderr. The worker sends it to a run that hangs.
_STACK_SIGNAL = signal.SIGRTMAX - 1


class Lifetime(Part):
    def install(self) -> None:
        # The first handler to be registered is the last to run.
        atexit.register(self._at_exit)
        os.register_at_fork(after_in_child=self._after_fork)
        patches.wrap(os, "_exit", self._ending_exit)
        patches.wrap(os, "execv", self._ending_exec)
        patches.wrap(os, "execve", self._ending_exec)
        imports = self.session.imports
        imports.wrap("multiprocessing.process", "BaseProcess._bootstrap", self._ending_child)
        faulthandler.register(_STACK_SIGNAL, file=2, all_threads=True)

    def _at_exit(self) -> None:
        error = getattr(sys, "last_value", None)
        # pytest, among others, also sets last_value. An uncaught exception came from the top frame.
        trace = None if error is None else error.__traceback__
        uncaught = bool(trace and not trace.tb_frame.f_back)
        if error is not None and uncaught:
            self.session.note_exception(error)
        self.session.end(failed=uncaught)

    @contained
    def _after_fork(self) -> None:
        self.session.forked, self.session.ending = True, False
        self.session.say_hello()

    @contained
    def _detach(self) -> None:
        self.link.send(detached=True)

    def _ending_exit(self, original: Function) -> Function:
        def exit_now(status: int) -> Any:
            self.session.end(failed=status != 0)
            return original(status)

        return exit_now

    def _ending_exec(self, original: Function) -> Function:
        def execute(path: Any, *args: Any, **kwargs: Any) -> Any:
            # os.execvp tries each folder of PATH in turn.
            if isinstance(path, int) or os.access(path, os.X_OK):
                self.session.end(failed=False)
                self._detach()
            return original(path, *args, **kwargs)

        return execute

    def _ending_child(self, original: Function) -> Function:
        def bootstrap(process: Any, *args: Any, **kwargs: Any) -> Any:
            target = process.run

            def run_noting_exceptions() -> None:
                try:
                    target()
                except Exception as error:
                    self.session.note_exception(error)
                    raise

            process.run = run_noting_exceptions
            status = original(process, *args, **kwargs)
            self.session.end(failed=status != 0)
            return status

        return bootstrap
