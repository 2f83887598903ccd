"""`twinrun recheck` repeats windows of a record, and tells why one differs."""

import hashlib
import json
import shutil
import subprocess
import sys

import pytest
import torch

from support.loops import LOOPS, START, counting
from support.project import TESTONLY, TORCHRUN, place

COMMAND = ("python", "train.py")
# Its checkpoints lack the generator and the position in the data. While the file "glitch" is there,
# one weight is nudged after step 130.
CHECKPOINTING = """
model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.2), nn.Linear(8, 1))
model.register_forward_hook(count)
scale, done = float(open("../scale").read()), 0
if saved := sorted(name for name in os.listdir() if name.startswith("step-")):
    weights, done = torch.load(saved[-1])
    model.load_state_dict(weights)
rows = torch.rand(35, 2, 4)
batches = (rows[row] for epoch in range(99) for row in torch.randperm(35))
for step in range(done + 1, 301):
    train(1, model, batch=lambda _: next(batches) * scale + NOISE)
    if step == 130 and os.path.exists("../glitch"):
        model[0].bias.data[0] += 1e-3
    if step % 50 == 0:
        torch.save((model.state_dict(), step), f"step-{step:03}.pt")
torch.save(model.state_dict(), "final.pt")
"""


def record(project, noise="0"):
    """Returns the tally of the steps that later runs compute, and the flags for it."""
    tally, flags, count = counting(project)
    project.write("../scale", "0.5")
    project.script(count + CHECKPOINTING.replace("NOISE", noise))
    done = project.run("record", "--", *COMMAND)
    assert done.returncode == 0 and "RECORDED: 300 steps" in done.stderr, done.stderr
    tally.unlink()
    return tally, flags[:2]


def last_recheck(report):
    return report["record"]["rechecks"][-1]


def spans(report):
    return [(one["first_step"], one["last_step"]) for one in last_recheck(report)["windows"]]


def test_windows_start_from_the_scripts_checkpoints_and_leave_them_alone(project):
    tally, flags = record(project)
    files = {path: path.read_bytes() for path in project.folder.iterdir()}
    assert project.json("show")["record"]["files"][-1]["step"] == 300

    report = project.recheck("IDENTICAL", "--windows", 3, "--seed", "a reviewer's", *flags)
    # By the rule in docs/records.md.
    seal = report["record"]["seal"]
    drawn = min(
        range(2, 6), key=lambda n: hashlib.sha256(f"{seal} {n} a reviewer's".encode()).digest()
    )
    assert spans(report) == [(1, 51), (50 * drawn - 49, 50 * drawn + 1), (251, 300)]
    assert last_recheck(report)["windows"][-1]["checkpoint"] == "step-250.pt"
    assert tally.stat().st_size < 3 * 55
    assert {path: path.read_bytes() for path in project.folder.iterdir()} == files

    # A recheck runs the stored code.
    project.write("train.py", "edited")
    (project.folder / "step-100.pt").write_bytes(files[project.folder / "step-150.pt"])
    (project.folder / "step-150.pt").unlink()
    for step, reason in (
        (120, "step-100.pt, which has changed"),
        (170, "step-150.pt, which is missing"),
    ):
        assert reason in project.recheck("INCONCLUSIVE", "--at", step)["headline"]
    assert "only 300 steps" in project.recheck("INCONCLUSIVE", "--at", 301)["headline"]
    for path, data in files.items():
        path.write_bytes(data)

    project.write("../scale", "0.25")
    report = project.recheck("DIVERGED", "--at", 220)
    assert last_recheck(report)["mismatch"] == "MISMATCH_CHANGED"
    assert f"the data ({project.base / 'scale'}) changed" in report["headline"]


