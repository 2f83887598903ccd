"""`twinrun serve` with `twinrun worker`s."""

import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from support.project import PATIENCE, ROOT, is_alive, wait_for

GRPCURL = Path(sys.base_prefix) / "bin/grpcurl"
# The first attempt waits half-way until the test lets it go on.
PAUSING = """
    assert "SECRET" not in dict(os.environ)
    train(8, each=lambda step: step == 4 and first_run() and wait_at("half-way"))
"""


def serve(project, *flags):
    """On a socket, which unlike a port is sure to be free for a restart."""
    return project.serve(*flags, listen=f"unix:{project.base}/twinrun.sock")


def start_paused_audit(project):
    project.tiny_script(PAUSING)
    project.env["SECRET"] = "in the client's and the worker's environment"
    worker = project.start("worker")
    audit = project.start("check", "--json", "--as-is", "--", "python", "train.py")
    return worker, audit, project.reached("half-way")


def attempts(project):
    return sorted(path.name for path in (project.home / "jobs/1").iterdir())


def test_a_run_goes_on_while_the_server_is_killed_and_restarted(project):
    server = serve(project)
    _, audit, pid = start_paused_audit(project)
    assert project.json("workers")["workers"][0]["busy"] == 1
    server.kill()
    server.wait()
    project.go_on()
    wait_for(lambda: not is_alive(pid))
    serve(project)
    assert project.report(audit, "IDENTICAL")["steps_compared"] == 8
    assert attempts(project) == ["twin-1.1", "twin-2.1"]


def test_a_run_whose_end_cannot_be_stored_at_first_is_not_run_again(project):
    serve(project, "--http", "127.0.0.1:0", "--lease", 86400)
    token = project.token("viewer")
    _, audit, pid = start_paused_audit(project)
    database = sqlite3.connect(project.home / "twinrun.db", isolation_level=None, timeout=PATIENCE)
    database.execute(
        "CREATE TRIGGER broken BEFORE UPDATE ON runs WHEN NEW.stack_id != '' "
        "BEGIN SELECT RAISE(ABORT, 'no'); END"
    )
    project.go_on()
    # By its fifth poll, a worker that had let go of the attempt would have been sent it again.
    project.hurry(lambda: project.calls(token, "Finish") > 0)
    polls = project.calls(token, "Poll")
    project.hurry(lambda: project.calls(token, "Poll") >= polls + 5)
    assert not is_alive(pid) and project.calls(token, "Finish") > 1
    database.execute("DROP TRIGGER broken")
    database.close()
    project.hurry(lambda: audit.poll() is not None)
    assert project.report(audit, "IDENTICAL")["steps_compared"] == 8
    assert len(project.traces()) == 1


def test_a_paused_server_takes_no_run_from_its_worker(project):
    server = serve(project)
    _, audit, _ = start_paused_audit(project)
    server.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, server.pid, os.WSTOPPED)
    project.skip(600)
    server.send_signal(signal.SIGCONT)
    project.go_on()
    project.report(audit, "IDENTICAL")
    assert attempts(project) == ["twin-1.1", "twin-2.1"]


def test_a_worker_that_cannot_write_takes_no_runs_until_it_can(project):
    serve(project, "--lease", 86400)
    worker = project.start("worker")
    wait_for(lambda: project.json("workers")["workers"])
    shutil.rmtree(project.home / "work")
    (project.home / "work").touch()
    project.tiny_script("train(2)")
    audit = project.start("check", "--json", "--as-is", "--", "python", "train.py")
    assert any("taking no runs" in line for line in worker.stderr)
    (project.home / "work").unlink()
    project.hurry(lambda: project.json("workers")["workers"])
    project.report(audit, "IDENTICAL")


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGINT])
def test_a_lost_workers_run_ends_with_it_and_starts_again_on_another(project, end):
    serve(project)
    worker, audit, pid = start_paused_audit(project)
    worker.send_signal(end)
    wait_for(lambda: not is_alive(pid))
    # Only a killed worker's run is left to its lease.
    (project.hurry if end == signal.SIGKILL else wait_for)(lambda: project.events("run_lost"))
    project.start("worker")
    assert project.report(audit, "IDENTICAL")["steps_compared"] == 8
    assert "twin-1.2" in attempts(project)


def test_sigterm_lets_a_worker_finish_its_run_and_take_no_other(project):
    serve(project)
    worker, audit, _ = start_paused_audit(project)
    worker.terminate()
    wait_for(lambda: project.json("workers")["workers"][0]["slots"] == 0)
    project.go_on()
    assert worker.wait(PATIENCE) == 0
    assert attempts(project) == ["twin-1.1"]
    project.start("worker")
    project.report(audit, "IDENTICAL")
    assert attempts(project) == ["twin-1.1", "twin-2.1"]


def test_a_backup_of_a_live_server_is_a_home_that_carries_on(project):
    project.tiny_script("train(3)")
    project.check("IDENTICAL")
    server = serve(project)
    worker, audit, _ = start_paused_audit(project)
    report = project.json("show", 1)
    copy = project.base / "backups/monday"
    assert "copied 2 jobs" in project.run("backup", copy).stderr
    assert "is there already" in project.run("backup", copy).stderr
    for process in (audit, worker, server):
        process.kill()
        process.wait()
    wait_for(lambda: not any((project.home / "work").iterdir()))
    shutil.rmtree(project.home)

    project.home, project.env["TWINRUN_HOME"] = copy, str(copy)
    serve(project)
    project.hurry(lambda: project.events("run_lost"))
    project.start("worker")
    assert project.json("show", 1) == report
    project.report(project.start("compare", "--json", 1, "1/twin-2"), "IDENTICAL")
    project.report(project.start("watch", "--json", 2), "IDENTICAL")
    assert project.run("log").returncode == 0


