"""What an earlier release has stored, in the folders beside this file, opens whole."""

import gzip
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from google.protobuf import json_format

from support.formats import read_trace
from support.project import PREFIX
from twinrun.checkpoint import Checkpoints
from twinrun.v1 import journal_pb2

HERE = Path(__file__).parent


def each_with(name):
    """A release's folder need not have the samples of the formats that it left unchanged."""
    folders = sorted(path.parent for path in HERE.glob(f"v*/{name}"))
    return pytest.mark.parametrize("samples", folders, ids=lambda path: path.name)


def holds(new, old):
    """Fields may have been added."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def reports_of(samples):
    text = gzip.decompress((samples / "reports.json.gz").read_bytes()).decode()
    return json.loads("[" + text.replace("\n}\n{", "\n},{") + "]")


def stored_trace(project, samples):
    """That of the run from which the baseline was saved."""
    shutil.unpack_archive(samples / "home.tar.gz", project.base / "stored")
    return next((project.base / "stored/jobs/2/twin-1.1").glob("*.trace"))


def is_sha256_of_saved(entry):
    """Traces have had these since rules 3, and no verdict rests on them."""
    return entry.component == "OUTPUT" and entry.flags


def ids_of(fingerprint):
    """By the recipe in docs/formats.md."""

    def digest(*fields):
        text = b"".join(b"%d:%s" % (len(f), f) for f in (str(field).encode() for field in fields))
        return hashlib.sha256(text).hexdigest()[:16]

    machine, software = fingerprint["machine"], fingerprint["software"]
    numeric = r"(mkl|numpy|scipy|torchvision|triton)$|nvidia-|libtorch_cpu|libtorch_cuda\."
    versions = sorted((software["packages"] | software["libraries"]).items())
    first = digest(
        *map(machine.get, ("cpu_model", "instruction_set", "cores", "gpu_driver")),
        *sorted({gpu["name"] for gpu in machine["gpus"]}),
    )
    return first, digest(
        first,
        *map(software.get, ("python", "torch", "torch_commit", "cuda", "cudnn", "cublas", "nccl")),
        *(gpu["name"] for gpu in software["gpus"]),
        *(field for pair in versions if re.match(numeric, pair[0]) for field in pair),
    )


@each_with("home.tar.gz")
def test_a_home_keeps_its_reports_traces_journals_log_key_and_token(project, samples):
    shutil.unpack_archive(samples / "home.tar.gz", project.home)
    project.serve()
    project.env["TWINRUN_TOKEN_FILE"] = str(project.home / "viewer.token")
    assert len(project.json("list")["jobs"]) == len(reports_of(samples))
    for report in reports_of(samples):
        job = report["job"]
        assert holds(json.loads(project.run("show", job, "--format", "json").stdout), report)
        # An export reads every trace again.
        assert project.run("export", job, "-o", job).returncode == 0
        assert project.run("verify", job, "--key", samples / "service.pub").returncode == 0
    head = project.json("verify", samples / f"export-{job}.zip")["log_head"]["sha256"]
    assert project.run("log", "--head", head).returncode == 0
    lines = [
        line for path in project.home.rglob("*.journal") for line in path.read_text().splitlines()
    ]
    assert [json_format.Parse(line, journal_pb2.JournalLine()) for line in lines]


@each_with("nodes.zip")
def test_the_export_of_a_run_across_nodes_verifies(project, samples):
    result = project.json("verify", samples / "nodes.zip", "--key", samples / "nodes.pub")
    assert result["signer_known"] and result["verdict"] == "DIVERGED"


@each_with("home.tar.gz")
def test_exports_verify(project, samples):
    key, weights = samples / "service.pub", next(samples.glob("*.pt"))
    for report in reports_of(samples):
        result = project.json("verify", samples / f"export-{report['job']}.zip", "--key", key)
        assert result["signer_known"] and result["verdict"] == report["verdict"]
    result = project.json("verify", samples / "export-2.zip", "--weights", weights)
    assert result["weights"]["audited"] and result["sign_offs"][0]["sign_off"]["name"] == "A sample"


@each_with("home.tar.gz")
def test_a_spec_is_read_and_its_script_is_recorded_as_it_was(project, samples):
    for file in (HERE / "train.py", samples / "twinrun.yaml"):
        shutil.copy(file, project.folder)
    report = project.json("submit")
    assert report["verdict"] == "IDENTICAL"
    # A baseline is found by these, on the machines where it applies.
    for run in (report["runs"][0], reports_of(samples)[0]["runs"][0]):
        fingerprint = run["fingerprint"]
        assert ids_of(fingerprint) == (fingerprint["machine"]["id"], fingerprint["stack_id"])

    # Arithmetic can differ between CPUs, but what is recorded and the random batches cannot.
    def outline(trace):
        return [
            (record.kind, record.step, entry if entry.component == "INPUT" else entry[:-1])
            for record in read_trace(trace)
            for entry in record.entries
            if not is_sha256_of_saved(entry)
        ]

    assert outline(project.traces()[0]) == outline(stored_trace(project, samples))
    gate = ("--baseline", samples / "baseline.yaml")
    if report["runs"][0]["fingerprint"]["stack_id"] == fingerprint["stack_id"]:
        project.check("IDENTICAL", *gate)
    else:
        assert project.check("INCONCLUSIVE", *gate)["obstacle"]["kind"] == "KIND_UNKNOWN_STACK"


@each_with("home.tar.gz")
def test_the_trace_behind_a_baseline_still_gives_its_digests(project, samples):
    project.tiny_script(f"""
        import shutil, tiny_trainer
        tiny_trainer.announce()
        shutil.copy({str(stored_trace(project, samples))!r}, tiny_trainer.FOLDER)
    """)
    project.check("IDENTICAL", "--save-baseline", "baseline.yaml")
    (new,), (old,) = (
        yaml.safe_load((folder / "baseline.yaml").read_text())["stacks"]
        for folder in (project.folder, samples)
    )
    assert (new["streams"], new["outputs"]) == (old["streams"], old["outputs"])


@each_with("records.tar.gz")
def test_a_records_snapshot_still_starts_its_window(project, samples):
    shutil.unpack_archive(samples / "records.tar.gz", project.base)
    shutil.copy(HERE / "train.py", project.folder)
    flags = ("--at", 140, "--snapshots", project.base / "records")
    report = project.json("recheck", samples / "export-11.zip", *flags)
    assert project.run("export", "-o", "../again").returncode == 0
    run = json.loads((project.base / "again/data/job.json").read_text())["runs"][1]
    seen = {one["kind"]: one["subject"] for one in run["outcome"]["observations"]}
    assert seen["KIND_SNAPSHOT_LOADED"] == "128"
    # Arithmetic can differ between CPUs.
    is_alike = (
        run["outcome"]["fingerprint"]["stack_id"] == report["runs"][0]["fingerprint"]["stack_id"]
    )
    assert report["verdict"] == "IDENTICAL" or (not is_alike and "the stack" in report["headline"])


@each_with("home.tar.gz")
def test_a_checkpoint_is_restored(samples, tmp_path):
    model = torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=1)
    loader = torch.utils.data.DataLoader(range(9), shuffle=True)
    checkpoints = Checkpoints(tmp_path, model=model, optimizer=optimizer, loader=loader)
    saved = checkpoints.restore(next(samples.glob("*.pt")))
    assert sorted([*saved["taken"], *map(int, loader)]) == list(range(9))
    assert torch.equal(saved["generator"], torch.get_rng_state()) and checkpoints.step == 1
    assert optimizer.param_groups[0]["lr"] == 0.1 and len(optimizer.state) == 2


@each_with("keras.tar.gz")
@pytest.mark.parametrize("framework", ["accelerate", "keras", "lightning", "transformers"])
def test_a_frameworks_checkpoint_goes_on_with_the_same_batches(samples, framework, tmp_path):
    shutil.unpack_archive(samples / f"{framework}.tar.gz", tmp_path)
    command = [sys.executable, HERE / "in_framework.py", framework, framework]
    printed = subprocess.check_output(command, cwd=tmp_path).splitlines()[-1]
    unbroken = json.loads((tmp_path / "batches.json").read_text())
    assert len(unbroken) == 4 and json.loads(printed) == unbroken[2:]


@each_with("step-00000001.npz")
def test_a_checkpoint_of_arrays_is_restored(samples):
    command = [PREFIX / "bin/python-jax", HERE / "in_arrays.py", samples]
    environment = os.environ | {"KERAS_BACKEND": "jax"}
    printed = subprocess.check_output(command, env=environment, text=True)
    assert printed == (samples / "arrays.txt").read_text()
