"""The Python package's audits, reports, test helper and client."""

import dataclasses
import datetime
import html
import os
import pickle
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import twinrun
from support.project import PATIENCE, ROOT, SCRIPTS_PYTHON
from twinrun import messages
from twinrun.v1 import admin_service_pb2, admin_service_pb2_grpc

UNSEEDED = "import random; train(3, batch=lambda step: torch.rand(4) + random.Random().random())"


@pytest.fixture
def here(project, monkeypatch):
    """This process, in the project's folder and with its variables, but with no Python on PATH."""
    monkeypatch.chdir(project.folder)
    project.env["PYTEST_ADDOPTS"] = ""
    for name, value in (project.env | {"PATH": "/nowhere"}).items():
        monkeypatch.setenv(name, value)
    return project


def test_check_gives_a_typed_report_that_shows_saves_and_exports_itself(here, capsys):
    here.script(UNSEEDED)
    options = {"timeout": datetime.timedelta(hours=1), "env": {"A": 1.5}, "name": "<b>🙂"}
    report = twinrun.check(["python", Path("train.py")], **options)
    assert not report and report.verdict == "DIVERGED" and report.obstacle is None
    assert report.divergence.step == 1 and isinstance(report.cause, messages.Cause)
    assert (report.cause.line, report.cause.confirmed) == (here.line_of("Random()"), True)
    assert dataclasses.asdict(report)["runs"][0]["steps"] == 3
    assert repr(report) == here.run("show").stdout.rstrip() and "twin-1" in capsys.readouterr().err
    assert here.json("list")["jobs"][0]["spec"]["timeout"] == "3600s"

    os.chdir(here.base)
    report = pickle.loads(pickle.dumps(report))
    page = html.unescape(report._repr_html_())
    assert "<svg" in page and "&lt;b&gt;🙂" in page
    report.save("-report.md"), report.export("bag", logs=True)
    assert Path("-report.md").read_text().startswith("## DIVERGED")
    assert here.json("verify", here.base / "bag")["intact"]
    here.run("delete", 1)
    assert report._repr_html_() is None and "DIVERGED" in repr(report)


def test_the_other_audits_take_their_own_options(here):
    here.tiny_script("train(3, batch=lambda step: len(sys.argv))", "in/train.py")
    spread = twinrun.seeds("python train.py", folder="in", seeds=2, slots=2, variants={"b": ["x"]})
    assert spread and [variant.name for variant in spread.seeds.variants] == ["base", "b"]
    killed = twinrun.resume("python in/train.py", kill_after=2, progress=False)
    assert not killed and killed.restarts[0].kill_after == 2
    assert twinrun.diagnose("no-such-program").verdict == "INCONCLUSIVE"


def test_audits_and_checkpoints_work_in_the_scripts_python(project):
    shutil.copytree(ROOT / "examples/frameworks", project.folder, dirs_exist_ok=True)
    calls = """import twinrun, twinrun.testing
report = twinrun.resume("python train_plain.py --exact --workers=1", kill_after=14)
print(report.verdict, report.restarts[0].resumed_from, "&lt;svg" in report._repr_html_())"""
    command = [SCRIPTS_PYTHON, "-c", calls]
    printed = subprocess.check_output(command, cwd=project.folder, env=project.env, text=True)
    assert printed.split() == ["IDENTICAL", "12", "True"]


def test_a_mistake_in_the_call_is_an_error_that_names_it(here):
    for call, message in (
        (lambda: twinrun.check("ls", stpes=2), "Did you mean 'steps'"),
        (lambda: twinrun.check("ls", cwd="."), "Did you mean 'folder'"),
        (lambda: twinrun.check("ls | wc"), "needs a shell"),
        (lambda: twinrun.check("ls", folder="gone"), "is not a folder"),
        (lambda: twinrun.Client("http://a.invalid", token="t"), "in clear"),
        (lambda: twinrun.Client("me:hunter2@a.invalid", token="t"), "^'a.invalid' is no address"),
        (lambda: twinrun.Client("127.0.0.1:1"), "token="),
    ):
        with pytest.raises(twinrun.Error, match=message):
            call()


