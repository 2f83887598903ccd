"""Runs that span two workers, each with a network of its own."""

import pytest

from support.nodes import AS_RANKS, DDP, Node, start_worker, two_nodes
from support.project import place, wait_for

TWO = ("--nodes", 2, *AS_RANKS)


@pytest.fixture
def workers(project):
    """Each node with its worker."""
    project.serve(listen=f"unix:{project.base}/twinrun.sock")
    project.script(DDP)
    return {node: start_worker(project, node) for node in two_nodes(project)}


def test_torchrun_is_checked_and_the_export_verifies(project, workers):
    launcher = ("python", "-m", "torch.distributed.run", "--nnodes={nodes}", "--node-rank={node}")
    launcher += ("--master-addr={leader}", "--master-port={port}")
    report = project.check("IDENTICAL", "--nodes", 2, command=(*launcher, "train.py"))
    assert report["steps_compared"] == 12
    assert (report["coverage"]["ranks"], report["coverage"]["nodes"]) == (2, 2)
    first, second = (run["fingerprint"] for run in report["runs"])
    hosts = [machine["host"] for machine in first["node_machines"]]
    assert sorted(hosts) == ["alpha", "beta"]
    assert hosts == [machine["host"] for machine in second["node_machines"]]
    assert first["settings"]["collectives.GLOO_SOCKET_IFNAME"] == "cable"
    assert "rank 1 ends" in project.run("logs", "--node", 1).stdout
    assert "has no log of a node 2" in project.run("logs", "--node", 2).stderr
    assert project.run("export", 1, "-o", "../evidence.zip").returncode == 0
    assert project.run("verify", "../evidence.zip").returncode == 0
    assert not list(project.home.glob("jobs/*/*/*shared"))


def test_a_fault_on_the_second_node_is_named_with_its_rank_node_and_line(project, workers):
    checking = project.start("check", "--json", "--as-is", *TWO, "python", "train.py", "fault")
    report = project.report(checking, "DIVERGED")
    host = report["runs"][1]["fingerprint"]["node_machines"][1]["host"]
    assert place(report) == (5, "INPUT", "args[0]")
    for found in report["divergence"], report["cause"]:
        assert (found["rank"], found["node"], found["host"], found["device"]) == (1, 1, host, "cpu")
    assert (report["cause"]["line"], report["cause"]["confirmed"]) == (
        project.line_of("urandom"),
        True,
    )
    assert f"rank 1, on node 1 ({host}), cpu" in project.run("show").stdout


def test_a_restart_finds_on_every_node_the_checkpoint_that_one_saved(project, workers):
    report = project.resume("IDENTICAL", "--as-is", "--kill-after", 6, *TWO)
    assert [restart["resumed_from"] for restart in report["restarts"]] == [4]
    assert not (project.folder / "last.pt").exists()


def test_a_record_on_workers_is_real_and_passes_its_recheck(project, workers):
    done = project.run("record", *TWO, "--", "python", "train.py")
    assert done.returncode == 0, done.stderr
    assert "rank 0 ends" in done.stdout and "rank 1 ends" in done.stdout
    assert (project.folder / "last.pt").exists()
    report = project.recheck("IDENTICAL")
    assert report["coverage"]["ranks"] == 2 and report["steps_compared"] > 0


def test_killing_a_node_retries_the_whole_run(project, workers):
    arguments = ("--json", "--as-is", "--no-explain", *TWO, "--allow-write", project.marks)
    checking = project.start("check", *arguments, "python", "train.py", "wait", project.marks)
    wait_for((project.marks / "half-way").exists)
    node, worker = list(workers.items())[1]
    worker.kill()
    project.hurry(lambda: project.events("run_lost"))
    wait_for(lambda: "needs 2 workers" in project.json("list")["jobs"][0]["wait_reason"])
    start_worker(project, node)
    report = project.report(checking, "IDENTICAL")
    assert report["steps_compared"] == 12 and report["coverage"]["ranks"] == 2
    assert (project.home / "jobs/1/twin-1.2").exists()


