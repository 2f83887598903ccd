"""`twinrun serve --slurm` on a real Slurm of one node."""

import json
import os
import re
import socket
import subprocess

import pytest

from support.project import ROOT, free_port, program, wait_for

CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.sock
SlurmUser=root
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
GresTypes=gpu
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=40000 Gres=gpu:2
PartitionName=gpu Nodes=node Default=YES PriorityTier=1
PartitionName=urgent Nodes=node PriorityTier=2
"""


@pytest.fixture
def slurm(project):
    """Runs one of Slurm's commands."""
    daemons = [program(name) for name in ("munged", "slurmctld", "slurmd")]
    if os.geteuid() != 0:
        pytest.skip("Slurm's daemons need root")
    folder = project.base / "slurm"
    folder.mkdir()
    host, ports = socket.gethostname().partition(".")[0], [free_port(), free_port()]
    (folder / "slurm.conf").write_text(CONFIG.format(host=host, ports=ports, folder=folder))
    (folder / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
    (folder / "key").write_bytes(os.urandom(64))
    project.env |= {"SLURM_CONF": str(folder / "slurm.conf"), "TMPDIR": str(project.base)}
    files = [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed")]
    project.start_other(daemons[0], "-F", "--force", f"--socket={folder}/munge.sock", *files)
    wait_for((folder / "munge.sock").exists)
    project.start_other(daemons[1], "-D")
    project.start_other(daemons[2], "-D", "-N", "node")

    def run(*words):
        done = subprocess.run(words, env=project.env, cwd=folder, capture_output=True, text=True)
        return done.stdout.strip()

    wait_for(lambda: run("sinfo", "--noheader", "--format=%T") == "idle")
    yield run
    run("scancel", "--me")
    wait_for(lambda: not run("squeue", "--noheader"))


def flags(project, before_worker=""):
    """For a server with the script that twinrun ships, and with leases that outlast the test."""
    text = (ROOT / "deploy/slurm/worker.sbatch").read_text()
    script = project.write("../worker.sbatch", text.replace("\nexec ", f"\n{before_worker}\nexec "))
    return "--slurm", script, "--lease", 86400


def hurry(project, condition):
    """Slurm keeps to the real clock, and twinrun gives its workers only a minute to leave."""
    return wait_for(lambda: condition() or project.skip(0.1))


def verdict(project, expected):
    watching = project.start("watch", "--json")
    hurry(project, lambda: project.json("list")["jobs"][0].get("end_time"))
    return project.report(watching, expected)


def submit(project, **spec):
    project.write("job.json", json.dumps(spec | {"as_is": True}))
    return project.run("submit", "--detach", "job.json").stdout.strip()


def reason(project):
    return project.json("list")["jobs"][0]["wait_reason"]


def test_a_preempted_run_starts_again_even_if_its_script_exits_as_if_done(project, slurm):
    project.serve(*flags(project))
    project.tiny_script("""
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        assert "TWINRUN_TOKEN" not in os.environ
        train(8, each=lambda step: step == 4 and first_run() and wait_at("half-way"))
    """)
    submit(project, command="python train.py")
    hurry(project, (project.marks / "half-way").exists)
    slurm("sbatch", "--wait", "--partition=urgent", "--exclusive", "--wrap=true")
    wait_for(lambda: project.events("run_lost"))
    assert verdict(project, "IDENTICAL")["steps_compared"] == 8
    wait_for(lambda: not slurm("squeue", "--noheader"))
    states = slurm("squeue", "--noheader", "--states=all", "--partition=gpu", "--sort=i", "-o%T")
    assert states.split() == ["PREEMPTED", "COMPLETED", "COMPLETED"]
    assert (project.home / "jobs/1/twin-1.2").exists()


def test_a_pending_worker_has_the_jobs_needs_outlives_a_restart_and_is_cancelled(project, slurm):
    slurm("scontrol", "update", "PartitionName=gpu", "State=DOWN")
    address = f"unix:{project.base}/twinrun.sock"
    server = project.serve(*flags(project), listen=address)
    submit(project, command="ls", gpus=2, timeout="1h")
    hurry(project, lambda: "is pending (PartitionDown)" in reason(project))
    server.kill()
    server.wait()
    project.serve(*flags(project), listen=address)
    hurry(project, lambda: "is pending" in reason(project))
    assert slurm("squeue", "--noheader", "--format=%P %b %l") == "gpu gres:gpu:2 1:15:00"
    project.run("cancel", 1)
    hurry(project, lambda: slurm("squeue", "--noheader", "--states=all", "-o%T") == "CANCELLED")

    submit(project, command="ls", gpus=3)
    hurry(project, lambda: "sbatch failed" in reason(project))
    project.env["TWINRUN_HOME"] = str(project.base / "another home")
    wrong = project.write("wrong", "#!/bin/sh\n#SBATCH --partition=none\n")
    done = project.run("serve", "--listen", "127.0.0.1:0", "--slurm", wrong)
    assert done.returncode == 2 and "nvalid partition" in done.stderr


def test_a_job_that_slurm_refuses_holds_no_other_back(project, slurm):
    project.serve(*flags(project), "--slurm-limit", 1)
    submit(project, command="ls", gpus=3)
    project.tiny_script("train(1)")
    submit(project, command="python train.py")
    verdict(project, "IDENTICAL")


def test_after_a_worker_lands_on_an_unlike_machine_the_next_asks_for_the_first_node(project, slurm):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("a second core makes the other kind of machine")
    second_is_unlike = f"""
        mkdir {project.marks}/1 || ! mkdir {project.marks}/2 ||
          taskset -pc {min(os.sched_getaffinity(0))} $$"""
    project.serve(*flags(project, second_is_unlike))
    project.tiny_script("train(1)")
    submit(project, command="python train.py")
    verdict(project, "IDENTICAL")
    asked = re.findall(r"ReqNodeList=(\S+)", slurm("scontrol", "show", "jobs"))
    assert asked == ["(null)", "(null)", "node"]
    log = project.events("slurm_failed")[0]["error"].partition("See ")[2]
    with open(log) as output:
        assert "has no run for this machine" in output.read()
