"""`twinrun send`, with each tracker's own client, on local files."""

import copy
import json
import shutil
import subprocess
import sys
import zipfile

import pytest

from support.project import ROOT, TESTONLY, Project

READ_MLFLOW = """
import json, sys
from mlflow import MlflowClient
client = MlflowClient(sys.argv[1])
history = client.get_metric_history
experiment = client.get_experiment_by_name("twinrun").experiment_id
print(json.dumps([
    {
        "name": run.data.tags["twinrun.run"],
        "facts": run.data.tags,
        "given": run.data.params,
        "loss": sorted((m.step, m.value) for m in history(run.info.run_id, "loss")),
        "fingerprint": json.load(open(run.info.artifact_uri + "/fingerprint.json")),
    }
    for run in client.search_runs([experiment])
]))
"""
READ_TENSORBOARD = """
import json, pathlib, sys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
runs = []
for folder in pathlib.Path(sys.argv[1]).glob("twinrun/*"):
    events = EventAccumulator(str(folder)).Reload()
    texts = {}
    for tag in events.PluginTagToContent("text"):
        (event,) = events.Tensors(tag)
        texts[tag] = event.tensor_proto.string_val[0].decode().strip()
    (given,) = map(HParamsPluginData.FromString, events.PluginTagToContent("hparams").values())
    runs.append({
        "name": texts["twinrun.run"],
        "facts": texts,
        "given": {k: v.string_value for k, v in given.session_start_info.hparams.items()},
        "loss": [(point.step, point.value) for point in events.Scalars("loss")],
        "fingerprint": json.loads(texts["twinrun.fingerprint"]),
    })
print(json.dumps(runs))
"""


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """A resume audit, whose second run was killed and started again."""
    project = Project(tmp_path_factory.mktemp("trackers"))
    shutil.copytree(ROOT / "examples/frameworks", project.folder, dirs_exist_ok=True)
    command = ("python", "train_plain.py", "--exact")
    report = project.resume("IDENTICAL", "--kill-after", 14, command=command)
    project.env |= {"PYTHONPATH": str(TESTONLY / "trackers"), "HOME": str(project.base)}
    # Nothing may call home.
    project.env |= {"MLFLOW_DISABLE_TELEMETRY": "true", "COMET_ERROR_TRACKING_ENABLE": "0"}
    for name in ("COMET_API_KEY", "MLFLOW_TRACKING_URI"):
        project.env.pop(name, None)
    return project, report


def read_comet(folder):
    runs = {}
    for path in sorted(folder.glob("*.zip")):
        with zipfile.ZipFile(path) as archive:
            key = json.loads(archive.read("experiment.json"))["offline_id"]
            run = runs.setdefault(key, {"facts": {}, "given": {}, "loss": []})
            for line in archive.read("messages.json").splitlines():
                message = json.loads(line)
                payload = message["payload"]
                if message["type"] == "log_other":
                    run["facts"][payload["key"]] = payload["value"]
                elif given := payload.get("param"):
                    run["given"][given["paramName"]] = given["paramValue"]
                elif (metric := payload.get("metric")) and metric["metricName"] == "loss":
                    run["loss"].append([metric["step"], metric["metricValue"]])
                elif "file_path" in payload:
                    run["fingerprint"] = json.loads(archive.read(payload["file_path"]))
    return [run | {"name": run["facts"]["twinrun.run"]} for run in runs.values()]


@pytest.mark.parametrize("tracker", ["mlflow", "tensorboard", "comet"])
def test_a_job_sent_twice_is_there_once_with_one_curve_for_each_run(audited, tracker):
    project, report = audited
    folder = project.base / tracker
    place = f"sqlite:///{folder}.db" if tracker == "mlflow" else folder
    for again in (False, True):
        done = project.run("send", "--to", tracker, "--at", place, cwd=project.base)
        assert done.returncode == 0, done.stderr
        assert ("2 had been sent before" in done.stderr) == again
    if tracker == "comet":
        runs = read_comet(folder)
    else:
        reader = READ_MLFLOW if tracker == "mlflow" else READ_TENSORBOARD
        command = [sys.executable, "-c", reader, place]
        runs = json.loads(subprocess.check_output(command, env=project.env, cwd=project.base))

    assert sorted(run["name"] for run in runs) == sorted(run["name"] for run in report["runs"])
    unbroken = report["runs"][0]
    losses = project.timelines()[0]["losses"][0]["values"]
    assert len(losses) == 24
    for run in runs:
        assert run["loss"] == [[step, loss] for step, loss in enumerate(losses, 1)]
        assert run["facts"]["twinrun.verdict"] == "IDENTICAL"
        assert run["facts"]["twinrun.code_sha256"] == unbroken["fingerprint"]["code_sha256"]
        assert run["given"]["args.exact"] == "True"
        assert (
            run["fingerprint"]["software"]["torch"] == unbroken["fingerprint"]["software"]["torch"]
        )


def test_what_is_missing_is_named(audited):
    project, _ = audited
    subprocess.check_call([sys.executable, "-m", "venv", "--without-pip", project.base / "bare"])
    done = project.run("send", "--to", "comet")
    assert done.returncode == 2 and "no API key" in done.stderr
    bare = copy.copy(project)
    bare.env = project.env | {"PYTHONPATH": ""}
    done = bare.run("send", "--to", "MLflow", "--python", project.base / "bare/bin/python")
    assert done.returncode == 2 and "pip install 'twinrun[mlflow]'" in done.stderr


def test_comet_gets_no_more_of_a_metric_than_it_keeps(project):
    code = f"""
        import sys; sys.path.append({str(ROOT / "client/trackers")!r})
        from to_comet import thinned
        points = thinned([("loss", step, 0.0) for step in range(1, 40_001)] + [("f1", 7, 1.0)])
        print(len(points), points[0][1], points[-2][1], points[-1][0])
    """
    project.write("train.py", code)
    project.env["PYTHONPATH"] = str(TESTONLY / "trackers")
    assert project.bare_output() == "15001 1 40000 f1\n"
