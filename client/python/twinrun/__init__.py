"""twinrun audits training for reproducibility.

`check`, `resume`, `seeds`, `diagnose` and `diff` run an audit. `Client` talks to a shared server.

An audit needs no change to a script. `step`, `watch` and `log` are for what it cannot see alone,
and do nothing outside an audit. `twinrun.checkpoint` saves and restores a run exactly.
"""

import importlib
import sys
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = [
    "Client",
    "Error",
    "Report",
    "check",
    "diagnose",
    "diff",
    "log",
    "resume",
    "seeds",
    "step",
    "watch",
]

if TYPE_CHECKING:
    from ._audits import check, diagnose, diff, resume, seeds
    from ._client import Client
    from ._program import Error
    from ._report import Report
else:
    # Import lazily, so that a training script that imports this package loads none of these.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'twinrun' has no attribute {name!r}")
        module = {"Client": "_client", "Error": "_program", "Report": "_report"}.get(
            name, "_audits"
        )
        return getattr(importlib.import_module(f"twinrun.{module}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]


def _tell_probe(function: str, *args: object) -> None:
    # An audit loads the probe as Python starts, so the module is missing only outside an audit.
    if (probe := sys.modules.get("twinrun_probe.explicit")) is not None:
        getattr(probe, function)(*args)


def step(loss: object = None) -> None:
    """Ends a step of a loop that has no backward pass, such as an evolution strategy's.

    The step records `loss`, every module's tensors and all that is watched. If the audit has seen a
    step by itself since the last call, this adds none.
    """
    _tell_probe("step", loss)


def watch(name: str, value: object) -> None:
    """Compares `value` at each step from now on, and at the end.

    It is a tensor, an array, a module, or a list or dict of those. For a variable that is bound
    anew at each step, call this again or pass a function that returns it.
    """
    _tell_probe("watch", str(name), value)


def log(name: str, value: object) -> None:
    """Stores a number with the step under way. It is never compared, so it may be a speed."""
    _tell_probe("log", str(name), value)
