"""Notes which states a restart loads, so that the report never advises what the script does."""

import sys
from typing import Any

from twinrun_probe.interpreter.patches import Function, Wrapping
from twinrun_probe.interpreter.user_code import module_of
from twinrun_probe.session import Part, Session

# These set a generator's state only to put it back as it just was.
_TEMPORARY = (
    "torch.random",
    "torch.utils.checkpoint",
    "torch._",
    "lightning.fabric.utilities.seed",
    "twinrun_probe.record",
)


class Restores(Part):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._loaded: set[int] = set()
        self._noted: set[str] = set()

    def install(self) -> None:
        self.session.imports.wrap("random", "setstate", self.loading("random"))
        self.session.imports.wrap("numpy.random", "set_state", self.loading("numpy.random"))

    def loading(self, subject: str) -> Wrapping:
        """Wraps a function, or a method, that loads a state into what `subject` names."""

        def make(original: Function) -> Function:
            def pass_call_on(*args: Any, **kwargs: Any) -> Any:
                if not module_of(sys._getframe().f_back).startswith(_TEMPORARY):
                    self.note(subject, args[0] if args else None)
                return original(*args, **kwargs)

            return pass_call_on

        return make

    def note(self, subject: str, thing: object) -> None:
        self._loaded.add(id(thing))
        if subject not in self._noted:
            self._noted.add(subject)
            self.link.observe("STATE_LOADED", subject=subject)

    def was_loaded(self, thing: object) -> bool:
        return hasattr(thing, "load_state_dict") and id(thing) in self._loaded
