"""A job's runs as trackers take them, from the files that `twinrun send` has written."""

import dataclasses
import hashlib
import json
import shlex
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple


class Scalar(NamedTuple):
    name: str
    step: int
    value: float


@dataclasses.dataclass
class Run:
    # These 32 hex digits are unique to the run, and the same each time that it is sent.
    key: str
    job: str
    name: str
    # Seconds since 1970.
    start: float
    end: float
    failed: bool
    hyperparameters: dict[str, str]
    # The verdict, and what identifies the code and the stack. Sending again may update them.
    facts: dict[str, str]
    fingerprint: dict[str, Any]
    pages: list[Path]
    # The value of the metric, if the job is a seeds audit.
    result: list[Scalar]

    @property
    def title(self) -> str:
        return f"job {self.job} {self.name}"

    def scalars(self) -> Iterator[Scalar]:
        for page in self.pages:
            for series in json.loads(page.read_bytes())["series"]:
                for step, value in zip(series["steps"], series["values"], strict=True):
                    # NaN and infinity come as text.
                    yield Scalar(series["name"], int(step), float(value))
        yield from self.result


def _seconds(timestamp: str) -> float:
    time = datetime.strptime(timestamp[:19], "%Y-%m-%dT%H:%M:%S")
    return time.replace(tzinfo=timezone.utc).timestamp()


def _facts(job: dict[str, Any], report: dict[str, Any], summary: dict[str, Any]) -> dict[str, str]:
    fingerprint = summary["fingerprint"]
    software, machine = fingerprint.get("software", {}), fingerprint.get("machine", {})
    facts = {
        "verdict": report["verdict"],
        "headline": report["headline"],
        "job": job["id"],
        "name": job["spec"]["name"],
        "run": summary["name"],
        "weights_digest": summary["weights_digest"],
        **{key: fingerprint[key] for key in ("code_sha256", "git_commit", "stack_id")},
        **{key: software.get(key) for key in ("python", "torch", "cuda", "cudnn")},
        **{key: machine.get(key) for key in ("cpu_model", "gpu_driver")},
        "gpu": ", ".join(gpu["name"] for gpu in software.get("gpus", ())),
    }
    return {f"twinrun.{key}": value for key, value in facts.items() if value}


def read(folder: Path) -> Iterator[Run]:
    job = json.loads((folder / "job.json").read_bytes())
    report = json.loads((folder / "report.json").read_bytes())
    stored = {run["plan"]["name"]: run for run in job["runs"]}
    seeds = {
        result["run"]: (variant["name"], result.get("value"))
        for variant in report.get("seeds", {}).get("variants", ())
        for result in variant["results"]
    }
    for number, summary in enumerate(report["runs"]):
        name = summary["name"]
        plan = stored[name]["plan"]
        variant, value = seeds.get(name, (None, None))
        given = {
            "twinrun.command": shlex.join(plan["command"] or job["spec"]["command"]),
            "twinrun.seed": str(plan["seed"]),
            **({"twinrun.variant": variant} if variant else {}),
        }
        # Job ids repeat between homes, so the key includes the creation time.
        identity = f"{job['create_time']} {job['id']} {name}"
        yield Run(
            key=hashlib.sha256(identity.encode()).hexdigest()[:32],
            job=job["id"],
            name=name,
            start=_seconds(stored[name].get("start_time", job["create_time"])),
            end=_seconds(stored[name]["end_time"]),
            failed=not summary["weights_digest"],
            hyperparameters=summary["fingerprint"]["hyperparameters"] | given,
            facts=_facts(job, report, summary),
            fingerprint=summary["fingerprint"],
            pages=sorted(folder.glob(f"scalars-{number}-*.json")),
            result=[] if value is None else [Scalar("twinrun.metric", summary["steps"], value)],
        )
