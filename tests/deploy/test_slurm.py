"""`twinrun serve --slurm`, and audits of `srun`, on a real Slurm of one node or two."""

import json
import os
import re
import socket
import subprocess

import pytest

from support.nodes import AS_RANKS, DDP, two_nodes
from support.project import ROOT, free_port, is_alive, program, wait_for

CONFIG = """
ClusterName=test
SlurmctldHost={host}({address})
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.sock
SlurmUser=root
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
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
{nodes}
PartitionName=gpu Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
"""
NODE = "NodeName={} NodeHostname={} NodeAddr={} CPUs=8 RealMemory=40000 Gres=gpu:l4:2"


def running_slurm(project, nodes):
    """Yields what runs one of Slurm's commands. With no nodes, its one node is this machine."""
    daemons = [program(name) for name in ("munged", "slurmctld", "slurmd")]
    if os.geteuid() != 0:
        pytest.skip("Slurm's daemons need root")
    folder = project.base / "slurm"
    folder.mkdir()
    here = ("node", socket.gethostname().partition(".")[0], "127.0.0.1")
    places = {(node.name, node.name, node.address): node.launcher for node in nodes} or {here: ()}
    (_, host, address), project.launcher = next(iter(places.items()))
    lines, ports = "\n".join(NODE.format(*place) for place in places), [free_port(), free_port()]
    config = CONFIG.format(host=host, address=address, nodes=lines, ports=ports, folder=folder)
    # A node's own network has nobody else in it, and its name has no address.
    (folder / "slurm.conf").write_text(re.sub("Communication.*", "", config) if nodes else config)
    (folder / "gres.conf").write_text(
        "Name=gpu Type=l4 File=/dev/null\nName=gpu Type=l4 File=/dev/zero\n"
    )
    (folder / "key").write_bytes(os.urandom(64))
    project.env |= {"SLURM_CONF": str(folder / "slurm.conf"), "TMPDIR": str(project.base)}
    files = [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed")]
    project.start_other(daemons[0], "-F", "--force", f"--socket={folder}/munge.sock", *files)
    wait_for((folder / "munge.sock").exists)
    project.start_other(*project.launcher, daemons[1], "-D")
    for (name, _, _), launcher in places.items():
        project.start_other(*launcher, daemons[2], "-D", "-N", name)
    first = project.launcher

    def run(*words):
        command = [*first, *map(str, words)]
        done = subprocess.run(command, env=project.env, cwd=folder, capture_output=True, text=True)
        return done.stdout.strip()

    wait_for(lambda: run("sinfo", "--noheader", "--format=%T") == "idle")
    yield run
    run("scancel", "--me")
    wait_for(lambda: not run("squeue", "--noheader"))


@pytest.fixture
def slurm(project):
    yield from running_slurm(project, ())


@pytest.fixture
def two_node_slurm(project):
    project.script(DDP)
    yield from running_slurm(project, two_nodes(project))


def flags(project, before_worker=""):
    """For a server with the script that twinrun ships, and with leases that outlast the test."""
    text = (ROOT / "deploy/slurm/worker.sbatch").read_text()
    text = text.replace("--gres=gpu:1", "--gres=gpu:l4:1")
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
    assert slurm("squeue", "--noheader", "--format=%P %b %l") == "gpu gres:gpu:l4:2 1:15:00"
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


def serve_two_nodes(project):
    project.serve(*flags(project), listen=f"unix:{project.base}/twinrun.sock")
    return "--nodes", 2, *AS_RANKS


def finished(project, process):
    hurry(project, lambda: process.poll() is not None)
    return process


def test_a_run_is_one_allocation_and_starts_again_whole_if_a_node_is_killed(
    project, two_node_slurm
):
    two = (*serve_two_nodes(project), "--allow-write", project.marks)
    script = ("python", "train.py", "wait", project.marks)
    checking = project.start("check", "--json", "--as-is", "--no-explain", *two, *script)
    hurry(project, (project.marks / "half-way").exists)
    assert two_node_slurm("squeue", "--noheader", "-o%D %N") == "2 alpha,beta"
    two_node_slurm("scontrol", "update", "NodeName=beta", "State=DOWN", "Reason=killed")
    hurry(project, lambda: project.events("run_lost"))
    two_node_slurm("scontrol", "update", "NodeName=beta", "State=RESUME")
    report = project.report(finished(project, checking), "IDENTICAL")
    assert (report["steps_compared"], report["coverage"]["nodes"]) == (12, 2)


@pytest.mark.extended
def test_the_other_audits_pass_on_allocations_of_two_nodes(project, two_node_slurm):
    two, script = serve_two_nodes(project), ("python", "train.py")

    def audit(verdict, *arguments):
        process = project.start(arguments[0], "--json", *arguments[1:])
        return project.report(finished(project, process), verdict)

    audit("IDENTICAL", "resume", "--as-is", "--kill-after", 6, *two, *script)
    cause = audit("DIVERGED", "check", "--as-is", *two, *script, "fault")["cause"]
    assert (cause["rank"], cause["node"], cause["line"]) == (1, 1, project.line_of("urandom"))
    assert finished(project, project.start("record", *two, *script)).returncode == 0
    audit("IDENTICAL", "recheck")


@pytest.fixture
def srun(project, two_node_slurm):
    """Puts twinrun inside an allocation of both nodes, and returns a command for it."""
    project.launcher = (*project.launcher, "salloc", "--quiet", "--nodes=2")
    project.env |= {"MASTER_ADDR": "10.0.0.1", "MASTER_PORT": "29500", "WORLD_SIZE": "2"}
    project.env["GLOO_SOCKET_IFNAME"] = "cable"
    task = f'echo $$ >>{project.marks}/tasks; RANK=$SLURM_PROCID exec python train.py "$@"'
    yield "--allow-write", project.marks, "srun", "sh", "-c", task, "sh"
    tasks = (project.marks / "tasks").read_text().split()
    assert tasks and not list(filter(is_alive, tasks))


def test_srun_reaches_the_ranks_of_every_node_and_leaves_no_task(project, srun):
    checking = project.start("check", "--json", "--as-is", "--steps", 6, *srun, "fault")
    report = project.report(checking, "DIVERGED")
    cause = report["cause"]
    assert (cause["rank"], cause["node"], cause["host"]) == (1, 1, "beta")
    assert (cause["line"], cause["confirmed"]) == (project.line_of("urandom"), True)
    assert not (project.folder / "last.pt").exists()


@pytest.mark.extended
def test_srun_is_resumed(project, srun):
    resuming = project.start("resume", "--json", "--as-is", "--kill-after", 6, *srun)
    assert project.report(resuming, "IDENTICAL")["restarts"][0]["resumed_from"] == 4


def test_srun_is_recorded_and_rechecked(project, srun):
    done = project.run("record", *srun[2:])
    assert done.returncode == 0 and (project.folder / "last.pt").exists(), done.stderr
    assert project.recheck("IDENTICAL", *srun[:2])["coverage"]["nodes"] == 2
