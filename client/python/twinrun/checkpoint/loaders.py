"""Follows a data loader through its epochs, and takes it back to the middle of one.

A loader's order and its workers' augmentation all follow from the generators as the epoch begins.
So the epoch is begun again from those states, and the used batches are fetched and dropped.
"""

import functools
from collections.abc import Iterator
from typing import Any

from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.data import DataLoader

from .errors import CheckpointError
from .generators import Generators, State
from .replay import Replay


class _Updates:
    """Counts optimizer steps, to tell a training pass from a peek at a batch or an evaluation."""

    def __init__(self) -> None:
        self.count = 0
        register_optimizer_step_post_hook(self._add)

    def _add(self, *_: object) -> None:
        self.count += 1


_updates = functools.cache(_Updates)


def is_loader(thing: object) -> bool:
    return isinstance(thing, DataLoader)


def _own_generators(loader: Any) -> Iterator[tuple[str, object]]:
    """Yields the generators of the loader and of its samplers, however they are nested."""
    waiting, seen = [("loader", loader)], set()
    while waiting:
        path, thing = waiting.pop()
        if thing is None or id(thing) in seen:
            continue
        seen.add(id(thing))
        if (generator := getattr(thing, "generator", None)) is not None:
            yield path, generator
        waiting += [(f"{path}.{n}", getattr(thing, n, None)) for n in ("sampler", "batch_sampler")]


class FollowedLoader:
    """Tracks a loader's position by patching it in place, so the script uses it as before."""

    def __init__(self, loader: Any, generators: Generators, name: str) -> None:
        self.epoch = 0
        self._loader = loader
        self._replay = Replay(generators)
        # torchdata's StatefulDataLoader can seek to a batch without fetching the earlier ones, but
        # it does not restore the generators of its workers.
        self._seeks = any(
            kind.__name__ == "StatefulDataLoader" for kind in type(loader).__mro__
        ) and (loader.num_workers == 0 or hasattr(loader.dataset, "state_dict"))
        self._seek_target = 0
        self._updates = _updates()
        self._updates_at_restore = 0
        # Whether a restored pass that has no batches left continues into the next epoch.
        self.rolls_over = False
        self._generators = generators
        generators.own |= {f"{name}.{path}": found for path, found in _own_generators(loader)}
        # Persistent workers' generators depend on all earlier epochs, which a replay cannot redo.
        vars(getattr(loader, "base_dataloader", loader))["persistent_workers"] = False
        kind = type(loader)
        followed = type(kind.__name__, (kind,), {"__iter__": lambda _: self._batches(kind)})
        # Accelerate's loaders have a `__class__` of their own that cannot be set.
        vars(object)["__class__"].__set__(loader, followed)

    @property
    def batch(self) -> int:
        """How many batches of the present pass have been used."""
        return self._seek_target or int(self._replay.state()["batches"])

    def is_at_end(self) -> bool:
        return hasattr(self._loader.dataset, "__len__") and self.batch == len(self._loader)

    def _batches(self, kind: Any) -> Iterator[Any]:
        resuming = self._seek_target or self._replay.is_catching_up()
        if resuming and self._updates.count != self._updates_at_restore:
            raise CheckpointError(
                "training went on after the restore without this loader, so its position is lost. "
                "Read from the loader itself, and not from a copy that skips batches."
            )
        if resuming and self.rolls_over and self.is_at_end():
            yield from self._pass(kind, resuming=True)
            resuming = False
        yield from self._pass(kind, resuming=bool(resuming))

    def _pass(self, kind: Any, *, resuming: bool) -> Iterator[Any]:
        replay, batches, updates = self._replay, None, self._updates.count
        exhausted = False
        replay.begin()
        try:
            while True:
                dropping = replay.is_catching_up()
                replay.before_fetch()
                if batches is None:
                    states = self._generators.get()
                    batches = kind.__iter__(self._loader)
                    if self._seek_target:
                        replay.batches, self._seek_target = self._seek_target, 0
                        self._generators.set(states)
                try:
                    batch = next(batches)
                except StopIteration:
                    exhausted = True
                    break
                replay.after_fetch()
                if not dropping:
                    yield batch
        finally:
            # Without optimizer steps, a training pass looks like any other, so all full ones count.
            trained = self._updates.count != updates
            self.epoch += trained or (exhausted and (resuming or self._updates.count == 0))
            fetched = replay.batches
            replay.begin()
        if dropping:
            raise CheckpointError(
                f"the loader ends after {fetched} batches, and the checkpoint is from further on. "
                "Use the same data and batch size as before."
            )

    def state(self) -> State:
        state = {"epoch": self.epoch, "replay": self._replay.state()}
        if self._seeks and self._replay.batches:
            state["position"] = self._loader.state_dict()
        if hasattr(self._loader, "iteration"):  # Accelerate's count of epochs.
            state["iteration"] = self._loader.iteration
        return state

    def restore(self, state: State, *, mid_epoch: bool = True) -> None:
        self._updates_at_restore = self._updates.count
        self.epoch = state["epoch"]
        if "iteration" in state:
            self._loader.set_epoch(state["iteration"])
        if mid_epoch and "position" in state:
            self._loader.load_state_dict(state["position"])
            self._seek_target = state["replay"]["batches"]
        elif mid_epoch:
            self._replay.restore(state["replay"])
        elif state["replay"]["batches"]:
            # The checkpoint was saved after the pass's last batch, but before the pass was counted.
            self.epoch += 1
