"""Takes the generators back to where an epoch's fetches began, and through them again."""

from .generators import Generators, State


class Replay:
    """Keeps the generator states needed to repeat an epoch's fetches up to a given batch."""

    def __init__(self, generators: Generators) -> None:
        self._generators = generators
        self.batches = 0
        self._first: State = {}
        self._last: State = {}
        # During a catch-up, these hold the replay to reach and the generator states to end with.
        self._goal: State | None = None
        self._before: State = {}

    def state(self) -> State:
        return self._goal or {"batches": self.batches, "first": self._first, "last": self._last}

    def restore(self, state: State) -> None:
        self._goal = state if state["batches"] else None

    def is_catching_up(self) -> bool:
        return self._goal is not None

    def begin(self) -> None:
        self.batches = 0

    def before_fetch(self) -> None:
        if self._goal is not None and self.batches == 0:
            self._before = self._generators.get()
            self._generators.set(self._goal["first"])
        # A loader that reads one batch ahead made the next one during its last fetch.
        elif self._goal is not None and self.batches == self._goal["batches"] - 1:
            self._generators.set(self._goal["last"])
        self._last = self._generators.get()
        if self.batches == 0:
            self._first = self._last

    def after_fetch(self) -> None:
        self.batches += 1
        if self._goal is not None and self.batches == self._goal["batches"]:
            self._generators.set(self._before)
            self._goal = None
