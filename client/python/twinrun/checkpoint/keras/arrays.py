"""Checkpoints as NumPy archives, for the backends that have no `torch.save`.

The member "state" is JSON, in which {"array": KEY, "dtype": NAME} stands for another member.
"""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  It teaches NumPy the names of bfloat16 and its kin.
import numpy as np

from twinrun.checkpoint import generators
from twinrun.checkpoint.errors import CheckpointError
from twinrun.checkpoint.folder import Folder
from twinrun.checkpoint.policy import Mode, Policy
from twinrun.checkpoint.zips import State

SUFFIX = ".npz"


def save(state: State, path: Path) -> None:
    arrays: dict[str, Any] = {}

    def put_aside(value: object) -> object:
        if not isinstance(value, (np.ndarray, np.generic)) or value.dtype.hasobject:
            raise CheckpointError(
                f"a {type(value).__name__} cannot be saved. Give only arrays, numbers, text, and "
                "lists and dicts of those."
            )
        array = np.asarray(value)
        # NumPy's files know only its own types.
        is_own = array.dtype.isbuiltin == 1
        arrays[key := str(len(arrays))] = array if is_own else array.view(f"u{array.itemsize}")
        return {"array": key, "dtype": array.dtype.name}

    text = json.dumps(state, default=put_aside).encode()
    with path.open("wb") as file:
        np.savez(file, **arrays, state=np.frombuffer(text, np.uint8))


def load(path: Path) -> object:
    with np.load(path, allow_pickle=False) as archive:

        def take_back(found: dict[str, Any]) -> object:
            is_array = found.keys() == {"array", "dtype"}
            return archive[found["array"]].view(found["dtype"]) if is_array else found

        if "state" not in archive:
            return None
        return json.loads(archive["state"].tobytes(), object_hook=take_back)


class ArrayCheckpoints:
    """As much of `Checkpoints` as the callback uses, for one process."""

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
        self.step, self._weights_only = 0, weights_only
        self._policy = Policy(every, keep, monitor, mode)
        self._files = Folder(Path(folder), sys.modules[__name__], self._policy, hparams)
        own = {name: part for name, part in named.items() if generators.is_generator(part)}
        self._generators = generators.Generators(own)
        self._parts = {name: part for name, part in named.items() if name not in own}
        for name, part in self._parts.items():
            if not hasattr(part, "state_dict") or not hasattr(part, "load_state_dict"):
                raise TypeError(
                    f"{name} is a {type(part).__name__}, with no state_dict, and no generator."
                )
        if weights_only:
            self._parts = {"model": self._parts["model"]}

    def save(self, *, metrics: Mapping[str, Any] | None = None, **values: Any) -> Path | None:
        self.step += 1
        if not self._policy.is_due(self.step, metrics or {}):
            return None
        state = {"values": values, "parts": {n: p.state_dict() for n, p in self._parts.items()}}
        if not self._weights_only:
            state["generators"] = self._generators.get_for_checkpoint()
        return self._files.write(self.step, state)

    def restore(self, path: str | os.PathLike[str] | None = None) -> dict[str, Any] | None:
        if (chosen := Path(path) if path else next(reversed(self._files.paths()), None)) is None:
            return None
        state = self._files.read(chosen, self._parts.keys(), all_parts=not self._weights_only)
        for name, part in self._parts.items():
            part.load_state_dict(state["parts"][name])
        self.step = state["step"]
        if not self._weights_only:
            self._generators.set(state["generators"])
        values: dict[str, Any] = state["values"]
        return values
