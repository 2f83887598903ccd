"""A kind of cause that shows as a call: a replay records the calls, and a pin answers for them."""

import functools
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from twinrun_probe.framework import FRAMEWORKS
from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.patches import Function
from twinrun_probe.interpreter.user_code import package_of, passes_call_on
from twinrun_probe.session import Part, Session

# A twinrun.v1.Pin.
Pin = dict[str, Any]

# What these ask of the system names files and connections, and never reaches training.
_PLUMBING = {"asyncio", "copy", "copyreg", "importlib", "logging", "multiprocessing", "pickle"}
_PLUMBING |= {"shutil", "socket", "subprocess", "tempfile", "twinrun_probe"}
# These only hand a request on.
_GO_BETWEENS = {"glob", "numpy", "os", "pathlib", "random", "secrets", "uuid", *FRAMEWORKS}


class Request(NamedTuple):
    """One call, as the user's code made it."""

    # Such as "time.monotonic_ns".
    name: str
    # The innermost frame of the user's.
    frame: FrameType
    # A library stands between that frame and the call.
    indirect: bool
    args: tuple[Any, ...]


# It gets the request and a function that gives its result, and returns the result to go on with.
Listener = Callable[[Request, Callable[[], Any]], Any]


class Cause(Part):
    """Nothing is wrapped until something listens, so ordinary runs are left alone."""

    # Values of twinrun.v1.Cause.Kind and Pin.Kind, without their prefix. A cause with no `kind`
    # has no call that reveals it, and the audit finds it from the values in the journal.
    kind = ""
    pin_kind = ""
    # Whether a library's call counts for the user's line that led to it. It does not by default,
    # since libraries read clocks and ids all the time for their own ends.
    through_libraries = False
    # The call gives no differing value itself, and only lets timing decide an order.
    is_hazard = False

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.listeners: list[Listener] = []

    def watch(self) -> None:
        """Wraps the functions, so that their calls go through `answer`."""

    def pinned(self, request: Request, real: Callable[[], Any]) -> Any:
        """The result of a call that the pin covers."""
        raise NotImplementedError

    def shown(self, result: Any) -> object:
        """What a replay compares of a call's result."""
        return result

    def is_ignored(self, frame: FrameType) -> bool:
        """Whether a call that passes through this frame of a library has no effect."""
        return False

    def pin(self, pin: Pin) -> None:
        """Takes the cause away at the pin's line, or everywhere if it has none."""

        def answer(request: Request, real: Callable[[], Any]) -> Any:
            file, line = request.frame.f_code.co_filename, request.frame.f_lineno
            here = (self.session.user_code.file(file), line) == (pin["file"], pin["line"])
            return self.pinned(request, real) if here or not pin["file"] else real()

        self.listen(answer)

    def listen(self, listener: Listener) -> None:
        """Listeners that come later stand nearer to the real call."""
        self.listeners.append(listener)
        if len(self.listeners) == 1:
            self.watch()

    def intercept(self, module: ModuleType, *names: str) -> None:
        """Passes the calls of these built-in functions through `answer`."""

        def call(caller: FrameType | None, original: Function, /, *args: Any, **kwargs: Any) -> Any:
            name = f"{module.__name__}.{original.__name__}"
            return self.answer(name, caller, args, lambda: original(*args, **kwargs))

        for name in names:
            patches.stand_in(module, name, call)

    def answer(self, name: str, frame: FrameType | None, args: Any, real: Callable[[], Any]) -> Any:
        """Gives the result of a call from that frame. `real` makes the call itself."""
        indirect = False
        while frame is not None and not self.session.user_code.runs_in(frame):
            package = "random" if passes_call_on(frame) else package_of(frame)
            if not self.through_libraries or package in _PLUMBING or self.is_ignored(frame):
                return real()
            indirect |= package not in _GO_BETWEENS
            frame = frame.f_back
        in_import = self.session.imports.thread.in_library_import
        if frame is None or (self.through_libraries and in_import):
            return real()
        request = Request(name, frame, indirect, args)
        for listener in reversed(self.listeners):
            real = functools.partial(listener, request, real)
        return real()
