"""Sends runs to Comet, or with --at writes zip files in that folder for `comet upload`."""

import hashlib
import time
from collections.abc import Iterable
from pathlib import Path

import comet_ml
from job_runs import Run

# Comet's automatic logging is turned off, since it would describe this script and not the run.
_SILENCE = dict.fromkeys(
    (
        "auto_log_co2",
        "auto_metric_logging",
        "auto_output_logging",
        "auto_param_logging",
        "log_code",
        "log_env_details",
        "log_git_metadata",
        "log_git_patch",
        "log_graph",
        "parse_args",
    ),
    False,
)


# Comet keeps a random sample of a longer metric, and drops what comes faster than 12,000 a minute.
_MOST_POINTS = 15_000
_POINTS_PER_SECOND = 150

Point = tuple[str, int, float]


def thinned(points: Iterable[Point]) -> list[Point]:
    """Keeps evenly spaced points of each metric, with its first and its last."""
    curves: dict[str, list[Point]] = {}
    for point in points:
        curves.setdefault(point[0], []).append(point)
    kept = []
    for curve in curves.values():
        count = min(len(curve), _MOST_POINTS)
        kept += [curve[i * (len(curve) - 1) // max(count - 1, 1)] for i in range(count)]
    return kept


class Tracker:
    def __init__(self, destination: str, project: str, home: Path) -> None:
        self._destination, self._project = destination, project
        self.where = destination or f"Comet's project {project}"
        # Comet does not deduplicate points, so this folder records which runs have been sent.
        self._sent = home / "sent/comet" / hashlib.sha256(project.encode()).hexdigest()[:16]
        if destination:
            Path(destination).mkdir(parents=True, exist_ok=True)
        elif not comet_ml.get_config("comet.api_key"):
            raise LookupError("no API key. Run `comet login`, or pass --at FOLDER to work offline")

    def send(self, run: Run) -> bool:
        """Sends the run, and returns whether its metrics had not been sent before."""
        destination = self._destination
        # An archive's name starts with the key.
        folder = Path(destination) if destination else self._sent
        before = set(folder.glob(f"{run.key}*"))
        new = not before
        experiment = comet_ml.start(
            project_name=self._project,
            experiment_key=run.key,
            mode="get_or_create",
            online=not destination,
            experiment_config=comet_ml.ExperimentConfig(
                name=run.title,
                offline_directory=destination or None,
                display_summary_level=0,
                **_SILENCE,
            ),
        )
        experiment.log_others(run.facts)
        if new:
            experiment.log_parameters(run.hyperparameters, nested_support=False)
            experiment.log_asset_data(run.fingerprint, "fingerprint.json", overwrite=True)
            for count, (name, step, value) in enumerate(thinned(run.scalars()), 1):
                experiment.log_metric(name, value, step=step)
                if not destination and count % _POINTS_PER_SECOND == 0:
                    time.sleep(1)
        if not destination and not (experiment.alive and experiment.flush()):
            raise ConnectionError(f"{run.title} did not get through")
        experiment.end()
        if not destination:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / run.key).touch()
        elif set(folder.glob(f"{run.key}*")) == before:
            raise OSError(f"it wrote no archive in {folder}")
        return new
