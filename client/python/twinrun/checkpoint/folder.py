"""The files of a series of checkpoints: their names, which are kept, and what all of them hold."""

import argparse
import dataclasses
import re
import warnings
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any, Protocol

from . import zips
from .errors import CheckpointError, DamagedError
from .policy import Policy
from .zips import State


class Format(Protocol):
    """A module that writes and reads one kind of file."""

    SUFFIX: str

    def save(self, state: State, path: Path) -> None: ...

    def load(self, path: Path) -> object: ...


def _simple(value: Any) -> Any:
    """Converts a hyperparameter to numbers and text, in lists and dicts."""
    if isinstance(value, argparse.Namespace) or dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping):
        return {str(key): _simple(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(_simple, value))
    return value if type(value) in (int, float, bool, str, type(None)) else str(value)


class Folder:
    def __init__(self, path: Path, kind: Format, policy: Policy, hparams: object) -> None:
        self._folder, self._format, self._policy = path, kind, policy
        self._hparams = _simple(hparams)

    def paths(self) -> list[Path]:
        name = re.compile(r"step-(\d+)" + re.escape(self._format.SUFFIX))
        found = filter(None, (name.fullmatch(path.name) for path in self._folder.glob("step-*")))
        return [self._folder / name[0] for name in sorted(found, key=lambda name: int(name[1]))]

    def _path(self, step: int) -> Path:
        return self._folder / f"step-{step:08}{self._format.SUFFIX}"

    def write(self, step: int, contents: State) -> Path:
        path, policy = self._path(step), self._policy
        best = {"best": policy.best, "best_step": policy.best_step}
        state = {"step": step, **best, "hparams": self._hparams, **contents}
        zips.write(path, state, self._format.save)
        paths = self.paths()
        # Checkpoints of later steps come from an abandoned attempt, and are not deleted.
        for old in paths[: paths.index(path) + 1][: -(policy.keep or len(paths))]:
            if old != self._path(policy.best_step):
                old.unlink()
        return path

    def read(self, path: Path, parts: Set[str], *, all_parts: bool) -> State:
        """Also restores the policy's best. With `all_parts`, it warns of those that are left."""
        try:
            state = zips.read(path, self._format.load)
        except DamagedError as error:
            good = next((other for other in reversed(self.paths()) if not zips.damage(other)), None)
            advice = (
                f"The last good one is {good}. Delete the damaged file, or pass that to restore()."
                if good
                else f"{self._folder} has no good one. Delete it to start afresh."
            )
            raise DamagedError(f"{error}. {advice}") from None
        if missing := sorted(parts - state["parts"].keys()):
            raise CheckpointError(
                f"{path} holds {sorted(state['parts'])}, and lacks {missing}. Name the parts as "
                "when it was saved, or pass weights_only=True if it has only weights."
            )
        self._warn_of_changes(path, state["hparams"])
        if all_parts and (unused := sorted(state["parts"].keys() - parts)):
            warnings.warn(f"{path} also holds {unused}, which were not restored", stacklevel=3)
        self._policy.best, self._policy.best_step = state["best"], state["best_step"]
        return state

    def _warn_of_changes(self, path: Path, saved: object) -> None:
        if isinstance(saved, dict) and isinstance(now := self._hparams, dict):
            changed = [
                f"{key} was {saved.get(key)!r} and is {now.get(key)!r}"
                for key in sorted(saved | now)
                if repr(saved.get(key)) != repr(now.get(key))
            ]
            if changed:
                warnings.warn(f"since {path} was saved, {'; '.join(changed)}", stacklevel=4)