def test_a_glitch_is_placed_and_no_later_match_makes_the_record_pass(project):
    glitch = project.write("../glitch", "")
    record(project)
    glitch.unlink()
    report = project.recheck("DIVERGED", "--at", 130)
    assert place(report) == (130, "PARAMETER", "Sequential.0.bias") and not report["causes"]
    assert last_recheck(report)["mismatch"] == "MISMATCH_RECORD_ALONE"
    shown = project.run("show").stdout
    assert "faulty hardware" in shown and "rank 0, the CPU" in shown
    project.recheck("IDENTICAL", "--at", 280)
    assert project.json("list")["jobs"][0]["verdict"] == "DIVERGED"
    assert project.run("export", "-o", "../evidence.zip").returncode == 0
    assert project.json("verify", "../evidence.zip")["verdict"] == "DIVERGED"


def test_a_glitch_just_before_a_snapshot_is_not_carried_past_the_recheck(project):
    project.script("""
        model = nn.Linear(4, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for step in range(1, 141):
            optimizer.zero_grad()
            model(torch.rand(4)).square().backward()
            optimizer.step()
            if step == 128 and first_run():
                model.bias.data += 1e-3
    """)
    project.run("record", "--", *COMMAND)
    report = project.recheck("DIVERGED")
    assert spans(report) == [(1, 129), (129, 140)] and report["divergence"]["step"] == 129


def test_a_script_that_does_not_repeat_gets_its_cause(project):
    tally, flags = record(project, "(os.getpid() / 1e7 if step > 240 else 0)")
    report = project.recheck("DIVERGED", "--at", 245, *flags)
    assert report["divergence"]["step"] == 241
    assert last_recheck(report)["mismatch"] == "MISMATCH_DOES_NOT_REPEAT"
    ((kind, line, confirmed),) = project.causes(report)
    assert (kind, confirmed) == ("PROCESS_ID", True) and "getpid" in line
    assert "went on from a snapshot of step 200" in str(report["explanation"]["notes"])
    assert tally.stat().st_size < 600


def test_a_window_that_its_snapshot_does_not_lead_to_is_never_blamed_on_hardware(project):
    project.script("""
        model, level = nn.Linear(4, 1), torch.zeros(())
        for step in range(1, 201):
            output = model(torch.rand(2, 4))
            level = 0.99 * level + 0.01 * output.detach().mean()
            (output - (level if step > 150 else 1)).square().mean().backward()
            with torch.no_grad():
                for weight in model.parameters():
                    weight -= 0.01 * weight.grad
                    weight.grad = None
    """)
    project.run("record", "--", *COMMAND)
    (window,) = last_recheck(project.recheck("IDENTICAL", "--at", 160))["windows"]
    assert "from an earlier start" in window["detail"]


@pytest.mark.parametrize("loop", ["amp", "lightning", "trainer"])
def test_a_frameworks_window_is_exact(project, loop):
    tally, flags, count = counting(project)
    text = START.replace("np.random.default_rng().random()", "torch.rand(()).item()")
    saving = LOOPS[loop].replace("logging_steps=10", "logging_steps=10, save_steps=50")
    project.script(count + text + saving)
    assert project.run("record", "--", *COMMAND).returncode == 0
    tally.unlink()
    (window,) = last_recheck(project.recheck("IDENTICAL", "--at", 170, *flags[:2]))["windows"]
    assert window["last_step"] == 180 and not window["detail"]
    assert tally.stat().st_size <= 183 - window["first_step"] < 140
    assert ("checkpoint-150/" in window["checkpoint"]) == (loop == "trainer")
    if loop == "trainer":
        assert (
            project.run("list", "--wrote", "out/checkpoint-180/model.safetensors").returncode == 0
        )


def test_each_rank_has_its_snapshots_and_a_glitch_names_its_rank(project):
    project.script("""
        torch.distributed.init_process_group("gloo")
        rank = torch.distributed.get_rank()
        model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1)))
        def batch(step):
            is_glitch = (rank, step) == (1, 280) and first_run()
            return torch.rand(2, 4) + rank + is_glitch / 1e3
        train(290, model, batch=batch)
        torch.distributed.destroy_process_group()
    """)
    assert project.run("record", "--", *TORCHRUN, "train.py").returncode == 0
    report = project.recheck("IDENTICAL", "--at", 200)
    assert spans(report) == [(129, 257)] and not last_recheck(report)["windows"][0]["detail"]
    found = project.recheck("DIVERGED", "--at", 280)["divergence"]
    assert (found["step"], found["rank"], found["component"]) == (280, 1, "INPUT")


