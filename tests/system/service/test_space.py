"""Deleting jobs, retention, the service's limits, and a disk that fills."""

import json
import os
import random
import shlex
from pathlib import Path

import pytest

from support.project import TWINRUN, program, wait_for
from support.systems import small_disk


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def jobs(project):
    return [job["id"] for job in project.json("list")["jobs"]]


def deeds(project, *actions):
    entries = project.json("log")["entries"]
    return [f"{e['action']} {e['subject']}" for e in entries if e["action"] in actions]


def test_gc_frees_what_only_old_jobs_held_and_leaves_an_open_job_whole(project):
    contents = random.Random(0)
    project.write("job.yaml", "command: cat shared own")
    project.write("shared", "in both ")
    (project.folder / "large").write_bytes(contents.randbytes(8 << 20))
    project.write("own", "jobs, first")
    project.run("submit", "job.yaml")
    (project.folder / "large").unlink()
    project.write("own", "jobs, second")
    project.serve()
    project.run("submit", "--detach", "job.yaml")
    before = size(project.home)

    assert project.json("gc")["jobs"] == project.json("gc", "--keep", "1d")["jobs"] == 0
    for unclear in ("30", "30\r", "30.", "30M", "30 m"):
        assert "give a unit, as in 30d" in project.run("gc", "--keep", unclear).stderr
    planned = project.json("gc", "--keep", 0, "--dry-run")
    assert jobs(project) == ["2", "1"] and planned["jobs"] == 1 and planned["freed_bytes"] > 8 << 20
    assert project.json("gc", "--keep", 0) == planned
    assert jobs(project) == ["2"] and size(project.home) < before - (8 << 20)
    assert not list((project.home / "jobs").iterdir())
    assert deeds(project, "delete", "gc") == ["gc home", "gc home", "delete job 1", "gc home"]
    # As a deletion leaves it if it is killed half-way.
    (project.home / "jobs/1/twin-1.1").mkdir(parents=True)
    assert project.run("gc").returncode == 0 and not list((project.home / "jobs").iterdir())
    project.start("worker")
    project.run("watch", 2)
    assert project.run("logs", 2).stdout == "in both jobs, second"


def test_only_a_job_that_has_ended_is_deleted_and_its_id_is_never_used_again(project):
    project.serve()
    project.write("job.yaml", "command: ls")
    project.run("submit", "--detach", "job.yaml")
    assert "twinrun cancel 1" in project.run("delete", 1).stderr
    project.start("worker")
    project.run("watch", 1)
    assert project.run("delete", 1).returncode == 0 and not (project.home / "jobs/1").exists()
    assert "no job 1" in project.run("delete", 1).stderr
    assert project.run("submit", "--detach", "job.yaml").stdout == "2\n"
    assert deeds(project, "delete") == ["delete job 1"] and project.run("log").returncode == 0


def test_a_service_applies_its_own_retention(project):
    project.run("check", "--", "ls")
    project.serve("--keep", "0")
    wait_for(lambda: deeds(project, "delete", "gc") == ["delete job 1", "gc home"])


def test_a_full_queue_refuses_only_its_own_submitter_until_a_job_ends(project):
    project.serve("--queue-limit", 1)
    project.write("job.yaml", "command: ls")
    submit = ("submit", "--detach", "job.yaml")
    assert project.run(*submit).returncode == 0
    refused = project.run(*submit)
    assert refused.returncode == 2 and "owner has 1 open job" in refused.stderr
    other = project.write("../token", project.token("submitter"))
    assert project.run(*submit, "--token-file", other).returncode == 0
    project.run("cancel", 1)
    project.run("watch", 1)
    assert project.run(*submit).returncode == 0


def test_a_trace_over_the_limit_ends_its_run_with_the_way_out(project):
    project.serve("--trace-limit", "20KiB")
    project.start("worker")
    project.tiny_script("train(10**9)")
    obstacle = project.check("INCONCLUSIVE")["obstacle"]
    assert obstacle["kind"] == "KIND_OVER_LIMIT" and "20 KiB" in obstacle["summary"]
    assert not (project.home / "jobs/1/twin-1.2").exists()


