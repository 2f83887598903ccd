"""The part of `Framework` that TensorFlow and JAX share. That protocol describes the methods."""

import functools
from typing import Any

from twinrun_probe.link import contained
from twinrun_probe.record.entries import Entry
from twinrun_probe.session import Session

from .reader import ArrayReader
from .training import Training
from .versions import Readers, compiler_flags


class ArrayFramework:
    """A script may import it only in passing, so it joins the fingerprint once it has been used."""

    name: str

    def __init__(
        self, session: Session, reader: ArrayReader, software: Readers, settings: Readers
    ) -> None:
        self.session, self.link, self.tensors = session, session.link, reader
        self.training = Training(session, reader)
        self._software = {**software, "compiler_flags": compiler_flags}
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
        """What to blame if the last step, a compiled one, gave other results for equal inputs."""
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
