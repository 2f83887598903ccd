"""A folder of checkpoints for one training loop."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from . import files, generators, loaders, parts, ranks
from .errors import CheckpointError
from .folder import Folder
from .policy import Mode, Policy
from .surroundings import Surroundings


class Checkpoints:
    """Saves and restores all that a loop needs in order to go on exactly.

        checkpoints = Checkpoints("ckpt", model=model, optimizer=optimizer, loader=loader, every=50)
        checkpoints.restore()
        for epoch in range(checkpoints.epoch, 10):
            for x, y in loader:
                ...
                checkpoints.save()

    Each other keyword names a part: anything with `state_dict` and `load_state_dict`, a DataLoader,
    or a generator. In a distributed run, every rank makes every call, and rank 0 alone writes.
    Use it from one thread. A failed save leaves the earlier checkpoints as they were.

    Args:
        every: `save` writes a checkpoint once in this many calls.
        keep: Older files are deleted beyond this many. None keeps all.
        monitor: Writes only when this metric is the best so far.
        mode: Whether the metric's "min" or "max" is best. "auto" tells by its name.
        weights_only: Saves and restores only the modules.
        hparams: A dict, dataclass or Namespace to store. Restoring warns if they have changed.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        /,
        *,
        every: int = 1,
        keep: int | None = None,
        monitor: str | None = None,
        mode: Mode = "auto",
        weights_only: bool = False,
        hparams: object = None,
        **named: Any,
    ) -> None:
        self.folder = Path(folder)
        # How often `save` has been called, including calls before a restart.
        self.step = 0
        self._policy = Policy(every, keep, monitor, mode)
        self._files = Folder(self.folder, files, self._policy, hparams)
        self._weights_only = weights_only
        own = {name: part for name, part in named.items() if generators.is_generator(part)}
        self._surroundings = Surroundings(own)
        self._modules = {name: part for name, part in named.items() if isinstance(part, nn.Module)}
        self._parts: dict[str, Any] = {}
        for name, part in named.items():
            if loaders.is_loader(part):
                self._surroundings.follow(name, part)
            elif hasattr(part, "state_dict") and hasattr(part, "load_state_dict"):
                self._parts[name] = part
            elif name not in own and part is not None:
                raise TypeError(
                    f"{name} is a {type(part).__name__}, which has no state_dict and is no loader "
                    "or generator. Pass plain values to save(), and restore() returns them."
                )
        if weights_only:
            self._parts = dict(self._modules)

    @property
    def epoch(self) -> int:
        """How many training passes over the first loader have ended."""
        return self._first_loader().epoch

    @property
    def batch(self) -> int:
        """The index of the next batch, as in `enumerate(loader, checkpoints.batch)`."""
        return self._first_loader().batch

    def _first_loader(self) -> loaders.FollowedLoader:
        if not self._surroundings.loaders:
            raise CheckpointError("epochs are counted by a loader. Pass one, as in loader=loader.")
        return next(iter(self._surroundings.loaders.values()))

    def paths(self) -> list[Path]:
        """The checkpoints in the folder, oldest first."""
        return self._files.paths()

    def save(
        self, *, metrics: Mapping[str, Any] | None = None, force: bool = False, **values: Any
    ) -> Path | None:
        """Counts a step, and writes a checkpoint if one is due or `force` is set.

        `values`, such as a running total, come back from `restore`. Returns the file, if any.
        """
        self.step += 1
        due = force or self._policy.is_due(self.step, metrics or {})
        # A metric may differ between ranks, and they must all do the same.
        if not (due if metrics is None else ranks.on_main(lambda: due)):
            return None
        state = {
            "values": parts.plain(values),
            "parts": {name: parts.get(part) for name, part in self._parts.items()},
        }
        if not self._weights_only:
            state["ranks"] = self._surroundings.gather(self._modules)
        return ranks.on_main(lambda: self._files.write(self.step, state))

    def restore(self, path: str | os.PathLike[str] | None = None) -> dict[str, Any] | None:
        """Restores that file, or the newest. Returns its `values`, or None if there is no file."""
        chosen = ranks.on_main(lambda: Path(path) if path else next(reversed(self.paths()), None))
        if chosen is None:
            return None
        state = self._files.read(chosen, self._parts.keys(), all_parts=not self._weights_only)
        for name, part in self._parts.items():
            parts.put(part, state["parts"][name])
        self.step = state["step"]
        if not self._weights_only and "ranks" in state:
            self._surroundings.restore(state["ranks"], self._modules)
        values: dict[str, Any] = state["values"]
        return values
