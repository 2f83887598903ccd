"""What the probe asks of a framework.

A framework is a folder of `frameworks`, with the name under which scripts import it. Its package
has a light function `prepare(session)`, which runs as Python starts. Once the script has imported
the framework, `load(session)` in the folder's module `framework` returns its `Framework`.
"""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from .record.entries import Entry, Tensors

FRAMEWORKS = ("torch", "tensorflow", "jax")


class Framework(Protocol):
    """One framework in one process. It writes its steps to the session's `Recording`."""

    name: str

    @property
    def tensors(self) -> Tensors: ...

    # Each reads one field of a twinrun.v1.Software, or one setting of the fingerprint.
    @property
    def software(self) -> Mapping[str, Callable[[], object]]: ...

    @property
    def settings(self) -> Mapping[str, Callable[[], object]]: ...

    # These are called once, in this order, where the plan needs them.

    def follow_lines(self) -> None:
        """Lets the `Journal` describe its objects, and hides the `Tracer` from its compiler."""

    def trace_operators(self) -> None:
        """Records operators and the draws of the framework's generators in the `Journal`."""

    def watch_seeding(self) -> None:
        """Passes the calls that seed its generators through `Seeding`."""

    def enforce_profile(self) -> None:
        """Applies its part of the deterministic profile, through `Profile`."""

    def run_experiment(self) -> None:
        """Applies the plan's pins and its factor, and lets refused operators run."""

    def record(self) -> None:
        """Records steps, evaluation and saves from now on."""

    def measure(self) -> None:
        """Carries out the plan's Measure, for a diff."""

    # These answer for the calling thread.

    def rank(self) -> int | None:
        """The process's rank, if the framework has joined a distributed run."""

    def in_loader_worker(self) -> bool:
        """Whether the process only loads data for another. Nothing is recorded there."""

    def is_training(self) -> bool: ...

    def steps_so_far(self) -> int: ...

    def current_stream(self, *, catch_up: bool) -> Any:
        """The `Stream` of the last step, or None. `catch_up` first writes a step that is due."""

    def models(self) -> list[Any]:
        """The models that are part of no other."""

    def mark_step(self, loss: object) -> None:
        """Answers `twinrun.step`."""

    def add_metric(self, entry: Entry) -> None:
        """Stores the entry with the step under way."""
