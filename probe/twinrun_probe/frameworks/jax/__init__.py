"""JAX. This module runs as Python starts, and all others of the folder only once JAX has loaded."""

from twinrun_probe.session import Session


def prepare(session: Session) -> None:
    # Any of these may be the one that imports JAX, half-way through its own loading.
    session.imports.follow("equinox", "flax", "flax.nnx", "keras", "optax", "orbax.checkpoint")
