"""Answers `twinrun.step`, `watch` and `log`, which find this module by its name.

A script may call them before it imports torch, so this module loads without that.
"""

from collections.abc import Callable

# By name.
watched: dict[str, object] = {}

# Set once torch is loaded.
mark_step: Callable[[object], object] | None = None
log_metric: Callable[[str, object], object] | None = None


def step(loss: object) -> None:
    if mark_step is not None:
        mark_step(loss)


def watch(name: str, value: object) -> None:
    watched[name] = value


def log(name: str, value: object) -> None:
    if log_metric is not None:
        log_metric(name, value)