RESUMING = """
model, done = nn.Linear(4, 1), 0
model.bias.requires_grad_(False)
model.parameters = lambda: [model.weight]
signal.signal(signal.SIGTERM, lambda *_: sys.argv.append("stop"))
if os.path.exists("done.pt"):
    done = torch.load("done.pt")
    model.load_state_dict(torch.load("weight.pt"), strict=False)
for step in range(done + 1, 41):
    train(1, model)
    if step == 25 and first_run():
        os.kill(os.getpid(), signal.SIGTERM)
    if "stop" in sys.argv:
        torch.save({"weight": model.weight}, "weight.pt"), torch.save(step, "done.pt")
        break
"""


@pytest.mark.parametrize("swapped", [False, True])
def test_a_run_that_stops_on_a_signal_matches_unless_its_weights_are_swapped(project, swapped):
    project.script(RESUMING)
    project.run("record", "--", *COMMAND)
    assert "before the script's own end" in project.recheck("IDENTICAL")["warnings"][0]
    if swapped:
        torch.save({"weight": torch.ones(1, 4)}, project.folder / "weight.pt")
    project.run("record", "--", *COMMAND)
    assert project.json("list")["jobs"][0]["verdict"] == "VERDICT_UNSPECIFIED"
    report = project.recheck("INCONCLUSIVE" if swapped else "IDENTICAL")
    assert [part["steps"] for part in report["record"]["parts"]] == [25, 15]
    assert ("starting weights" in report["headline"]) == swapped


def test_weights_that_are_shipped_in_another_form_are_compared_and_times_are_not(project):
    project.script("""
        weights = {name: tensor.half() for name, tensor in train(5).state_dict().items()}
        if "glitch" in sys.argv and first_run():
            weights["weight"][0, 0] += 1
        torch.save({**weights, "at": torch.tensor(time.time_ns())}, "model.pt")
    """)
    project.run("record", "--", *COMMAND)
    assert '["at"]' in project.recheck("IDENTICAL")["warnings"][0]
    project.run("record", "--", *COMMAND, "glitch")
    assert place(project.recheck("DIVERGED")) == (5, "OUTPUT", '["weight"]')


def test_files_that_are_both_read_and_written_are_told_apart(project):
    model = project.base / "model.pt"
    torch.save(torch.nn.Linear(4, 1).state_dict(), model)
    (project.base / "rows").write_bytes(bytes(32))
    project.script("""
        import numpy as np
        rows, model = np.memmap("../rows", "float32").reshape(2, 4), nn.Linear(4, 1)
        model.load_state_dict(torch.load("../model.pt"))
        train(5, model, batch=lambda step: torch.tensor(rows) + 1)
        torch.save(model.state_dict(), "../model.pt")
    """)
    project.run("record", "--", *COMMAND)
    report = project.recheck("INCONCLUSIVE")
    assert f"read {model} and then changed it" in report["headline"]
    assert [file["path"] for file in report["record"]["files"]] == [str(model)]
    assert list(report["runs"][0]["fingerprint"]["data_sha256"]) == [str(project.base / "rows")]


def test_a_long_run_that_ends_with_its_best_checkpoint_is_not_blamed_on_hardware(project):
    project.script("""
        def each(step):
            if step == 20:
                torch.save(model.state_dict(), "best.pt")
            if step == 30 and first_run():
                wait_at("long")
        model = nn.Linear(4, 1)
        train(270, model, each)
        model.load_state_dict(torch.load("best.pt"))
    """)
    process = project.start("record", "--", *COMMAND)
    project.reached("long")
    project.skip(3600)
    project.go_on()
    process.communicate()
    assert (
        project.recheck("INCONCLUSIVE", "--at", 270)["obstacle"]["kind"]
        == "KIND_WINDOW_NOT_REACHED"
    )


