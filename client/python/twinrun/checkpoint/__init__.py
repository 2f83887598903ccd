"""Checkpoints from which a run resumes bit for bit as if it had never stopped.

`Checkpoints` serves a plain loop. The modules `lightning`, `accelerate`, `transformers` and
`keras` each have an `ExactResume` that does the same for that framework in one line.
"""

from typing import TYPE_CHECKING

from .errors import CheckpointError

if TYPE_CHECKING:
    from .series import Checkpoints

__all__ = ["CheckpointError", "Checkpoints"]


def __getattr__(name: str) -> object:
    """`Checkpoints` needs torch, which a user of Keras may not have."""
    if name != "Checkpoints":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .series import Checkpoints

    return Checkpoints
