"""Keeps snapshots of a twin, within a budget of time and disk. A fault only ends the keeping."""

import contextlib
import inspect
import os
import pickle
import shutil
import zlib
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from twinrun_probe.frameworks.torch import private
from twinrun_probe.frameworks.torch.steps.loop import Loops
from twinrun_probe.link import monotonic_ns
from twinrun_probe.record.generators import GlobalGenerators
from twinrun_probe.results.writes import Writes

from .shortcut import CALLS, Entry, Shortcut, Site, form_of
from .state import TrainingState

_LEAST_STEPS_APART = 32
_MOST_SNAPSHOTS = 64
# Snapshots may take this share of the run's time, and a second more.
_SHARE_OF_TIME = 0.03
_SHARE_OF_FREE_DISK = 0.1
# The part of that room which is set aside for the file of calls.
_SHARE_FOR_CALLS = 0.25
# The first snapshot's cost is guessed from this speed.
_BYTES_PER_SECOND = 500e6
_NUMBERS_PER_SITE = 64
_MOST_PATHS = 64


def least_useful(steps: list[int], now: int) -> int:
    """Which snapshot to drop, so that the gaps between them grow with their age."""
    around = zip([0, *steps], steps, [*steps[1:], now], strict=False)
    return min(around, key=lambda three: (three[2] - three[0]) / (now - three[1]))[1]


def _bytes_in(thing: object) -> int:
    if isinstance(thing, (dict, list, tuple)):
        return sum(map(_bytes_in, thing.values() if isinstance(thing, dict) else thing))
    return thing.numel() * thing.element_size() if isinstance(thing, Tensor) else 0


def _seconds() -> float:
    return monotonic_ns() / 1e9


class Keeper(Shortcut):
    def __init__(self, loops: Loops, is_model_call: Callable[[nn.Module], bool]) -> None:
        super().__init__(loops.session, loops.thread, is_model_call)
        self.loops = loops
        self._generators = loops.session.part(GlobalGenerators)
        self._state = TrainingState(loops.registry, loops.reader, loops.scalers)
        self._started, self._spent = _seconds(), 0.0
        # The size of each snapshot by its step, and what the last one cost.
        self._sizes: dict[int, int] = {}
        self._cost = 0.0
        self._calls = 0
        # The latest call. It is written when the next begins, with the numbers read since.
        self._entry: Entry | None = None
        self._before: dict[str, bytes] = {}
        self._unskippable: set[str] = set()
        # The files that have been opened for writing inside a skippable call, and those outside.
        self._written: tuple[set[str], set[str]] = (set(), set())
        self._is_in_call = False
        loops.session.part(Writes).open_listeners.append(self._note_write)

    @private.hidden_from_compiler
    def skips(self, _module: nn.Module) -> bool:
        return False

    def _start(self) -> None:
        # This fails if another process has begun to keep snapshots.
        os.mkdir(self.folder)
        self._room = shutil.disk_usage(self.folder).free * _SHARE_OF_FREE_DISK
        self._file = open(os.path.join(self.folder, CALLS), "wb")  # noqa: SIM115
        self._leave("start", [])
        self._state.mark_start()
        self.watch_numbers()

    def _leave(self, name: str, paths: Iterable[str]) -> None:
        with open(os.path.join(self.folder, name), "wb") as file:
            file.writelines(os.fsencode(os.path.realpath(path)) + b"\0" for path in paths)

    def _note_write(self, path: str) -> None:
        """Tells the worker which files a replay would not write in the steps that it skips."""
        inside, outside = self._written
        if self._entry is None or path in outside:
            return
        if self._is_in_call and self.is_own_thread():
            if path in inside or len(inside) == _MOST_PATHS:
                return
            inside.add(path)
        else:
            outside.add(path)
            if path not in inside:
                return
        with contextlib.suppress(OSError):
            self._leave("written-in-models", inside - outside)

    def end(self) -> None:
        super().end()
        with contextlib.suppress(AttributeError, OSError):
            self._file.close()

    def _is_affordable(self, cost: float) -> bool:
        return self._spent + cost <= 1 + _SHARE_OF_TIME * (_seconds() - self._started)

    def _keep(self, steps: int) -> None:
        began, state = _seconds(), self._state.take()
        size = _bytes_in(state)
        self._cost = self._cost or size / _BYTES_PER_SECOND
        room = self._room * (1 - _SHARE_FOR_CALLS)
        if 2 * size > room:
            return self.end()
        if self._is_affordable(self._cost):
            sizes = self._sizes
            while len(sizes) >= _MOST_SNAPSHOTS or sum(sizes.values()) + size > room:
                del sizes[dropped := least_useful(list(sizes), steps)]
                os.remove(os.path.join(self.folder, str(dropped)))
            self._file.flush()
            state |= {"calls": self._calls, "generators": self._generators.whole_states()}
            path = os.path.join(self.folder, str(steps))
            inspect.unwrap(torch.save)(state, path + ".part")
            os.link(path + ".part", path)
            os.remove(path + ".part")
            sizes[steps], self._cost = os.path.getsize(path), _seconds() - began
        self._spent += _seconds() - began
        return None

    def _note_call(self, module: nn.Module) -> None:
        steps, last = self.loops.current().steps_written(), self._entry
        if last is None:
            self._start()
        else:
            self._file.write(pickle.dumps(tuple(last)))
            if self._file.tell() > self._room * _SHARE_FOR_CALLS:
                return self.end()
            self._calls += 1
            is_due = steps - max(self._sizes, default=0) >= _LEAST_STEPS_APART
            if steps > last.steps and is_due and self._is_affordable(self._cost):
                self._keep(steps)
        self._entry = Entry(steps, type(module).__name__, None, {}, {})
        self._before = self._generators.states()
        self._is_in_call = self._entry.kind not in self._unskippable
        return None

    @private.hidden_from_compiler
    def before_call(self, module: nn.Module) -> bool:
        """Returns whether `after_call` must follow."""
        try:
            with private.without_torch_function():
                if not self.counts(module):
                    return False
                self._note_call(module)
        except Exception:
            self.end()
        return not self.is_over

    @private.hidden_from_compiler
    def after_call(self, output: object) -> None:
        try:
            with private.without_torch_function():
                self._note_output(output)
        except Exception:
            self.end()

    def _note_output(self, output: object) -> None:
        entry, generators = self._entry, self._generators
        assert entry is not None
        self._is_in_call = False
        for name, state in generators.states().items():
            # The first entry has every generator, so that a replay can tell which of them repeat.
            if (before := self._before.get(name, b"")) != state or self._calls == 0:
                entry.draws[name] = (zlib.crc32(before), generators.whole_state(name))
        if entry.kind not in self._unskippable:
            self._entry = entry._replace(form=form_of(output))
            if self._entry.form is None:
                self._unskippable.add(entry.kind)

    def on_number(self, site: Site, value: Any) -> Any:
        if self._entry is not None:
            values = self._entry.numbers.setdefault(site, [])
            if len(values) < _NUMBERS_PER_SITE:
                # The script may change a list that it gets.
                values.append(pickle.dumps(value))
        return value
