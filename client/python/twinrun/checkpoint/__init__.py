"""Checkpoints from which a run resumes bit for bit as if it had never stopped.

`Checkpoints` serves a plain loop. The modules `lightning`, `accelerate`, `transformers` and
`keras` each have an `ExactResume` that does the same for that framework in one line.
"""

from .files import CheckpointError
from .series import Checkpoints

__all__ = ["CheckpointError", "Checkpoints"]
