"""Lets a process run without the probe for a while, in order to measure what the probe costs."""

import contextlib
from collections.abc import Iterator

import torch
from torch import nn

from . import private


@contextlib.contextmanager
def without_probe() -> Iterator[None]:
    """Takes the wrappers and hooks of the training loop out, and then puts them back."""
    wrapped = [(nn.Module, "__call__"), (torch.autograd, "backward")]
    wrappers = [getattr(owner, name) for owner, name in wrapped]
    tables = private.optimizer_hook_tables()
    hooks = [dict(table) for table in tables]
    for (owner, name), wrapper in zip(wrapped, wrappers, strict=True):
        setattr(owner, name, wrapper.__wrapped__)
    for table in tables:
        table.clear()
    yield
    for (owner, name), wrapper in zip(wrapped, wrappers, strict=True):
        setattr(owner, name, wrapper)
    for table, kept in zip(tables, hooks, strict=True):
        table.update(kept)
