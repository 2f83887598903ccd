"""Reads the optimizers' settings, each with the line that set it."""

import linecache
import math
import re
import sys
import traceback
from typing import Any

from torch import Tensor

from twinrun_probe.frameworks.torch.models.registry import Registry
from twinrun_probe.session import Session

# These choose a kernel, or are only what a scheduler remembers.
_NO_SETTINGS = re.compile(
    "params|param_names|foreach|fused|capturable|differentiable|(max|min|swa)_lr"
)

Line = dict[str, str | int]


def _numbers(value: object) -> list[float]:
    if isinstance(value, (list, tuple)):
        return [number for item in value for number in _numbers(item)]
    is_number = isinstance(value, (int, float)) or (
        isinstance(value, Tensor) and value.numel() == 1
    )
    return [float(value)] if is_number and math.isfinite(value) else []  # type: ignore[arg-type]


class Settings:
    def __init__(self, session: Session, registry: Registry) -> None:
        self._user_code, self._registry = session.user_code, registry
        # By the id of an optimizer or a scheduler.
        self._made: dict[int, Line] = {}
        self._last: dict[str, list[float]] = {}

    def note_made(self, thing: object) -> None:
        self._made[id(thing)] = self._user_code.current_line()

    def _assignment(self, key: str) -> Line:
        """A line that sets the key by hand, in one of the user's files that are running."""
        pattern = re.compile(rf"""\[["']{re.escape(key)}["']\]\s*[-+*/]?=[^=]""")
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if file := self._user_code.file(frame.f_code.co_filename):
                for number, line in enumerate(linecache.getlines(frame.f_code.co_filename), 1):
                    if pattern.search(line):
                        return {"file": file, "line": number}
        return {}

    def _line(self, optimizer: Any, key: str) -> Line:
        for scheduler in self._registry.alive(self._registry.schedulers) if key == "lr" else ():
            groups = getattr(getattr(scheduler, "optimizer", None), "param_groups", None)
            if groups is optimizer.param_groups:
                return self._made.get(id(scheduler), {})
        return self._assignment(key) or self._made.get(id(optimizer), {})

    def changed(self) -> list[dict[str, object]]:
        """The twinrun.v1.OptimizerSettings that differ from those of the last call."""
        found: dict[str, tuple[Any, str, set[float]]] = {}
        for optimizer in self._registry.alive(self._registry.optimizers):
            for group in getattr(optimizer, "param_groups", ()):
                for key in (key for key in group if not _NO_SETTINGS.fullmatch(key)):
                    name = f"{type(optimizer).__name__}.{key}"
                    found.setdefault(name, (optimizer, key, set()))[2].update(_numbers(group[key]))
        settings: list[dict[str, object]] = []
        for name, (optimizer, key, numbers) in found.items():
            if numbers and self._last.get(name) != sorted(numbers):
                self._last[name] = sorted(numbers)
                settings.append(
                    {"name": name, "values": sorted(numbers), **self._line(optimizer, key)}
                )
        return settings
