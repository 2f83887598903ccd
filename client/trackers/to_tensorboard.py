"""Writes runs as TensorBoard's event files, each in a folder of its own."""

import json
import tempfile
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path

from job_runs import Run
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.event_file_writer import EventFileWriter


def _text(run: Run, name: str, text: str) -> Event:
    # The text is indented so that TensorBoard does not render it as Markdown.
    return Event(wall_time=run.end, summary=text_pb(name, textwrap.indent(text, "    ")))


def _figures(run: Run) -> Iterator[Event]:
    settings = hparams_pb(run.hyperparameters, trial_id=run.key, start_time_secs=run.start)
    yield Event(wall_time=run.start, summary=settings)
    yield _text(run, "twinrun.fingerprint", json.dumps(run.fingerprint, indent=1, sort_keys=True))
    for name, step, value in run.scalars():
        summary = Summary(value=[Summary.Value(tag=name, simple_value=value)])
        yield Event(wall_time=run.end, step=step, summary=summary)


def _write(folder: Path, suffix: str, events: Iterable[Event]) -> None:
    """Writes an event file atomically, replacing any other that has the same suffix."""
    old = set(folder.glob(f"*{suffix}"))
    with tempfile.TemporaryDirectory(dir=folder) as part:
        writer = EventFileWriter(part, max_queue_size=10_000, filename_suffix=suffix)
        for event in events:
            writer.add_event(event)
        writer.close()
        (file,) = Path(part).iterdir()
        old.discard(file.rename(folder / file.name))
    for file in old:
        file.unlink()


class Tracker:
    def __init__(self, destination: str, project: str, _home: Path) -> None:
        self._folder = Path(destination or "runs", project)
        self.where = str(self._folder)

    def send(self, run: Run) -> bool:
        """Writes the run, and returns whether its metrics had not been written before."""
        folder = self._folder / f"job-{run.job}-{run.name}-{run.key[:8]}"
        folder.mkdir(parents=True, exist_ok=True)
        new = not any(folder.glob("*.figures"))
        if new:
            _write(folder, ".figures", _figures(run))
        _write(folder, ".verdict", (_text(run, name, text) for name, text in run.facts.items()))
        return new
