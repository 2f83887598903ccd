"""Notices which line draws from a global generator, and whether anything has seeded it."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from twinrun_probe.interpreter.patches import Function
from twinrun_probe.record import generators
from twinrun_probe.session import Session

from . import values
from .journal import DRAW, SEED, JournalPart, Lane, Site, unrecorded
from .values import GENERATOR, SEED_LOST, UNSEEDED, Fields, Value


class Draws(JournalPart):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._kinds = {"random": UNSEEDED, "numpy.random": UNSEEDED}
        # These numbers stand for the generators' addresses.
        self._storage = {"random": 1, "numpy.random": 2}
        # For each framework's generator: what reads its state and its seed, and its first seed.
        self._followed: dict[str, tuple[Callable[[], tuple[bytes, int]], int]] = {}

    def install(self) -> None:
        for name in self._kinds:
            self.session.imports.wrap(name, "seed", functools.partial(self._seeding, name))
        os.register_at_fork(after_in_child=self._after_fork)

    def follow(self, name: str, read: Callable[[], tuple[bytes, int]]) -> None:
        """Adds a framework's global generator, before anything has seeded it."""
        self._followed[name] = (read, read()[1])
        self._storage[name] = len(self._storage) + 1

    def state(self, name: str, state: bytes, seed: object, *, whole: bool = False) -> Fields:
        """Describes a state of the generator with that name, which has that seed."""
        unseeded = name in self._followed and seed == self._followed[name][1]
        kind = self._kinds.get(name, UNSEEDED if unseeded else GENERATOR)
        value = Value(kind, values.digest(state), self._storage.get(name, 0))
        return value.named(name, whole=whole)

    def look(self, lane: Lane, *, frameworks_too: bool = True) -> None:
        """Records the draws since the last look as those of the line under way."""
        if lane.line is None:
            lane.generators = {}
            return
        for name, state in generators.states():
            if lane.generators.get(name) != (state, None):
                self._note(lane, lane.line, name, state, None)
        for name, (read, _) in self._followed.items() if frameworks_too else ():
            self._note(lane, lane.line, name, *read())

    def _note(self, lane: Lane, line: tuple[str, int], name: str, now: bytes, seed: object) -> None:
        known, known_seed = lane.generators.get(name, (now, seed))
        lane.generators[name] = (now, seed)
        if known != now:
            seeded = seed != known_seed
            before = [] if seeded else [self.state(name, known, seed)]
            after = [self.state(name, now, seed, whole=seeded)]
            self.journal.emit(lane, Site(SEED if seeded else DRAW, name, *line), before, after)

    @unrecorded
    def look_now(self, *, afresh: bool = False) -> None:
        """With `afresh`, the draws since the last look are passed over."""
        if afresh:
            self.journal.thread.lane.generators = {}
        self.look(self.journal.thread.lane)

    @unrecorded
    def _after_seeding(self, name: str) -> None:
        self._kinds[name] = GENERATOR
        lane, state = self.journal.thread.lane, dict(generators.states())[name]
        lane.generators[name] = (state, None)
        line: dict[str, Any] = self.session.user_code.current_line()
        if line and lane.admits((name, *line.values()), 100):
            seeded = self.state(name, state, None, whole=True)
            self.journal.emit(lane, Site(SEED, name, **line), (), [seeded])

    def _seeding(self, name: str, original: Function) -> Function:
        def pass_call_on(*args: Any, **kwargs: Any) -> Any:
            self.look_now()
            result = original(*args, **kwargs)
            self._after_seeding(name)
            return result

        return pass_call_on

    def _after_fork(self) -> None:
        if "random" in sys.modules:
            self._kinds["random"] = SEED_LOST
