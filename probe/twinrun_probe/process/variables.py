"""Notices when the script asks for a variable that its submitter had and this run lacks."""

import os
import sys
from types import FrameType
from typing import Any

from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.patches import Function
from twinrun_probe.interpreter.user_code import module_of, package_of
from twinrun_probe.link import contained
from twinrun_probe.session import Part

# These look a variable up for whoever calls them.
_GO_BETWEENS = ("os", "collections.abc", "_collections_abc", "posixpath")
# These look up the variables that the user's settings name.
_READERS = ("omegaconf", "decouple", "environs", "click", "jsonargparse")


class Variables(Part):
    def install(self) -> None:
        lacking = set(self.session.config["lacking_variables"])

        def make(original: Function) -> Function:
            def get_item(environ: object, name: str) -> Any:
                try:
                    return original(environ, name)
                except KeyError:
                    if name in lacking:
                        self._missed(name, sys._getframe().f_back)
                    raise

            return get_item

        if lacking:
            patches.wrap(type(os.environ), "__getitem__", make)

    @contained
    def _missed(self, name: str, frame: FrameType | None) -> None:
        while frame is not None and module_of(frame) in _GO_BETWEENS:
            frame = frame.f_back
        code = self.session.user_code
        if code.runs_in(frame) or package_of(frame) in _READERS:
            self.link.observe("LACKED", subject=f"${name}", **code.current_line())
