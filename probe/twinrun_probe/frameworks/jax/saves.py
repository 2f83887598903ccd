"""Passes the saving functions of Orbax, Flax and Equinox through `Saves`."""

import sys
from types import ModuleType
from typing import Any

import jax

from twinrun_probe.interpreter import patches
from twinrun_probe.session import Session
from twinrun_probe.steps.saves import Saves

from . import layout


def _by_name(name: str, saved: Any) -> dict[str, Any]:
    """Orbax takes a tree as it is, or inside the arguments of a handler."""
    is_orbax = type(saved).__module__.startswith("orbax.")
    if is_orbax and hasattr(saved, "keys"):
        inner = (_by_name(f"{name}.{key}", saved[key]) for key in saved.keys())  # noqa: SIM118
        return {path: leaf for leaves in inner for path, leaf in leaves.items()}
    tree = getattr(saved, "item", None) if is_orbax else saved
    paths = (path.removeprefix(".") for path in layout.leaf_names(name, tree))
    return dict(zip(paths, jax.tree.leaves(tree), strict=True))


def _checkpoint(_saver: object, directory: Any, *args: Any, **named: Any) -> tuple[object, object]:
    given = (named[key] for key in ("args", "state", "item") if key in named)
    return directory, _by_name("", args[0] if args else next(given, None))


def watch(session: Session) -> None:
    saving = session.part(Saves).saving

    def watch_orbax(orbax: ModuleType) -> None:
        # A CheckpointManager calls one of these for each step that it keeps.
        for owner in (orbax.Checkpointer, orbax.AsyncCheckpointer):
            patches.wrap(owner, "save", saving(_checkpoint))

    def watch_flax(_flax: ModuleType) -> None:
        in_memory = saving(lambda target: (None, _by_name("", target)))
        patches.wrap(sys.modules["flax.serialization"], "to_bytes", in_memory)

    session.imports.when_imported("orbax.checkpoint", watch_orbax)
    session.imports.when_imported("flax", watch_flax)
    leaves = saving(lambda path_or_file, pytree, *_, **__: (path_or_file, _by_name("", pytree)))
    session.imports.wrap("equinox", "tree_serialise_leaves", leaves)
