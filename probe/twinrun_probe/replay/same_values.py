"""The pin that gives a line, in each run, the values that it had in the first.

It needs no knowledge of why they differ, so it can confirm a cause inside a library or outside the
script. The values stay on the worker.
"""

import functools
import os
import pickle
import sys
import threading
import zlib
from types import FrameType
from typing import Any

from twinrun_probe.session import Session, launch_name

from . import copies, values
from .journal import JournalPart, unrecorded
from .statements import MISSING, Mention, Script, Statement
from .tracer import Follower, Tracer

_RESULT = "the result"
_MOST_BYTES = 4 << 30


class SameValues(JournalPart):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        pins = [pin for pin in session.plan["pins"] if pin["kind"] == "KIND_SAME_VALUE"]
        # The pinned expressions by file and line. An empty one stands for all.
        self._pinned: dict[str, dict[int, set[str]]] = {}
        for pin in pins:
            self._pinned.setdefault(pin["file"], {}).setdefault(pin["line"], set()).add(
                pin["value"]
            )
        self._gives: bool = session.plan["gives_values"]
        self._folder = os.path.join(self.link.folder, "values")
        # How far each file has been written or read.
        self._offsets: dict[str, int] = {}

    def install(self) -> None:
        os.makedirs(self._folder, exist_ok=True)
        # It goes first, so that a journal has the values as the script gets them.
        self.session.part(Tracer).listeners.insert(0, self._enter)

    def _enter(self, _frame: FrameType, script: Script) -> Follower | None:
        if (lines := self._pinned.get(script.file)) is None:
            return None
        current: list[Statement | None] = [None]

        def follow(frame: FrameType, event: str, argument: object) -> None:
            last, now = current[0], script.statements.get(frame.f_lineno)
            if event == "exception" or (event == "line" and now is last):
                return
            current[0] = now if event == "line" else None
            if last is not None and last.line in lines:
                result = argument if event == "return" else None
                self._copy(frame, lines[last.line], [*last.mentions[0], *last.mentions[1]], result)
            if event == "line" and now is not None and now.line in lines:
                self._copy(frame, lines[now.line], now.mentions[0], None)

        return follow

    def _path(self, function: str, expression: str) -> str:
        """Each thread has its own order of values."""
        module = sys.modules.get("multiprocessing.process")
        process = module.current_process().name if module and self.session.is_child() else ""
        key = launch_name(), process, threading.current_thread().name
        name = repr((key, function, expression)).encode()
        return os.path.join(self._folder, str(zlib.crc32(name)))

    def _exchange(self, path: str, own: object) -> Any:
        """The first run's value, or MISSING. That run goes on with a copy, as the others do."""
        offset = self._offsets.get(path, 0)
        if self._gives and offset < _MOST_BYTES:
            with open(path, "ab") as file:
                file.write(pickle.dumps(copies.packed(own)))
        try:
            with open(path, "rb") as file:
                file.seek(offset)
                data, self._offsets[path] = pickle.load(file), file.tell()
        except (FileNotFoundError, EOFError):
            return MISSING
        return MISSING if data is None else pickle.loads(data)

    def is_pinned(self, file: str, line: int, value: str) -> bool:
        return value in self._pinned.get(file, {}).get(line, ())

    @unrecorded
    def overwrite(self, name: str, tensor: object | None) -> None:
        """Gives the tensor the contents that it had in the first run. None only keeps the order."""
        new = self._exchange(self._path("", name), tensor)
        if tensor is not None and new is not MISSING:
            copies.overwrite(tensor, new, arrays_too=True)

    def _can_differ(self, thing: object) -> bool:
        described = None if thing is MISSING else self.journal.values.describe(thing)
        is_computed = getattr(thing, "grad_fn", None) is not None
        return described is not None and described.kind != values.OPAQUE and not is_computed

    @unrecorded
    def _copy(
        self, frame: FrameType, pinned: set[str], mentions: list[Mention], result: object
    ) -> None:
        exchange = functools.partial(self._path, frame.f_code.co_name)
        for mention in mentions:
            part = mention.as_far_as_known(frame)
            if not pinned & {"", mention.text, part.text}:
                continue
            old = part.value(frame.f_locals, frame.f_globals)[0]
            if self._can_differ(old):
                new = self._exchange(exchange(part.text), old)
                # An array that the line only reads keeps its memory, which others may write to.
                if new is not MISSING and not copies.overwrite(
                    old, new, arrays_too=not mention.assigned
                ):
                    part.assign(frame, new)
        if result is not None and pinned & {"", _RESULT} and self._can_differ(result):
            copies.overwrite(result, self._exchange(exchange(_RESULT), result), arrays_too=True)
