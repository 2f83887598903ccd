"""Changes a run as an experiment's plan asks. Twins never import this package."""

from types import ModuleType

from .. import patches, run
from . import pins

_PLAN = run.CONFIG["plan"]


def _change_torch(_torch: ModuleType) -> None:
    from . import factors, refusals

    if _PLAN["lenient"]:
        refusals.allow()
    if _PLAN["list_refused"]:
        refusals.list_all()
    factors.vary(_PLAN["vary"].removeprefix("FACTOR_"))


def install() -> None:
    pins.apply(_PLAN["pins"])
    patches.when_imported("torch", _change_torch)
