"""Notices when the script asks for a variable that its submitter had and this run lacks."""

import os
import sys
from types import FrameType
from typing import Any

from . import faults, patches, places, run
from .patches import Function

# These look a variable up for whoever calls them.
_GO_BETWEENS = ("os", "collections.abc", "_collections_abc", "posixpath", __name__)
# These look up the variables that the user's settings name.
_READERS = ("omegaconf", "decouple", "environs", "click", "jsonargparse")


@faults.contained
def _missed(name: str, frame: FrameType | None) -> None:
    while frame is not None and places.module_of(frame) in _GO_BETWEENS:
        frame = frame.f_back
    if places.is_users(frame) or places.module_of(frame).partition(".")[0] in _READERS:
        run.observe("LACKED", subject=f"${name}", **places.current_line())


def install() -> None:
    lacking = set(run.CONFIG["lacking_variables"])

    def make(original: Function) -> Function:
        def __getitem__(self: Any, name: str) -> Any:
            try:
                return original(self, name)
            except KeyError:
                if name in lacking:
                    _missed(name, sys._getframe())
                raise

        return __getitem__

    if lacking:
        patches.wrap(type(os.environ), "__getitem__", make)
