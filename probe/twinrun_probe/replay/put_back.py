"""Hands a killed run's variables to its restart, to prove which of them the checkpoint lacks.

The killed run notes them at each line between the checkpoint's step and the next. The restart takes
them at the first of those lines that it comes to by the same calls. Only what training has changed
is a candidate, since other variables, such as the first epoch, differ after a restart on purpose.
"""

import io
import os
import pickle
import sys
import zlib
from types import FrameType
from typing import Any, NamedTuple

from twinrun_probe.record.generators import GlobalGenerators
from twinrun_probe.session import Session, in_side_thread
from twinrun_probe.steps.recording import Recording
from twinrun_probe.steps.restores import Restores

from . import copies
from .journal import JournalPart, unrecorded
from .script_variables import ScriptVariables
from .statements import Script
from .tracer import Follower, Tracer

_MOST_LINES = 300
_MOST_DRAWS = 10_000

Line = tuple[str, int]


class _Moment(NamedTuple):
    """What the killed run had as it first came to one line."""

    digests: dict[tuple[str, str], str]
    # For each generator, a checksum and the whole state.
    generators: dict[str, tuple[int, Any]]
    draws_before: int


class _Draw(NamedTuple):
    generator: str
    line: Line
    before: int
    after: int


class PutBack(JournalPart):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        plan = session.plan["put_back"]
        self._after_step, self._names = int(plan["after_step"]), set(plan["names"])
        # Unlike the probe's folder, this one outlasts the kill.
        self._folder = os.path.join(session.config["scratch"], "put-back")
        self._is_restart = os.path.isdir(self._folder)
        self._tracer, self._generators = session.part(Tracer), session.part(GlobalGenerators)
        self._variables = ScriptVariables(session, self.journal.values)
        self._at_first_step: dict[tuple[str, str], str] = {}
        self._first_states: dict[str, bytes] = {}
        self._moments: dict[tuple[Line, ...], _Moment] = {}
        self._packed: dict[str, bytes | None] = {}
        self._draws: list[_Draw] = []
        self._last: tuple[Line, dict[str, int]] = (("", 0), {})
        self._handed_over: dict[str, Any] = {}
        self._is_following = False

    def install(self) -> None:
        self.session.part(Recording).step_listeners.append(self._after_each_step)
        self._tracer.listeners.append(self._enter)
        self._follow(self._is_restart)

    def _follow(self, on: bool) -> None:
        self._is_following = on
        (self._tracer.start if on else self._tracer.stop)()

    def _path(self) -> str:
        key = self.session.part(Recording).key()
        return os.path.join(self._folder, str(zlib.crc32(key.encode(errors="replace"))))

    def _after_each_step(self) -> None:
        framework = self.session.leader()
        stream = framework.current_stream(catch_up=False) if framework else None
        if in_side_thread() or stream is None:
            return
        if self._is_following:
            self._follow(False)
            self._hand_over()
        elif not self._is_restart and stream.steps == 1:
            self._note_start(sys._getframe())
        if not self._is_restart and stream.steps == self._after_step:
            self._follow(True)

    @unrecorded
    def _note_start(self, frame: FrameType) -> None:
        self._first_states = self._generators.states()
        self._at_first_step = {key: read[1] for key, read in self._variables.read(frame).items()}

    @unrecorded
    def _hand_over(self) -> None:
        if not self._is_restart:
            os.makedirs(self._folder, exist_ok=True)
            # The probe would take `open` for the script's.
            with io.BufferedWriter(io.FileIO(self._path(), "w")) as file:
                pickle.Pickler(file).dump((self._moments, self._packed, self._draws))

    def _enter(self, _frame: FrameType, script: Script) -> Follower | None:
        def follow(frame: FrameType, event: str, _argument: object) -> None:
            if event == "line" and self._is_following:
                self._at_line(frame, (script.file, frame.f_lineno))

        return None if in_side_thread() or self.session.in_loader_worker() else follow

    def _note_draws(self, line: Line) -> dict[str, int]:
        now = {name: zlib.crc32(state) for name, state in self._generators.states().items()}
        (last_line, before), self._last = self._last, (line, now)
        for name in before:
            if before[name] != now[name] and len(self._draws) < _MOST_DRAWS:
                self._draws.append(_Draw(name, last_line, before[name], now[name]))
        return now

    @unrecorded
    def _at_line(self, frame: FrameType, line: Line) -> None:
        checksums, file = self._note_draws(line), self.session.user_code.file
        frames = self._variables.frames(frame)
        stack = tuple((file(one.f_code.co_filename) or "", one.f_lineno) for one in frames)
        if self._is_restart:
            self._take_over(frame, stack, checksums)
        elif stack not in self._moments and len(self._moments) < _MOST_LINES:
            digests = {}
            for key, (variable, digest) in self._variables.read(frame).items():
                if digest != self._at_first_step.get(key):
                    digests[key] = digest
                    if digest not in self._packed:
                        self._packed[digest] = copies.packed(variable.contents())
            used = (
                n
                for n, state in self._generators.states().items()
                if state != self._first_states.get(n)
            )
            states = {name: (checksums[name], self._generators.whole_state(name)) for name in used}
            self._moments[stack] = _Moment(digests, states, len(self._draws))

    def _draws_again(self, name: str, wanted: int, now: int, later: list[_Draw]) -> Line | None:
        """The line that moves a generator once more after the script has restored it."""
        for draw in self._draws:
            if (draw.generator, draw.before) == (name, wanted):
                return draw.line
        # The checkpoint may hold the state from after a line that the restart runs again.
        own = [draw for draw in later if draw.generator == name]
        return own[0].line if any(draw.after == now for draw in own) else None

    def _wants(self, name: str) -> bool:
        if self._names and name not in self._names:
            return False
        self.link.observe("PUT_BACK", subject=name, detail=str(self.session.rank() or 0))
        return True

    def _take_over(
        self, frame: FrameType, stack: tuple[Line, ...], checksums: dict[str, int]
    ) -> None:
        # The path depends on the rank, which a process may learn late.
        if (path := self._path()) not in self._handed_over:
            self._handed_over[path] = ({}, {}, [])
            if os.path.exists(path):
                with open(path, "rb") as file:
                    self._handed_over[path] = pickle.load(file)
        moments, packed, draws = self._handed_over[path]
        if (moment := moments.get(stack)) is None:
            return
        self._is_following = False
        for key, (variable, digest) in self._variables.read(frame).items():
            wanted = moment.digests.get(key, digest)
            if wanted != digest and packed[wanted] is not None and self._wants(variable.name):
                if self.session.part(Restores).was_loaded(variable.thing):
                    self.link.observe("STATE_LOADED", subject=variable.name)
                variable.put_back(packed[wanted])
        for name, (wanted, state) in moment.generators.items():
            now = checksums.get(name, wanted)
            if now != wanted and self._wants(f"<{name}>"):
                if line := self._draws_again(name, wanted, now, draws[moment.draws_before :]):
                    self.link.observe("DRAWS_AGAIN", subject=name, file=line[0], line=line[1])
                self._generators.set_state(name, state)
        self._handed_over.clear()
