"""Follows a data loader through its epochs, and takes it back to the middle of one.

A loader's order and its workers' augmentation all follow from the generators as the epoch begins.
So the epoch is begun again from those states, and the used batches are fetched and dropped.
"""

from collections.abc import Iterator
from typing import Any

from torch.utils.data import DataLoader

from .files import CheckpointError
from .generators import Generators, State


class Replay:
    """What it takes to repeat an epoch's fetches up to some batch."""

    def __init__(self, generators: Generators) -> None:
        self._generators = generators
        self.batches = 0
        self._first: State = {}
        self._last: State = {}
        # While a restored epoch is being caught up: its state, and the generators' at its end.
        self._goal: tuple[State, State] | None = None

    def state(self) -> State:
        if self._goal is not None:
            return self._goal[0]
        return {"batches": self.batches, "first": self._first, "last": self._last}

    def restore(self, state: State, generators_after: State) -> None:
        self._goal = (state, generators_after) if state["batches"] else None

    def is_catching_up(self) -> bool:
        return self._goal is not None

    def begin(self) -> None:
        self.batches = 0

    def before_fetch(self) -> None:
        if self._goal is not None and self.batches == 0:
            self._generators.set(self._goal[0]["first"])
        # A loader that reads one batch ahead made the next one during its last fetch.
        elif self._goal is not None and self.batches == self._goal[0]["batches"] - 1:
            self._generators.set(self._goal[0]["last"])
        self._last = self._generators.get()
        if self.batches == 0:
            self._first = self._last

    def after_fetch(self) -> None:
        self.batches += 1
        if self._goal is not None and self.batches == self._goal[0]["batches"]:
            self._generators.set(self._goal[1])
            self._goal = None


def is_loader(thing: object) -> bool:
    return isinstance(thing, DataLoader)


def _own_generators(loader: Any) -> Iterator[tuple[str, object]]:
    """Those of the loader and of its samplers, however they are nested."""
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
    """Changes the loader in place, so that the script goes on using it as before."""

    def __init__(self, loader: Any, generators: Generators, name: str) -> None:
        self.epoch = 0
        self._loader = loader
        self._replay = Replay(generators)
        # torchdata's StatefulDataLoader goes to a batch without fetching those before it. With
        # workers, it does not bring their generators along.
        self._seeks = any(
            kind.__name__ == "StatefulDataLoader" for kind in type(loader).__mro__
        ) and (loader.num_workers == 0 or hasattr(loader.dataset, "state_dict"))
        self._sought: tuple[int, State] | None = None
        self._generators = generators
        generators.own |= {f"{name}.{path}": found for path, found in _own_generators(loader)}
        # Workers that outlast an epoch carry their generators on from all the earlier ones.
        vars(getattr(loader, "base_dataloader", loader))["persistent_workers"] = False
        kind = type(loader)
        followed = type(kind.__name__, (kind,), {"__iter__": lambda _: self._batches(kind)})
        # Accelerate's loaders have a `__class__` of their own that cannot be set.
        vars(object)["__class__"].__set__(loader, followed)

    def _batches(self, kind: Any) -> Iterator[Any]:
        replay, batches = self._replay, None
        replay.begin()
        try:
            while True:
                dropping = replay.is_catching_up()
                replay.before_fetch()
                if batches is None:
                    batches = kind.__iter__(self._loader)
                if self._sought is not None:
                    replay.batches, states = self._sought
                    self._generators.set(states)
                    self._sought = None
                try:
                    batch = next(batches)
                except StopIteration:
                    if dropping:
                        raise CheckpointError(
                            f"the loader ends after {replay.batches} batches, and the checkpoint "
                            "is from further on. Use the same data and batch size as before."
                        ) from None
                    return
                replay.after_fetch()
                if not dropping:
                    yield batch
        finally:
            self.epoch += 1
            replay.begin()

    def state(self) -> State:
        state = {"epoch": self.epoch, "replay": self._replay.state()}
        if self._seeks and self._replay.batches:
            state["position"] = self._loader.state_dict()
        if hasattr(self._loader, "iteration"):  # Accelerate's count of epochs.
            state["iteration"] = self._loader.iteration
        return state

    def restore(self, state: State, generators: State, *, mid_epoch: bool = True) -> None:
        self.epoch = state["epoch"]
        if "iteration" in state:
            self._loader.set_epoch(state["iteration"])
        if mid_epoch and "position" in state:
            self._loader.load_state_dict(state["position"])
            self._sought = (state["replay"]["batches"], generators)
        elif mid_epoch:
            self._replay.restore(state["replay"], generators)
