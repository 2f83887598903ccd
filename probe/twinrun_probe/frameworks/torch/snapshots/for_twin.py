"""A twin's snapshots. The newest matter most, since the twin is stopped soon after it diverges."""

import contextlib
import os
from collections.abc import Callable, Iterable

from torch import nn

from twinrun_probe.frameworks.torch.steps.loop import Loops
from twinrun_probe.results.writes import Writes

from .keeping import Keeper, seconds
from .state import TrainingState, size_of

_LEAST_STEPS_APART = 32
_MOST_SNAPSHOTS = 64
_MOST_PATHS = 64


def least_useful(steps: list[int], now: int) -> int:
    """Which snapshot to drop, so that the gaps between them grow with their age."""
    around = zip([0, *steps], steps, [*steps[1:], now], strict=False)
    return min(around, key=lambda three: (three[2] - three[0]) / (now - three[1]))[1]


class TwinKeeper(Keeper):
    share_of_time, spare_seconds = 0.03, 1.0

    def __init__(self, loops: Loops, is_model_call: Callable[[nn.Module], bool]) -> None:
        state = TrainingState(loops.registry, loops.reader, loops.scalers)
        super().__init__(loops.session, loops.thread, is_model_call, state)
        self.loops = loops
        # The files that have been opened for writing inside a skippable call, and those outside.
        self._written: tuple[set[str], set[str]] = (set(), set())
        loops.session.part(Writes).open_listeners.append(self._note_write)

    def steps_written(self) -> int:
        return self.loops.current().steps_written()

    def start(self) -> None:
        # This fails if another process has begun to keep snapshots.
        os.mkdir(self.folder)
        self.measure_room()
        self._leave("start", [])

    def _leave(self, name: str, paths: Iterable[str]) -> None:
        with open(os.path.join(self.folder, name), "wb") as file:
            file.writelines(os.fsencode(os.path.realpath(path)) + b"\0" for path in paths)

    def _note_write(self, path: str) -> None:
        """Tells the worker which files a replay would not write in the steps that it skips."""
        inside, outside = self._written
        if self.entry is None or path in outside:
            return
        if self.is_in_call and self.is_own_thread():
            if path in inside or len(inside) == _MOST_PATHS:
                return
            inside.add(path)
        else:
            outside.add(path)
            if path not in inside:
                return
        with contextlib.suppress(OSError):
            self._leave("written-in-models", inside - outside)

    def consider(self, steps: int, *, is_first_call: bool) -> None:
        sizes = self.sizes
        is_due = is_first_call and steps - max(sizes, default=0) >= _LEAST_STEPS_APART
        if not (is_due and self.is_affordable()):
            return
        began, state = seconds(), self.state.take()
        if 2 * (size := size_of(state)) > self.room:
            self.end()
        elif self.is_affordable(size):
            while len(sizes) >= _MOST_SNAPSHOTS or sum(sizes.values()) + size > self.room:
                self.drop(least_useful(list(sizes), steps))
            self.save(steps, state)
            self.cost = seconds() - began
        self.spent += seconds() - began
