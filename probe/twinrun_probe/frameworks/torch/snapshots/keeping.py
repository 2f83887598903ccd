"""Keeps snapshots of a run, within a budget of time and disk. A fault only ends the keeping."""

import contextlib
import inspect
import os
import pickle
import shutil
import weakref
import zlib
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from twinrun_probe.frameworks.torch import private
from twinrun_probe.link import monotonic_ns
from twinrun_probe.record.generators import GlobalGenerators
from twinrun_probe.session import Session

from .shortcut import CALLS, Entry, Shortcut, Site, form_of
from .state import TrainingState

_SHARE_OF_FREE_DISK = 0.1
# The part of that room which is set aside for the file of calls.
_SHARE_FOR_CALLS = 0.25
# The first snapshot's cost is guessed from this speed.
_BYTES_PER_SECOND = 500e6
_NUMBERS_PER_SITE = 64
_CALLS_BUFFER = 64 << 10


def seconds() -> float:
    return monotonic_ns() / 1e9


def has_hidden_dropout(module: nn.Module) -> bool:
    """cuDNN keeps the dropout between recurrent layers in a state that no snapshot can hold."""
    return any(
        isinstance(part, nn.RNNBase)
        and part.dropout > 0
        and part.num_layers > 1
        and torch.backends.cudnn.enabled
        and next(part.parameters()).is_cuda
        for part in module.modules()
    )


class Keeper(Shortcut):
    """Writes the file of calls. A subclass decides when to take a snapshot, and which to drop."""

    # Snapshots may take this share of the run's time, and this many seconds more.
    share_of_time: float
    spare_seconds: float

    def __init__(
        self,
        session: Session,
        thread: Any,
        is_model_call: Callable[[nn.Module], bool],
        state: TrainingState,
    ) -> None:
        super().__init__(session, thread, is_model_call)
        self._generators, self.state = session.part(GlobalGenerators), state
        self._started, self.spent = seconds(), 0.0
        # The size of each snapshot by its step, and what the last whole one cost.
        self.sizes: dict[int, int] = {}
        self.cost = 0.0
        # The latest call. It is written when the next begins, with the numbers read since.
        self.entry: Entry | None = None
        self.is_in_call = False
        self._calls = self._calls_size = 0
        # A file object would be flushed again by a forked child.
        self._unwritten = bytearray()
        # The generators' states before and after the latest call, those that the script had moved
        # before it, and the whole states that calls have led to and that no entry has yet.
        self._before: dict[str, bytes] = {}
        self._after: dict[str, bytes] = {}
        self._moved_before: list[str] = []
        self._unwritten_draws: dict[str, Any] = {}
        self._unskippable: set[str] = set()
        self._looked_at: weakref.WeakValueDictionary[int, nn.Module] = weakref.WeakValueDictionary()

    def start(self) -> None:
        """Makes the folder. It raises an error if this process is not to keep snapshots."""
        raise NotImplementedError

    def steps_written(self) -> int:
        raise NotImplementedError

    def consider(self, steps: int, *, is_first_call: bool) -> None:
        """May take a snapshot before a call, which may be the first since the last step."""
        raise NotImplementedError

    @private.hidden_from_compiler
    def skips(self, _module: nn.Module) -> bool:
        return False

    def measure_room(self, sharers: int = 1) -> None:
        """Sets `room`, the bytes that this process's snapshots may take in all."""
        free = shutil.disk_usage(self.folder).free / sharers + sum(self.sizes.values())
        self._room_for_calls = free * _SHARE_OF_FREE_DISK * _SHARE_FOR_CALLS
        self.room = free * _SHARE_OF_FREE_DISK - self._room_for_calls

    def is_affordable(self, size: int = 0) -> bool:
        """Whether there is time for a whole snapshot. `size` is for guessing the first's cost."""
        self.cost = self.cost or size / _BYTES_PER_SECOND
        allowed = self.spare_seconds + self.share_of_time * (seconds() - self._started)
        return self.spent + self.cost <= allowed

    def _flush(self) -> None:
        with open(self._file, "ab", closefd=False) as file:
            file.write(self._unwritten)
        self._calls_size += len(self._unwritten)
        self._unwritten.clear()

    def save(self, steps: int, state: dict[str, Any]) -> None:
        self._flush()
        state |= {"calls": self._calls, "generators": self._generators.whole_states()}
        path = self.path_of(steps)
        try:
            inspect.unwrap(torch.save)(state, path + ".part")
            os.link(path + ".part", path)
        finally:
            with contextlib.suppress(OSError):
                os.remove(path + ".part")
        self.sizes[steps] = os.path.getsize(path)

    def drop(self, steps: int) -> None:
        del self.sizes[steps]
        os.remove(self.path_of(steps))

    def _write_entry(self, entry: Entry, now: dict[str, bytes]) -> None:
        """`now` are the generators' states as the next call begins."""
        moved = [name for name, state in now.items() if self._after.get(name) != state]
        # Without them a later window may be out of reach, but an earlier one is not.
        has_room = self._calls_size < self._room_for_calls / 2
        for name in (*self._moved_before, *moved):
            if (state := self._unwritten_draws.pop(name, None)) is not None and has_room:
                entry.draws[name] = (zlib.crc32(self._before.get(name, b"")), state)
        self._moved_before = moved
        self._unwritten += pickle.dumps(tuple(entry))
        self._calls += 1
        if len(self._unwritten) > _CALLS_BUFFER:
            self._flush()

    def _note_call(self, module: nn.Module) -> None:
        if id(module) not in self._looked_at:
            self._looked_at[id(module)] = module
            if has_hidden_dropout(module):
                return self.end()
        steps, last = self.steps_written(), self.entry
        now = self._generators.states()
        if last is None:
            self.start()
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_CLOEXEC
            self._file = os.open(self.path_of(CALLS), flags, 0o600)
            self.state.mark_start()
            self.watch_numbers()
            # The first entry has every generator, so that a replay can tell which of them repeat.
            self._moved_before = list(now)
        else:
            self._write_entry(last, now)
            if self._calls_size > self._room_for_calls:
                return self.end()
            self.consider(steps, is_first_call=steps > last.steps)
        self.entry, self._before = Entry(steps, type(module).__name__, None, {}, {}), now
        self.is_in_call = self.entry.kind not in self._unskippable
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
        entry, generators = self.entry, self._generators
        assert entry is not None
        self.is_in_call = False
        self._after = generators.states()
        for name, state in self._after.items():
            if self._before.get(name) != state or self._calls == 0:
                is_whole = name in generators.of_frameworks
                self._unwritten_draws[name] = state if is_whole else generators.whole_state(name)
        if entry.kind not in self._unskippable:
            self.entry = Entry(entry.steps, entry.kind, form_of(output), *entry[3:])
            if self.entry.form is None:
                self._unskippable.add(entry.kind)

    def on_number(self, site: Site, value: Any) -> Any:
        if self.entry is not None:
            values = self.entry.numbers.setdefault(site, [])
            if len(values) < _NUMBERS_PER_SITE:
                # The script may change a list that it gets.
                values.append(pickle.dumps(value))
        return value
