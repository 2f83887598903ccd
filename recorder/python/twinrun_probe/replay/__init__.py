"""Writes the journal of a replay: what each thread did, with digests of the values.

Ordinary runs never import this package. `lines` follows the user's statements, `operators` torch's
operators, `draws` the global generators, and `sources` and `hazards` unrepeatable calls.
"""

from types import ModuleType

from .. import patches
from . import draws, hazards, journal, lines, sources


def _follow_torch(_torch: ModuleType) -> None:
    from . import tracing

    tracing.install()


def install() -> None:
    journal.install()
    draws.install()
    sources.install()
    hazards.install()
    patches.when_imported("torch", _follow_torch)
    lines.install()
