"""Decides when a checkpoint is due."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from .errors import CheckpointError

Mode = Literal["min", "max", "auto"]

# Prefixes of words in a metric's name that tell which direction is better.
_HIGHER_IS_BETTER: tuple[str, ...] = ("acc", "auc", "auroc", "bleu", "dice", "f1", "iou", "map")
_HIGHER_IS_BETTER += ("precision", "psnr", "r2", "recall", "reward", "score")
_LOWER_IS_BETTER = ("cer", "err", "fid", "loss", "mae", "mse", "nll", "perplexity", "ppl", "rmse")


def _direction(monitor: str, mode: Mode) -> int:
    if mode not in ("min", "max", "auto"):
        raise ValueError(f"mode is {mode!r}. Give 'min', 'max' or 'auto'.")
    words = "".join(c if c.isalnum() else " " for c in monitor.lower()).split()
    for name, starts, direction in (("min", _LOWER_IS_BETTER, -1), ("max", _HIGHER_IS_BETTER, 1)):
        if mode == name or (mode == "auto" and any(w.startswith(starts) for w in words)):
            return direction
    raise ValueError(
        f"it is not clear whether a higher {monitor!r} is better. Give mode='min' or 'max'."
    )


class Policy:
    def __init__(self, every: int, keep: int | None, monitor: str | None, mode: Mode) -> None:
        if every < 1 or (keep is not None and keep < 1):
            raise ValueError("every and keep must be at least 1. For keep, None keeps all.")
        self.keep = keep
        self.best: float | None = None
        self.best_step = 0
        self._every = every
        self._monitor = monitor
        self._direction = 0 if monitor is None else _direction(monitor, mode)

    def is_due(self, step: int, metrics: Mapping[str, Any]) -> bool:
        """Returns whether to save at this step. If so, the step's metric becomes the best."""
        if step % self._every != 0 or self._monitor is None:
            return step % self._every == 0
        if self._monitor not in metrics:
            raise CheckpointError(
                f"the metric {self._monitor!r} is monitored, and save() got {sorted(metrics)}. "
                f"Call save(metrics={{{self._monitor!r}: ...}})."
            )
        value = float(metrics[self._monitor])
        if math.isnan(value) or (
            self.best is not None and (value - self.best) * self._direction <= 0
        ):
            return False
        self.best, self.best_step = value, step
        return True
