"""Lists the script's variables on the stack, with the attributes of its own objects."""

import contextlib
import pickle
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

from twinrun_probe.session import Session

from . import copies
from .values import OPAQUE, Describer

_DEEPEST_ATTRIBUTE = 3
# In a distributed run, any other object's `state_dict` may wait for the other ranks.
_LOCAL_STATES = ("torch.optim", "torch.amp")


class Variable(NamedTuple):
    # As the script would write it, such as "agent.memory".
    name: str
    thing: Any
    assign: Callable[[object], object]

    def contents(self) -> object:
        return self.thing.state_dict() if copies.has_own_state(self.thing) else self.thing

    def put_back(self, packed: bytes) -> None:
        new = pickle.loads(packed)
        if copies.has_own_state(self.thing):
            self.thing.load_state_dict(new)
        elif not copies.overwrite(self.thing, new):
            self.assign(new)


class ScriptVariables:
    def __init__(self, session: Session, describer: Describer) -> None:
        self._session, self._describer = session, describer

    def frames(self, frame: FrameType | None) -> list[FrameType]:
        """The user's frames from the outermost to this one."""
        found = []
        while frame is not None:
            if self._session.user_code.runs_in(frame):
                found.append(frame)
            frame = frame.f_back
        return found[::-1]

    def _is_users(self, thing: object) -> bool:
        module = type(thing).__module__
        source = getattr(sys.modules.get(module), "__file__", None)
        is_own = module == "__main__" or bool(source and self._session.user_code.file(source))
        return is_own and hasattr(thing, "__dict__") and not isinstance(thing, (type, dict, list))

    def _with_attributes(
        self, variable: Variable, seen: set[int], depth: int
    ) -> Iterator[Variable]:
        thing = variable.thing
        if hasattr(thing, "__dict__") or isinstance(thing, (list, dict, set)):
            if id(thing) in seen:
                return
            seen.add(id(thing))
        has_state, is_users = copies.has_own_state(thing), self._is_users(thing)
        if has_state:
            if self._session.rank() is None or type(thing).__module__.startswith(_LOCAL_STATES):
                yield variable
        elif not is_users:
            yield variable
        for name, value in list(vars(thing).items()) if is_users and depth else ():
            if not (has_state and name.startswith("_")):
                assign = lambda new, name=name: vars(thing).__setitem__(name, new)  # noqa: E731
                own = Variable(f"{variable.name}.{name}", value, assign)
                yield from self._with_attributes(own, seen, depth - 1)

    def _all(self, innermost: FrameType) -> Iterator[tuple[tuple[str, str], Variable]]:
        seen: set[int] = set()
        for frame in self.frames(innermost):
            scopes = {str(frame.f_globals.get("__name__")): frame.f_globals}
            if frame.f_locals is not frame.f_globals:
                scopes[frame.f_code.co_name] = frame.f_locals
            for scope, names in scopes.items():
                for name, thing in list(names.items()):
                    if name.startswith("__"):
                        continue
                    assign = lambda new, f=frame, name=name: copies.rebind(f, name, new)  # noqa: E731
                    top = Variable(name, thing, assign)
                    for variable in self._with_attributes(top, seen, _DEEPEST_ATTRIBUTE):
                        yield (scope, variable.name), variable

    def read(self, frame: FrameType) -> dict[tuple[str, str], tuple[Variable, str]]:
        """By scope and name, each variable that can be compared, with a digest of its contents."""
        found = {}
        for key, variable in self._all(frame):
            with contextlib.suppress(Exception):
                value = None if key in found else self._describer.describe(variable.contents())
                is_computed = getattr(variable.thing, "grad_fn", None) is not None
                if value is not None and value.kind != OPAQUE and not is_computed:
                    found[key] = (variable, value.digest)
        return found
