"""The system's entropy, as for a generator that is made with no seed."""

import collections
import hashlib
import linecache
import os
import re
import sys
import threading
from collections.abc import Callable

# This is taken before it is watched.
from os import urandom
from types import FrameType, ModuleType
from typing import Any

from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.patches import Function, Wrapping
from twinrun_probe.session import Session, in_side_thread

from .cause import Cause, Request

_SEEDED_STATE = re.compile(r"\bRandomState\((?:seed=)?(\w+)\)")


class _Thread(threading.local):
    """Each thread counts for itself, or their timing would show in the answers."""

    def __init__(self) -> None:
        self.requests: collections.Counter[int] = collections.Counter()


class Entropy(Cause):
    kind = pin_kind = "ENTROPY"
    through_libraries = True

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._thread = _Thread()

    def watch(self) -> None:
        self.intercept(os, "urandom")
        self.session.imports.when_imported("random", self._watch_random)

    def new_seed(self, caller: FrameType | None, size: int) -> Any:
        return self.answer("seed", caller, (size,), lambda: urandom(size))

    def _watch_random(self, random: ModuleType) -> None:
        # NumPy asks for its entropy through this.
        if not isinstance(random._urandom, patches.StandIn):
            self.intercept(random, "_urandom")
        patches.wrap(random.Random, "seed", self._seeding(at=1))
        # The module's own `seed` is a method that was bound before that.
        patches.wrap(random, "seed", self._seeding(at=0))

    def _seeding(self, at: int) -> Wrapping:
        def make(original: Function) -> Function:
            def pass_call_on(*args: Any, **kwargs: Any) -> Any:
                seed = args[at] if len(args) > at else kwargs.pop("a", None)
                if seed is None:
                    seed = self.new_seed(sys._getframe().f_back, 32)
                return original(*args[:at], seed, *args[at + 1 :], **kwargs)

            return pass_call_on

        return make

    def is_ignored(self, frame: FrameType) -> bool:
        """`RandomState(0)` asks for entropy, and only then looks at its seed."""
        if "RandomState" not in frame.f_code.co_names:
            return False
        line = linecache.getline(frame.f_code.co_filename, frame.f_lineno or 0)
        call = _SEEDED_STATE.search(line)
        return call is not None and (call[1].isdecimal() or frame.f_locals.get(call[1]) is not None)

    def pinned(self, request: Request, real: Callable[[], Any]) -> bytes:
        # In a pool, timing decides who asks for which task, so each generator gets the same seed.
        # Elsewhere answers must differ, as a loop may go on asking until one does.
        session, size, line = self.session, request.args[0], request.frame.f_lineno
        in_pool = in_side_thread() or (session.is_child() and not session.in_loader_worker())
        is_seed = size >= 8 and request.name != "os.urandom"
        self._thread.requests[line] += not (is_seed and in_pool)
        return hashlib.shake_128(b"%d" % self._thread.requests[line]).digest(size)
