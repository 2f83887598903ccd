"""Answers `twinrun.step`, `watch` and `log`, which find this module by its name."""

from torch import Tensor

from . import lifetime, native, threads, values, watched
from .guard import guarded


@guarded
def step(loss: object) -> None:
    if not lifetime.in_loader_worker():
        threads.loop_for_backward().mark_step(loss)


@guarded
def watch(name: str, value: object) -> None:
    watched.add(name, value)


def log(name: str, value: object, *, of_last_step: bool = False) -> None:
    try:
        number = float(value.detach() if isinstance(value, Tensor) else value)  # type: ignore[arg-type]
    except (TypeError, ValueError, RuntimeError):
        values.report_skipped(f"the metric {name}", "it is not one number")
    else:
        _log(name, number, native.CARRIED if of_last_step else 0)


@guarded
def _log(name: str, number: float, flags: int) -> None:
    entry = values.number(native.LOSS, native.WITNESS | native.AUXILIARY | flags, name, number)
    threads.current_loop().add_metric(entry)