def test_a_crash_on_one_node_is_told_from_the_errors_that_follow_it(project, workers):
    project.script("""
        torch.distributed.init_process_group("gloo")
        rank = torch.distributed.get_rank()
        model = nn.parallel.DistributedDataParallel(nn.Linear(4, 1))
        train(5, model, each=lambda step: 1 / (step != 3 or rank == 0))
    """)
    summary = project.check("INCONCLUSIVE", *TWO)["obstacle"]["summary"]
    assert f"train.py:{project.line_of('1 / (')} on node 1" in summary
    assert "ZeroDivisionError" in summary


def test_a_node_reads_what_another_has_written_over_its_own_file(project, workers):
    project.script("""
        from pathlib import Path
        import torch.distributed as dist
        dist.init_process_group("gloo")
        os.makedirs(".cache", exist_ok=True)
        seed = Path(".cache/seed")
        seed.write_text("0")
        dist.barrier(), dist.barrier()
        if dist.get_rank() == 0:
            seed.write_text(str(time.time() % 1))
        dist.barrier()
        train(1, batch=lambda _: torch.full((2, 4), float(seed.read_text()) * dist.get_rank()))
        dist.barrier()
    """)
    assert project.check("DIVERGED", *TWO)["divergence"]["rank"] == 1


def test_the_files_of_every_node_count_each_by_itself(project, workers):
    project.tiny_script("""
        import json
        from tiny_trainer import announce
        train(1) if os.environ["NODE_RANK"] == "0" else announce()
        json.dump({"rate": 0.1}, open("settings.json", "w"))
    """)
    assert project.check("IDENTICAL", *TWO)["coverage"]["result_files"] == 2
    shell = '[ "$RANK" = 0 ] && exec python train.py; od -N8 /dev/urandom >data.bin'
    found = project.check("DIVERGED", *TWO, command=("sh", "-c", shell))["divergence"]
    assert found["file"] == "data.bin" and "node" not in found


def test_a_node_that_is_behind_or_fails_in_silence_is_not_passed_over(project, workers):
    project.tiny_script('train(9) if os.environ["NODE_RANK"] == "0" else signal.pause()')
    summary = project.check("INCONCLUSIVE", "--steps", 5, *TWO)["obstacle"]["summary"]
    assert "only 1 of the 2 nodes" in summary
    project.tiny_script('train(9), sys.exit(3 * int(os.environ["NODE_RANK"]))')
    assert "--node 1" in project.check("INCONCLUSIVE", *TWO)["obstacle"]["stderr_tail"]


def three_workers(project):
    project.serve("--http", "127.0.0.1:0", listen=f"unix:{project.base}/twinrun.sock")
    for name in "alpha", "beta", "gamma":
        start_worker(project, Node(project, name))
    wait_for(lambda: len(project.json("workers")["workers"]) == 3)


def test_a_machine_that_alone_gives_other_bits_is_marked_as_suspect(project):
    three_workers(project)
    project.tiny_script("""
        host, marks = os.uname().nodename, os.environ["MARKS"]
        if not os.listdir(marks):
            os.mkdir(f"{marks}/{host}")
        is_faulty = os.listdir(marks) == [host]
        train(6, batch=lambda step: 0.1 + (step == 4 and is_faulty) * 1e-9)
    """)
    report = project.explain("--as-is", "--allow-write", project.marks)
    (faulty,) = (path.name for path in project.marks.iterdir())
    assert [suspect["device"] for suspect in report["suspect_devices"]] == [faulty]
    assert f"suspect device {faulty}" in " ".join(project.run("show").stdout.split())
    token = project.token("viewer")
    assert f"SUSPECT {faulty}" in project.run("workers").stdout
    assert "Suspect devices" in project.fetch("/workers", token).text
    assert project.samples(token)["twinrun_suspect_devices"] == 1
    project.run("export", 1, "-o", "../evidence.zip")
    assert project.run("verify", "../evidence.zip").returncode == 0

    assert project.run("workers", "--clear", faulty).returncode == 0
    assert project.samples(token)["twinrun_suspect_devices"] == 0
    assert "is not marked" in project.run("workers", "--clear", faulty).stderr


def test_a_script_that_differs_everywhere_gets_no_machine_blamed(project):
    three_workers(project)
    project.tiny_script("train(6, batch=lambda step: 0.1 + os.urandom(1)[0] * time.time() % 1)")
    assert project.explain("--as-is", "--allow-write", project.marks)["suspect_devices"] == []
    assert "SUSPECT" not in project.run("workers").stdout
