"""Checkpoints from which a run goes on with the very bits that it would have had.

`Checkpoints` serves a plain loop. The modules `lightning`, `accelerate`, `transformers` and
`keras` each have an `ExactResume` that does the same for that framework in one line.
"""

from .files import CheckpointError
from .series import Checkpoints

__all__ = ["CheckpointError", "Checkpoints"]
