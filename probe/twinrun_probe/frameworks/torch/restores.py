"""Notes for a resume audit which of torch's states are loaded, and whether a loader is used."""

from typing import Any

import torch
from torch.utils.data import DataLoader

from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.patches import Function
from twinrun_probe.session import Session
from twinrun_probe.steps.restores import Restores


def watch(session: Session) -> None:
    loading = session.part(Restores).loading

    def iterating(original: Function) -> Function:
        def iterate(loader: Any) -> Any:
            session.link.observe("LOADER_USED")
            return original(loader)

        return iterate

    patches.wrap(DataLoader, "__iter__", iterating)
    patches.wrap(torch, "set_rng_state", loading("torch"))
    for name in ("set_rng_state", "set_rng_state_all"):
        patches.wrap(torch.cuda, name, loading("torch.cuda"))
    schedulers = (
        kind for kind in vars(torch.optim.lr_scheduler).values() if isinstance(kind, type)
    )
    owners: dict[type, str] = dict.fromkeys(schedulers, "the scheduler")
    owners |= {torch.nn.Module: "the weights", torch.amp.GradScaler: "the scaler"}
    # A call with an empty state loads nothing, and `OptimizerHooks` can tell that.
    owners.pop(torch.optim.Optimizer, None)
    for owner, subject in owners.items():
        if "load_state_dict" in vars(owner):
            patches.wrap(owner, "load_state_dict", loading(subject))