def test_a_baseline_that_could_not_be_saved_fails_although_the_runs_match(here):
    here.tiny_script(f"os.makedirs({str(here.folder / 'b.yaml')!r}, exist_ok=True); train(1)")
    with pytest.raises(twinrun.Error, match=r"b\.yaml"):
        twinrun.check("python train.py", save_baseline="b.yaml", allow_write=["."])
    assert here.json("show")["verdict"] == "IDENTICAL"


def test_python_is_the_one_that_calls_whatever_its_name(here, monkeypatch):
    here.tiny_script("train(1)")
    odd = here.write("bin/python3", f'#!/bin/sh\nexec "{sys.executable}" "$@"')
    odd.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(odd))
    assert twinrun.check("python train.py")


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_an_interrupt_cancels_the_job(here, send):
    here.tiny_script("wait_at('started')")
    # A shell starts what runs in its background, such as these tests, with SIGINT ignored.
    code = "import signal, twinrun; signal.signal(signal.SIGINT, signal.default_int_handler); "
    caller = here.start_other(
        sys.executable, "-c", code + "twinrun.check('python train.py')", process_group=0
    )
    here.reached("started")
    send(caller.pid, signal.SIGINT)
    assert caller.wait(PATIENCE) != 0
    assert here.json("list")["jobs"][0]["state"] == "STATE_CANCELLED"


def test_the_pytest_helper_fails_with_the_report(here):
    here.tiny_script("train(3, batch=lambda step: os.getpid())")
    here.tiny_script("train(2)", "good.py")
    here.write(
        "test_them.py",
        """
        from twinrun.testing import assert_reproducible
        def test_good(): assert_reproducible("python good.py")
        def test_bad(): assert_reproducible("python train.py", no_explain=True)
        def test_missing(): assert_reproducible("python gone.py")
        """,
    )
    shown = subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, text=True).stdout
    assert "2 failed, 1 passed" in shown and "what differs" in shown and "INCONCLUSIVE" in shown


def test_a_type_checker_knows_the_options_and_the_report(here):
    text = """
        import twinrun
        report = twinrun.check("ls", steps=2, level="light")
        step: int = report.divergence.step if report.divergence else 0
        twinrun.check("ls", steps="many")
        report.verdict == "SAME"
    """
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "-c"]
    shown = subprocess.run([*command, textwrap.dedent(text)], capture_output=True, text=True).stdout
    assert [line.split(":")[1] for line in shown.splitlines() if "error:" in line] == ["5", "6"]


def test_the_client_follows_a_job_through_its_servers_restart(here):
    here.tiny_script("print('hello'); train(2)")
    address = f"unix:{here.base}/twinrun.sock"
    server = here.serve(listen=address)
    with twinrun.Client(address, token=here.token("submitter")) as client:
        first, second = (client.submit("python train.py", name=name) for name in ("one", "two"))
        assert [job.id for job in client.jobs()] == [second.id, first.id]
        assert [job.spec.name for job in client.jobs(search="two")] == ["two"]
        client.cancel(second.id)
        assert client.wait(second.id).verdict == "INCONCLUSIVE" and client.workers() == []

        updates = client.watch(first.id)
        assert next(updates).state == "STATE_QUEUED"
        server.kill(), server.wait()
        here.serve(listen=address), here.start("worker")
        assert list(updates)[-1] == client.job(first.id)
        report = client.report(first.id)
        assert report and report.steps_compared == 2 and client.logs(first.id) == "hello\n"
        assert client.metadata[0][1][7:].encode() not in pickle.dumps(report)
        with pytest.raises(twinrun.Error, match="no job"):
            client.job(99)
        admin = admin_service_pb2_grpc.AdminServiceStub(client.channel)
        log = admin.ReadAuditLog(admin_service_pb2.ReadAuditLogRequest(), metadata=client.metadata)
        assert "cancel" in [entry.action for entry in log.entries]