@pytest.mark.parametrize("left", [32 << 20, 0])
def test_a_full_disk_holds_a_job_up_and_changes_no_verdict(project, left):
    disk, private, mount = small_disk(project, 100)
    serve = shlex.join(["env", f"TWINRUN_HOME={disk}", str(TWINRUN), "serve"])
    server = project.start_other(*private, f"{mount}; exec {serve} --listen 127.0.0.1:0")
    seen = Path(f"/proc/{server.pid}/root{disk}")
    wait_for((seen / "service/address").exists)
    project.env["TWINRUN_SERVER"] = (seen / "service/address").read_text().strip()
    project.env["TWINRUN_TOKEN"] = (seen / "service/token").read_text().strip()
    project.start("worker")
    project.home = seen
    project.tiny_script("train(300, each=lambda n: n == 4 and first_run() and wait_at('half-way'))")
    project.write(
        "job.json", json.dumps({"command": "python train.py", "as_is": True, "to_end": True})
    )
    project.run("submit", "--detach", "job.json")
    project.reached("half-way")

    with (seen / "filler").open("wb", buffering=0) as filler:
        filler.write(bytes(100 << 20))
        filler.truncate(filler.tell() - left)
    project.go_on()
    assert project.fetch("/readyz").status == 503 and project.fetch("/healthz").status == 200
    assert "disk is full" in project.json("list")["jobs"][0]["wait_reason"]
    refused = project.run("submit", "--detach", "job.json")
    assert refused.returncode == 2 and "disk is full" in refused.stderr
    token = project.env["TWINRUN_TOKEN"]
    turned_away = 'twinrun_rpcs_total{code="RESOURCE_EXHAUSTED",method="Append"}'
    wait_for(lambda: turned_away in project.fetch("/metrics", token).text)

    (seen / "filler").unlink()
    project.skip(2)
    assert project.report(project.start("watch", "--json"), "IDENTICAL")["steps_compared"] == 300
    assert sorted(path.name for path in (seen / "jobs/1").iterdir()) == ["twin-1.1", "twin-2.1"]


def test_large_files_beside_a_mount_are_not_copied_until_the_disk_is_full(project):
    disk, private, mount = small_disk(project, 20)
    for name in "abc":
        (project.base / name).write_bytes(bytes(10 << 20))
    project.launcher = (*private, f'{mount}; exec "$@"', "sh")
    project.env["TWINRUN_HOME"] = str(disk)
    project.tiny_script("""
        assert [len(open(f"../{name}").read()) for name in "abc"] == [10 << 20] * 3
        open("result", "w").write("0" * (4 << 20))
        train(2)
    """)
    project.check("IDENTICAL")


def test_what_the_user_keeps_in_the_home_is_never_deleted(project):
    project.tiny_script("train(2)")
    project.check("IDENTICAL")
    names = ["exports/mine.zip", "exports/bag-mine/report", "jobs/48213/run.1/x", "jobs/1/notes"]
    for name in names:
        (project.home / name).parent.mkdir(parents=True, exist_ok=True)
        (project.home / name).write_text("mine")
    for path in (project.home / "exports").iterdir():
        os.utime(path, (0, 0))
    for words in ("export", 1), ("delete", 1), ("gc",):
        assert project.run(*words).returncode == 0
    assert [name for name in names if not (project.home / name).exists()] == []
    assert os.listdir(project.home / "jobs/1") == ["notes"]


def test_a_command_on_another_node_leaves_a_running_job_alone_until_it_is_given_up(project):
    project.tiny_script("wait_at('running'), train(2)")
    owner = project.start("check", "--", "python", "train.py")
    project.reached("running")
    # The other node has another name and boot, and does not see the owner's lock.
    (lock,) = (project.home / "owners").iterdir()
    (project.base / "other").write_text("other")
    project.launcher = (program("bwrap"), "--dev-bind", "/", "/", "--unshare-user", "--unshare-uts")
    project.launcher += ("--hostname", "other-node", "--ro-bind", project.base / "other")
    project.launcher += ("/proc/sys/kernel/random/boot_id",)
    lock.unlink()
    lock.touch()
    assert project.json("list")["jobs"][0]["state"] == "STATE_RUNNING"
    owner.kill()
    project.skip(8 * 24 * 3600)
    assert project.json("list")["jobs"][0]["state"] == "STATE_INTERRUPTED"