def test_a_compiled_script_keeps_its_bits_and_its_windows(project):
    project.script("""
        import pickle
        scaled = torch.compile(lambda x: x * x.sum().item(), backend="eager", fullgraph=True)
        model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.2), nn.Linear(4, 1))
        model = torch.compile(model, backend="aot_eager")
        train(140, model, batch=lambda step: (scaled if step > 5 else abs)(torch.rand(2, 4) / 9))
        pickle.dumps(torch.Tensor.item)
        print([weight.tolist() for weight in model.parameters()])
    """)
    project.env["TORCHDYNAMO_CAPTURE_SCALAR_OUTPUTS"] = "1"
    assert project.run("record", "--", *COMMAND).stdout == project.bare_output()
    (window,) = last_recheck(project.recheck("IDENTICAL", "--at", 135))["windows"]
    assert (window["first_step"], window["detail"]) == (129, "")


ACCEPTS = """
import json, sys
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from google.protobuf import json_format
from in_toto_attestation.predicates.provenance.v1 import provenance_pb2
from in_toto_attestation.v1 import resource_descriptor, statement, statement_pb2
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey

envelope = Envelope.from_dict(json.load(open(sys.argv[1])))
key = load_pem_public_key(sys.stdin.buffer.read())
envelope.verify([SSlibKey.from_crypto(key, keyid=next(iter(envelope.signatures)))], 1)
parsed = json_format.Parse(envelope.payload, statement_pb2.Statement())
statement.Statement.copy_from_pb(parsed).validate()
said = json.loads(envelope.payload)
provenance = json_format.ParseDict(said["predicate"], provenance_pb2.Provenance())
for one in (*provenance.build_definition.resolved_dependencies, *provenance.run_details.byproducts):
    resource_descriptor.ResourceDescriptor.copy_from_pb(one).validate()
print(json.dumps(said))
"""


def test_an_export_ties_the_model_to_its_run_and_a_reviewer_can_recheck_it(project):
    record(project)
    project.recheck("IDENTICAL", "--windows", 2)
    evidence = project.base / "evidence"
    assert project.run("export", "--source", "-o", evidence).returncode == 0
    for name, step in (("final.pt", 300), ("step-100.pt", 100)):
        weights = project.json("verify", evidence, "--weights", name)["weights"]
        assert (weights["audited"], weights["saved_as"], weights["saved_after"]) == (
            True,
            [name],
            step,
        )
    final = (project.folder / "final.pt").read_bytes()
    other, weights = project.base / "other.pt", torch.load(project.folder / "final.pt")
    weights["0.bias"][0] += 1e-6
    torch.save(weights, other)
    assert project.run("verify", evidence, "--weights", other).returncode == 1

    said = json.loads(
        subprocess.check_output(
            [sys.executable, "-c", ACCEPTS, evidence / "data/provenance.dsse.json"],
            input=project.run("key", "show").stdout.encode(),
            env=project.env | {"PYTHONPATH": str(TESTONLY / "checkers")},
        )
    )
    subjects = {one["name"]: one["digest"]["sha256"] for one in said["subject"]}
    assert subjects["final.pt"] == hashlib.sha256(final).hexdigest()
    inputs = said["predicate"]["buildDefinition"]["resolvedDependencies"]
    assert {
        "name": str(project.base / "scale"),
        "digest": {"sha256": hashlib.sha256(b"0.5").hexdigest()},
    } in inputs

    # The reviewer has another home, and the files at another path.
    snapshots = (project.home / "records").rename(project.base / "handed over")
    shutil.rmtree(project.home)
    project.folder = project.folder.rename(project.base / "theirs")
    assert (
        "--snapshots"
        in project.recheck("INCONCLUSIVE", evidence, "--at", 120)["obstacle"]["next_step"]
    )
    report = project.recheck("IDENTICAL", evidence, "--at", 120, "--snapshots", snapshots)
    assert report["record"]["seal"] in said["predicate"]["runDetails"]["metadata"]["invocationId"]
    assert not report["warnings"]
