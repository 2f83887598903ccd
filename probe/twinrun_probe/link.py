"""The probe's link to the worker, over the session in the recorder's C ABI."""

import contextlib
import ctypes
import functools
import json
import os
import sys
import traceback
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int64, c_uint32, c_void_p

# The probe's own readings are none of the script's, so these are taken before clocks are watched.
from time import monotonic_ns, perf_counter_ns, sleep, time
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

__all__ = ["monotonic_ns", "perf_counter_ns", "sleep", "time"]

# Released versions of the `twinrun` package find `step`, `watch` and `log` under this name.
FOR_SCRIPTS = "twinrun_probe.explicit"

P = ParamSpec("P")
T = TypeVar("T")


def as_json(value: object) -> bytes:
    """A lone surrogate, as in a file's name, is replaced, since protobuf would refuse it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def describe_fault(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__, limit=-1)
    line = "".join(f" (at {os.path.basename(f.filename)}:{f.lineno})" for f in frames)
    return f"{type(error).__name__}: {error}{line}"


def script_name() -> str:
    """The file that this process runs, for messages and stream keys."""
    return os.path.basename(sys.argv[0]) if sys.argv and sys.argv[0] != "-c" else "python"


def reference(path: str) -> tuple[object, ...]:
    """cloudpickle may send a wrapper, with all that it holds, to a process with another session."""
    import pkgutil

    return pkgutil.resolve_name, (f"{FOR_SCRIPTS}:{path}",)


def _check(error: int) -> None:
    if error:
        raise OSError(error, os.strerror(error))


class Link:
    """A twinrun_session. Any thread may use it, and so may a forked child."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.library = library = ctypes.CDLL(os.path.join(folder, "recorder.so"))
        self._handle = handle = c_void_p()
        _check(library.twinrun_session_open(os.fsencode(folder), byref(handle)))
        library.twinrun_session_config.restype = c_char_p
        library.twinrun_session_seed.restype = c_uint32
        library.twinrun_session_must_stop.argtypes = c_void_p, c_int64
        # A twinrun.v1.ProbeConfig.
        self.config: dict[str, Any] = json.loads(library.twinrun_session_config(handle))
        # Given a stream's number of steps, it says whether the stream must stop there.
        self.must_stop = functools.partial(library.twinrun_session_must_stop, handle)
        # After a fault in the probe the process records no more, and its traces stay cut short.
        self.failed = False

    def __reduce__(self) -> tuple[object, ...]:
        return reference("session.link")

    def seed(self) -> int:
        return int(self.library.twinrun_session_seed(self._handle))

    def new_path(self, suffix: str) -> str:
        """Names a file for the worker to send on."""
        path = c_char_p()
        _check(self.library.twinrun_session_new_path(self._handle, suffix.encode(), byref(path)))
        name = os.fsdecode(path.value or b"")
        ctypes.CDLL(None).free(path)
        return name

    def send(self, **note: object) -> None:
        """Sends a twinrun.v1.ProbeNote."""
        _check(self.library.twinrun_session_send(self._handle, as_json(note)))

    def observe(self, kind: str, **fields: str | int) -> None:
        """Sends a twinrun.v1.Observation. `kind` lacks the prefix KIND_."""
        self.send(observation={"kind": f"KIND_{kind}", **fields})

    def report_skipped(self, name: str, reason: str) -> None:
        self.observe("SKIPPED", subject=name, detail=reason)

    def _own_log(self, name: str) -> str:
        """This host's file of that name, as `ProbeConfig.host` describes it."""
        host = os.uname().nodename
        if self.config.get("host", "") not in ("", host):
            name += "@" + "".join(c if c.isascii() and c.isalnum() else "_" for c in host)
        return os.path.join(self.folder, name)

    def note_provenance(self, kind: str, **fields: object) -> None:
        """Leaves a note for `twinrun_results`, in one write so that processes never mix theirs."""
        if self.config["plan"]["record_results"]:
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
            fd = os.open(self._own_log("provenance"), flags, 0o600)
            try:
                os.write(fd, (json.dumps({"kind": kind, **fields}) + "\n").encode())
            finally:
                os.close(fd)

    def note_saved(self, path: str, steps: int) -> None:
        """Logs the event kSaved of recorder/preload/file_log.h."""
        file = os.stat(path)
        event = f"s{steps} {file.st_ino} {file.st_size} {file.st_mtime_ns}\0{path}\0"
        fd = os.open(self._own_log("files"), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            os.write(fd, os.fsencode(event))
        finally:
            os.close(fd)

    def fail(self, error: BaseException) -> None:
        self.failed = True
        # If even this note is lost, the worker still finds a trace that is missing or cut short.
        with contextlib.suppress(Exception):
            self.observe("RECORDER_FAULT", detail=describe_fault(error))


class Linked(Protocol):
    link: Link


L = TypeVar("L", bound=Linked)


def contained(method: Callable[Concatenate[L, P], T]) -> Callable[Concatenate[L, P], T | None]:
    """Keeps a method's faults from the script: it reports them to the worker, and returns None."""

    @functools.wraps(method)
    def contain(self: L, /, *args: P.args, **kwargs: P.kwargs) -> T | None:
        if self.link.failed:
            return None
        try:
            return method(self, *args, **kwargs)
        except Exception as error:
            self.link.fail(error)
            return None

    return contain
