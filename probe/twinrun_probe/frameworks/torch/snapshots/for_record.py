"""A record's snapshots, which are spread evenly over the run. Each starts a window.

One that follows a checkpoint of the script's holds only what that lacks, such as the generators.
worker/record/saved_states.h describes the files.
"""

import contextlib
import os
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from twinrun_probe.frameworks.torch.steps.loop import Loops
from twinrun_probe.record.entries import Entry
from twinrun_probe.results.writes import Writes
from twinrun_probe.steps.saves import Saves
from twinrun_probe.steps.spacing import most_crowded

from . import checkpoints
from .checkpoints import Identity
from .keeping import Keeper, seconds
from .state import TrainingState, size_of

LEAST_STEPS_APART = 128
_LEAST_STEPS_TO_CHECKPOINT = 32
_MOST_SNAPSHOTS = 256
_MOST_SAVES = 64
# Ranks take their snapshots at the multiples of this, and are told of one a step before.
_STEPS_FOR_RANKS = 16


def _time_of(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None


class RecordKeeper(Keeper):
    share_of_time, spare_seconds = 0.004, 0.5

    def __init__(self, loops: Loops, is_model_call: Callable[[nn.Module], bool]) -> None:
        state = TrainingState(loops.registry, loops.reader, loops.scalers)
        super().__init__(loops.session, loops.thread, is_model_call, state)
        self.loops = loops
        self._ranks = 1
        self._latest = self._whole_size = 0
        # The path and the tensors of each save since the last call.
        self._saves: list[tuple[str, set[Identity]]] = []
        # By the step of a snapshot: the checkpoints that it needs, each with its time.
        self._needed: dict[int, dict[str, int | None]] = {}
        # A checkpoint that will not last is of no use.
        self._overwritten: set[str] = set()
        self._deletes_checkpoints = False
        loops.session.part(Saves).listeners.append(self._note_save)
        loops.session.part(Writes).rename_listeners.append(self._note_rename)

    def steps_written(self) -> int:
        return self.loops.current().steps_written()

    def start(self) -> None:
        os.makedirs(self.folder, exist_ok=True)
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            self._ranks = torch.distributed.get_world_size()
        self.measure_room(self._ranks)

    def _note_save(self, path: str, entries: list[Entry]) -> None:
        if self.entry is None or self.is_over or not self.is_own_thread():
            return
        if entries and len(self._saves) < _MOST_SAVES:
            self._saves.append((path, set(map(checkpoints.identity, entries))))
        elif self._saves and not entries:
            self._saves[-1] = (path, self._saves[-1][1])

    def _note_rename(self, old: str, new: str) -> None:
        """A checkpoint's whole folder may be renamed."""
        for index, (path, tensors) in enumerate(self._saves):
            if path.startswith(old + os.sep):
                self._saves[index] = (new + path.removeprefix(old), tensors)

    def drop(self, steps: int) -> None:
        super().drop(steps)
        self._needed.pop(steps, None)
        others = [f"{steps}.{rank}" for rank in range(1, self._ranks)]
        for name in (*others, f"{steps}.checkpoints", f"{steps}.due"):
            with contextlib.suppress(FileNotFoundError):
                os.remove(os.path.join(self.folder, name))

    def _drop_outdated(self) -> None:
        for steps, files in list(self._needed.items()):
            changed = [path for path, time in files.items() if _time_of(path) != time]
            self._overwritten.update(changed)
            self._deletes_checkpoints |= not all(map(os.path.exists, changed))
            if changed:
                self.drop(steps)
        self._latest = max(self.sizes, default=0)

    def _make_room(self, steps: int, size: int) -> bool:
        self.measure_room(self._ranks)
        if size > self.room:
            return False
        while len(self.sizes) >= _MOST_SNAPSHOTS or sum(self.sizes.values()) + size > self.room:
            self.drop(most_crowded(list(self.sizes), steps))
        return True

    def _keep(self, steps: int, state: dict[str, Any]) -> None:
        self.save(steps, state)
        self._latest = steps
        # The windows on both sides of the snapshot must give this step's state.
        self.loops.recording.also_full_step = steps + 1

    def _keep_beside_checkpoint(self, steps: int, saves: dict[str, set[Identity]]) -> None:
        self._drop_outdated()
        lasting = {
            path: tensors
            for path, tensors in saves.items()
            if path not in self._overwritten and checkpoints.can_be_read(path)
        }
        apart = max(_LEAST_STEPS_TO_CHECKPOINT, steps // _MOST_SNAPSHOTS)
        if self._deletes_checkpoints or not lasting or steps - self._latest < apart:
            return
        state = self.state.take()
        # With one optimizer, the gradients of a step that has ended are about to be cleared.
        if len(state["optimizers"]) == 1:
            state["gradients"] = {key: g for key, g in state["gradients"].items() if g is None}
        whole = size_of(state)
        needed = checkpoints.leave_out(state, lasting, self.loops.reader)
        size = size_of(state)
        # What the checkpoint lacks costs little beside the checkpoint, unless that lacks most.
        is_cheap = 2 * size <= whole or self.is_affordable(size)
        if needed and is_cheap and self._make_room(steps, size):
            files = self._needed[steps] = {path: _time_of(path) for path in needed}
            with open(self.path_of(f"{steps}.checkpoints"), "wb") as listing:
                listing.writelines(os.fsencode(f"{time} {path}\0") for path, time in files.items())
            self._keep(steps, state)

    def _is_due(self, steps: int) -> bool:
        fitting = min(_MOST_SNAPSHOTS // 2, int(self.room // max(self._whole_size, 1)))
        apart = max(LEAST_STEPS_APART, steps // max(fitting, 1))
        return steps - self._latest >= apart and self.is_affordable()

    def _prepare_whole(self, steps: int) -> dict[str, Any] | None:
        """Returns the state if it is to be kept, once there is room for it."""
        state = self.state.take()
        self._whole_size = size = size_of(state)
        if not self.is_affordable(size):
            return None
        self._latest = steps
        return state if self._make_room(steps, size) else None

    def _follow_first_rank(self, steps: int) -> None:
        """Ranks wait for each other in every step, so all of them see the note in time."""
        may_plan = not self.loops.session.rank() and (steps + 1) % _STEPS_FOR_RANKS == 0
        if steps % _STEPS_FOR_RANKS == 0:
            if os.path.exists(os.path.join(self.folder, f"{steps}.due")):
                began = seconds()
                self._keep(steps, self.state.take())
                self.cost = seconds() - began
                self.spent += self.cost
        elif may_plan and self._is_due(steps + 1) and self._prepare_whole(steps + 1) is not None:
            open(self.path_of(f"{steps + 1}.due"), "x").close()

    def consider(self, steps: int, *, is_first_call: bool) -> None:
        saves, self._saves = self._saves, []
        if self._ranks > 1:
            if is_first_call:
                self._follow_first_rank(steps)
            return
        if saves and self.loops.current().activity.backwards == 0:
            began = seconds()
            self._keep_beside_checkpoint(steps, dict(saves))
            self.spent += seconds() - began
        if is_first_call and self._is_due(steps):
            began = seconds()
            if (state := self._prepare_whole(steps)) is not None:
                self._keep(steps, state)
                self.cost = seconds() - began
            self.spent += seconds() - began
