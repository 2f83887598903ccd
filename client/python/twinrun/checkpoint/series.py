"""A folder of checkpoints for one training loop."""

import argparse
import dataclasses
import os
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from . import files, generators, loaders, parts, ranks
from .files import CheckpointError, DamagedError
from .policy import Mode, Policy
from .surroundings import Surroundings

_NAME = re.compile(r"step-(\d+)\.pt")


def _simple(value: Any) -> Any:
    """Converts a hyperparameter to numbers and text, in lists and dicts."""
    if isinstance(value, argparse.Namespace) or dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping):
        return {str(key): _simple(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(_simple, value))
    return value if type(value) in (int, float, bool, str, type(None)) else str(value)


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
        self._weights_only = weights_only
        self._hparams = _simple(hparams)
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
        found = (_NAME.fullmatch(path.name) for path in self.folder.glob("step-*.pt"))
        return [
            self.folder / name[0] for name in sorted(filter(None, found), key=lambda n: int(n[1]))
        ]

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
            "step": self.step,
            "best": self._policy.best,
            "best_step": self._policy.best_step,
            "hparams": self._hparams,
            "values": parts.plain(values),
            "parts": {name: parts.get(part) for name, part in self._parts.items()},
        }
        if not self._weights_only:
            state["ranks"] = self._surroundings.gather(self._modules)
        return ranks.on_main(lambda: self._write(state))

    def _path(self, step: int) -> Path:
        return self.folder / f"step-{step:08}.pt"

    def _write(self, state: dict[str, Any]) -> Path:
        path = self._path(self.step)
        files.write(path, state)
        paths = self.paths()
        # Checkpoints of later steps come from an abandoned attempt, and are not deleted.
        for old in paths[: paths.index(path) + 1][: -(self._policy.keep or len(paths))]:
            if old != self._path(self._policy.best_step):
                old.unlink()
        return path

    def restore(self, path: str | os.PathLike[str] | None = None) -> dict[str, Any] | None:
        """Restores that file, or the newest. Returns its `values`, or None if there is no file."""
        chosen = ranks.on_main(lambda: Path(path) if path else next(reversed(self.paths()), None))
        if chosen is None:
            return None
        state = self._read(chosen)
        if missing := sorted(self._parts.keys() - state["parts"].keys()):
            raise CheckpointError(
                f"{chosen} holds {sorted(state['parts'])}, and lacks {missing}. Name the parts as "
                "when it was saved, or pass weights_only=True if it has only weights."
            )
        self._warn_of_changes(chosen, state)
        for name, part in self._parts.items():
            parts.put(part, state["parts"][name])
        self.step, self._policy.best = state["step"], state["best"]
        self._policy.best_step = state["best_step"]
        if not self._weights_only and "ranks" in state:
            self._surroundings.restore(state["ranks"], self._modules)
        values: dict[str, Any] = state["values"]
        return values

    def _read(self, path: Path) -> dict[str, Any]:
        try:
            return files.read(path)
        except DamagedError as error:
            good = next(
                (other for other in reversed(self.paths()) if not files.damage(other)), None
            )
            advice = (
                f"The last good one is {good}. Delete the damaged file, or pass that to restore()."
                if good
                else f"{self.folder} has no good one. Delete it to start afresh."
            )
            raise DamagedError(f"{error}. {advice}") from None

    def _warn_of_changes(self, path: Path, state: dict[str, Any]) -> None:
        saved, now = state["hparams"], self._hparams
        if isinstance(saved, dict) and isinstance(now, dict):
            changed = [
                f"{key} was {saved.get(key)!r} and is {now.get(key)!r}"
                for key in sorted(saved | now)
                if repr(saved.get(key)) != repr(now.get(key))
            ]
            if changed:
                warnings.warn(f"since {path} was saved, {'; '.join(changed)}", stacklevel=3)
        if not self._weights_only and (
            unused := sorted(state["parts"].keys() - self._parts.keys())
        ):
            warnings.warn(f"{path} also holds {unused}, which were not restored", stacklevel=3)
