"""The part of `Framework` that is the same for TensorFlow and JAX. That protocol has the contracts."""

import functools
import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from twinrun_probe.link import contained
from twinrun_probe.record.entries import Entry
from twinrun_probe.session import Session

from .reader import ArrayReader
from .training import Training

Readers = Mapping[str, Callable[[], object]]

# These change what the compilers make.
_FLAG_VARIABLES = ("XLA_FLAGS", "TF_XLA_FLAGS", "TF_ENABLE_ONEDNN_OPTS", "TF_CUDNN_USE_AUTOTUNE")
_NO_EFFECT_ON_BITS = re.compile(r"--xla_dump|--xla_gpu_cuda_data_dir")
# The profile's flag is read back as a setting, so that runs with and without it have one stack.
DETERMINISTIC_XLA = "--xla_gpu_deterministic_ops=true"


class MissingHookError(Exception):
    """This version of the framework lacks something that the probe cannot do without."""


def required(framework: Any, path: str) -> Any:
    """`path` is as in "module:Class.method". It returns the owner of the last part."""
    import pkgutil

    try:
        pkgutil.resolve_name(path)
    except (ImportError, AttributeError):
        version = f"{framework.__name__} {framework.__version__}"
        raise MissingHookError(f"{version} has no {path.replace(':', '.')}") from None
    module, _, names = path.partition(":")
    return pkgutil.resolve_name(f"{module}:{names.rpartition('.')[0]}")


def _compiler_flags() -> str:
    words = (
        f"{name}={word}"
        for name in _FLAG_VARIABLES
        for word in sorted(os.environ.get(name, "").split())
        if word != DETERMINISTIC_XLA and not _NO_EFFECT_ON_BITS.match(word)
    )
    return " ".join(words)


class ArrayFramework:
    """A script may import it only in passing, so it joins the fingerprint once it has been used."""

    name: str

    def __init__(
        self, session: Session, reader: ArrayReader, software: Readers, settings: Readers
    ) -> None:
        self.session, self.link, self.tensors = session, session.link, reader
        self.training = Training(session, reader)
        self._software = {**software, "compiler_flags": _compiler_flags}
        self._settings = settings

    @property
    def software(self) -> Readers:
        return self._software if self.training.is_used else {}

    @property
    def settings(self) -> Readers:
        return self._settings if self.training.is_used else {}

    def catch_up(self) -> None:
        """Writes each step that is due."""
        raise NotImplementedError

    def suspect(self) -> tuple[str, str, int] | None:
        """What to blame if the last step gave other results for equal inputs, if it was compiled."""
        raise NotImplementedError

    def help_measuring(self, measuring: Any) -> None:
        """Tells the `Measuring` of coarse types, and has it nudge the weights before each step."""
        raise NotImplementedError

    def follow_lines(self) -> None:
        from twinrun_probe.replay.journal import Journal

        from .tracing import describe

        self.session.part(Journal).values.frameworks.append(
            functools.partial(describe, self.tensors)
        )

    def trace_operators(self) -> None:
        from .tracing import Tracing

        self.session.part(Tracing).follow(self.training, self.suspect)

    def record(self) -> None:
        self.training.install()
        self.session.end_listeners.insert(0, self._before_end)
        self.session.last_listeners.append(self._end)

    def measure(self) -> None:
        from .measuring import Measuring

        if self.session.plan["measure"]["precise"]:
            (measuring := Measuring(self.training)).install()
            self.help_measuring(measuring)

    def rank(self) -> int | None:
        return None

    def in_loader_worker(self) -> bool:
        return False

    def is_training(self) -> bool:
        return self.steps_so_far() > 0

    def steps_so_far(self) -> int:
        return self.training.steps()

    def current_stream(self, *, catch_up: bool) -> Any:
        if catch_up:
            self.catch_up()
        return self.training.thread.stream

    def models(self) -> list[Any]:
        return []

    @contained
    def mark_step(self, loss: object) -> None:
        self.catch_up()
        self.training.mark(loss)

    @contained
    def add_metric(self, entry: Entry) -> None:
        self.catch_up()
        self.training.thread.activity.metrics[entry.name] = entry

    @contained
    def _before_end(self, failed: bool) -> None:
        if not failed and not self.session.in_loader_worker():
            self.catch_up()

    @contained
    def _end(self, failed: bool) -> None:
        if not self.session.in_loader_worker():
            thread = self.training.thread
            self.training.recording.end(failed, thread.stream, thread.activity.entries())
