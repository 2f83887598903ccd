"""Sends runs to MLflow. Each is tagged with its key, so that sending again finds it."""

import itertools
import re
from pathlib import Path

from job_runs import Run
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

_KEY = "twinrun.key"
_WHOLE = "twinrun.sent"
# MLflow's limits for one call, and for a value.
_METRICS_AT_ONCE = 1000
_PARAMS_AT_ONCE = 100
_LONGEST_VALUE = 5000


def _name(text: str) -> str:
    """Replaces the characters that MLflow refuses in a name, and path parts such as `..`."""
    parts = re.sub(r"[^\w./ -]", "_", text[:240]).split("/")
    return "/".join(part if part.strip(".") else "_" for part in parts)


class Tracker:
    def __init__(self, destination: str, project: str, _home: Path) -> None:
        self._client = MlflowClient(tracking_uri=destination or None)
        found = self._client.get_experiment_by_name(project)
        self._experiment = found.experiment_id if found else self._client.create_experiment(project)
        self.where = f"MLflow's experiment {project}"

    def send(self, run: Run) -> bool:
        """Sends the run, and returns whether its metrics had not all been sent before."""
        client = self._client
        known = client.search_runs([self._experiment], f"tags.`{_KEY}` = '{run.key}'")
        there = known[0] if known else None
        if there is None:
            start = int(run.start * 1000)
            there = client.create_run(self._experiment, start, {_KEY: run.key}, run.title)
        run_id = there.info.run_id
        tags = [RunTag(name, value[:_LONGEST_VALUE]) for name, value in run.facts.items()]
        client.log_batch(run_id, tags=tags)
        if _WHOLE in there.data.tags:
            return False
        values = {_name(k): v[:_LONGEST_VALUE] for k, v in sorted(run.hyperparameters.items())}
        params = itertools.starmap(Param, values.items())
        while batch := list(itertools.islice(params, _PARAMS_AT_ONCE)):
            client.log_batch(run_id, params=batch)
        # An interrupted attempt may have sent some points already.
        sent = {
            (name, point.step)
            for name in there.data.metrics
            for point in client.get_metric_history(run_id, name)
        }
        metrics = (
            Metric(_name(name), value, int(run.end * 1000), step)
            for name, step, value in run.scalars()
            if (_name(name), step) not in sent
        )
        while batch := list(itertools.islice(metrics, _METRICS_AT_ONCE)):
            client.log_batch(run_id, metrics=batch)
        client.log_dict(run_id, run.fingerprint, "fingerprint.json")
        client.set_terminated(run_id, "FAILED" if run.failed else "FINISHED", int(run.end * 1000))
        client.set_tag(run_id, _WHOLE, "whole")
        return True
