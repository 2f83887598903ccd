"""Starts the probe in a new interpreter."""

import sys
from types import ModuleType

from . import (
    explicit,  # noqa: F401 (the twinrun package looks for it by name)
    failures,
    faults,
    hyperparameters,
    imports,
    lifetime,
    patches,
    profile,
    run,
    saves,
    trackers,
    variables,
)
from .results import times, writes


def _record(_torch: ModuleType) -> None:
    from . import hooks

    hooks.install()
    # Last, since the worker takes this as word that the process is being recorded.
    failures.announce_torch()
    lifetime.announce_torch()


@faults.contained
def attach() -> None:
    run.send(observation={"kind": "KIND_ATTACHED"}, python=sys.executable)
    sys.meta_path.insert(0, patches.Finder())
    imports.install()
    lifetime.install()
    failures.install()
    writes.install()
    # Before all else that stands in for the clock, so that it sees the real readings.
    if run.RECORDS_RESULTS:
        times.install()
    plan = run.CONFIG["plan"]
    # Before the profile, so that a replay sees it seed the generators.
    if "replay" in plan:
        from . import replay

        replay.install()
    if "seeding" in plan:
        from . import seeding

        seeding.install()
    profile.enforce()
    if plan["purpose"]:
        from . import experiments

        experiments.install()
    saves.install()
    hyperparameters.install()
    trackers.install()
    variables.install()
    patches.when_imported("torch", _record)