def test_random_kills_lose_no_job_and_change_no_verdict(project):
    choices, expected = random.Random(0), {}
    project.tiny_script("""
        noise = os.getpid() * (sys.argv[1] == "DIVERGED")
        train(2000, batch=lambda step: 0.1 + noise * (step == 2000) / 1e9)
    """)

    def news():
        return len(project.events())

    def is_idle():
        return len(project.events("job_ended")) >= len(expected) or not any(
            "end_time" not in job for job in project.json("list", "--limit", 1000)["jobs"]
        )

    # The clock races, so a worker that lives can lose its run too.
    flags = ("--attempts", 100)
    server, workers = serve(project, *flags), [project.start("worker") for _ in range(2)]
    kills = int(os.environ.get("KILLS", 10))
    for kill in range(kills + 100):
        # It goes on until a kill has hit a run.
        if kill >= kills and project.events("run_lost"):
            break
        if kill % 3 == 0 or is_idle():
            verdict = choices.choice(["IDENTICAL", "DIVERGED"])
            spec = {"command": f"python train.py {verdict}", "no_explain": True}
            project.write("job.json", json.dumps(spec))
            expected[int(project.run("submit", "--detach", "job.json").stdout)] = verdict
        # Each kill comes after a run has started or ended, or a few of those later.
        moment = news() + choices.randrange(3)
        project.hurry(lambda moment=moment: news() >= moment or is_idle())
        if choices.random() < 0.5:
            victim = workers.pop(choices.randrange(2))
            victim.kill()
            victim.wait()
            workers.append(project.start("worker"))
        else:
            server.kill()
            server.wait()
            server = serve(project, *flags)
    project.hurry(is_idle)
    for job, verdict in expected.items():
        project.report(project.start("watch", "--json", job), verdict)
    assert len(project.json("list", "--limit", 1000)["jobs"]) == len(expected)
    assert project.events("run_lost") and project.run("log").returncode == 0


def test_on_the_real_clock_twins_never_start_in_the_same_second(project):
    del project.env["TWINRUN_TEST_CLOCK"]
    project.tiny_script("train(1)")
    project.check("IDENTICAL")
    project.run("export", "-o", "bag")
    runs = json.loads((project.folder / "bag/data/job.json").read_text())["runs"]
    first, second = (datetime.fromisoformat(run["start_time"]) for run in runs)
    assert second - first >= timedelta(seconds=1.1)


def test_the_service_is_alone_in_its_home_and_on_its_port(project):
    server = project.serve()
    assert "another `twinrun serve`" in project.run("serve", "--listen", "127.0.0.1:0").stderr
    project.env["TWINRUN_HOME"] = str(project.base / "another home")
    assert "cannot listen" in project.run("serve", "--listen", project.env["TWINRUN_SERVER"]).stderr
    server.terminate()
    assert server.wait() == 0


def test_a_detached_job_waits_for_a_worker_and_can_be_cancelled(project):
    serve(project)
    project.write("audit.yaml", "command: 'true'")
    assert project.run("submit", "--detach", "audit.yaml").stdout == "1\n"
    assert project.json("list")["jobs"][0]["state"] == "STATE_QUEUED"
    for command in ("list", "show"):
        assert "job 1 waits: no worker is taking runs" in project.run(command).stderr
    assert "waiting: no worker is taking runs" in project.start("watch").stderr.readline()
    project.run("cancel", "1")
    assert project.json("watch", "1")["obstacle"]["kind"] == "KIND_CANCELLED"


def test_the_manuals_grpcurl_example_submits_a_job_that_reaches_a_verdict(project):
    project.serve()
    project.start("worker")
    manual = (ROOT / "docs/api.md").read_text()
    example = next(block for block in manual.split("```") if "SubmitJob" in block)
    example = example.removeprefix("shell")
    example = example.replace("127.0.0.1:7447", project.env["TWINRUN_SERVER"])
    variables = {"TWINRUN_TOKEN": project.token("submitter"), "PATH": f"{GRPCURL.parent}:/bin"}
    printed = subprocess.check_output(["bash", "-ec", example], env=variables, text=True)
    assert '"verdict": "IDENTICAL"' in printed


def test_a_stock_grpc_client_can_find_and_call_the_services(project):
    project.serve()
    header = "authorization: Bearer " + (project.home / "service/token").read_text().strip()

    def grpcurl(*arguments, data="{}"):
        command = [GRPCURL, "-plaintext", "-H", header, "-d", data, project.env["TWINRUN_SERVER"]]
        return subprocess.check_output([*command, *arguments], text=True)

    assert {"twinrun.v1.JobService", "twinrun.v1.WorkerService"} <= set(grpcurl("list").split())
    assert json.loads(grpcurl("grpc.health.v1.Health/Check")) == {"status": "SERVING"}
    for number in (1, 1, 2, 3):
        request = {"spec": {"command": ["true"]}, "request_id": str(number)}
        grpcurl("twinrun.v1.JobService/SubmitJob", data=json.dumps(request))
    page = json.loads(grpcurl("twinrun.v1.JobService/ListJobs", data='{"page_size": 2}'))
    rest = json.dumps({"page_token": page["next_page_token"]})
    jobs = page["jobs"] + json.loads(grpcurl("twinrun.v1.JobService/ListJobs", data=rest))["jobs"]
    assert [job["id"] for job in jobs] == ["3", "2", "1"]
