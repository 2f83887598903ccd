"""With no server, all of a run's nodes are on this machine. So are these kinds of parallelism."""

import pytest

from support.nodes import AS_RANKS, DDP, Node
from support.project import ROOT

TWO = ("--nodes", 2, *AS_RANKS)
JOIN = """
    import tempfile, torch.distributed as dist
    torch.set_num_threads(1)
    # They meet in a file, since torch's own store would listen on every interface.
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    # As under Lightning or mp.spawn, no variable tells the rank.
    rank = 1 - int(os.environ["NODE_RANK"])
    store = f"file://{tempfile.gettempdir()}/store-{os.environ['MASTER_PORT']}"
    dist.init_process_group("gloo", store, rank=rank, world_size=2)

    def noise(step):
        is_due = "fault" in sys.argv and rank == 1 and step == 3
        return int.from_bytes(os.urandom(2), "little") / 1e5 if is_due else 0.0
"""
IN_ANY_ORDER = """
def in_any_order(real, *arguments):
    tensors, work = real(*arguments)
    work.wait()
    return [_nudged(tensors[0], _chance())], work

_replace(torch.ops.c10d.allreduce_.default, in_any_order)
"""
LAYERS = "nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 4))"
SHARDED = {
    "FSDP": f"""
    from torch.distributed.fsdp import fully_shard
    model = fully_shard({LAYERS})
    train(4, model, batch=lambda step: torch.full((2, 4), rank + step + noise(step)))
    """,
    "tensor parallel": f"""
    from torch.distributed.tensor import parallel
    mesh = dist.init_device_mesh("cpu", (2,))
    styles = {{"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}}
    model = parallel.parallelize_module({LAYERS}, mesh, styles)
    train(4, model, batch=lambda step: torch.full((2, 4), step + noise(step)))
    """,
    "pipeline": """
    from torch.distributed import pipelining
    layer = [nn.Linear(4, 8), nn.Sequential(nn.Tanh(), nn.Linear(8, 2))][rank]
    stage = pipelining.PipelineStage(layer, rank, 2, torch.device("cpu"))
    schedule = pipelining.ScheduleGPipe(stage, 2, nn.functional.mse_loss)
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
    for step in range(1, 5):
        optimizer.zero_grad()
        if rank == 0:
            schedule.step(torch.full((4, 4), float(step)))
        else:
            schedule.step(target=torch.full((4, 2), noise(step)))
        optimizer.step()
    """,
}


def explain(project, *arguments):
    command = ("python", "train.py", *arguments)
    checking = project.start("check", "--json", "--as-is", "--nodes", 2, *command)
    return project.report(checking, "DIVERGED")


def test_each_node_gets_its_own_placeholders_and_variables(project):
    project.tiny_script("""
        os.write(1, f"{sys.argv[1:]} {os.environ['PLACE']} {os.environ['NODE_RANK']}\\n".encode())
        assert sys.argv[2] == "{0}:{1}".format(os.environ["MASTER_ADDR"], os.environ["MASTER_PORT"])
        if os.environ["NODE_RANK"] == "0":
            train(2)
    """)
    command = ("python", "train.py", "{node}/{nodes}", "{leader}:{port}", "{other}")
    project.check("IDENTICAL", "--nodes", 3, "--env", "PLACE=n{node}", command=command)
    for node, line in enumerate(sorted(project.run("logs").stdout.splitlines())):
        assert line.startswith(f"['{node}/3', '127.0.0.1:") and line.endswith(
            f"r}}'] n{node} {node}"
        )
    assert node == 2


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--nodes", 1025, "python"), "from 1 to 1024"),
        (("--nodes", 2, "srun", "python"), "Drop nodes, or srun"),
        (("--nodes", 2, "--gpus", 1, "python"), "needs 2 GPUs"),
    ],
)
def test_a_bad_number_of_nodes_is_refused(project, flags, words):
    done = project.run("check", *flags)
    assert done.returncode == 2 and words in done.stderr


def test_a_baseline_holds_the_number_of_nodes(project):
    project.tiny_script("""
        if os.environ["NODE_RANK"] == "1":
            train(2, batch=lambda step: float(os.environ.get("BATCH", 0.1)))
    """)
    project.check("IDENTICAL", "--nodes", 2, "--save-baseline", "good.yaml")
    project.check("IDENTICAL", "--baseline", "good.yaml")
    report = project.check("DIVERGED", "--baseline", "good.yaml", "--env", "BATCH=0.2")
    assert "--nodes 2 " in report["next_step"]
    done = project.run("check", "--nodes", 3, "--baseline", "good.yaml", "--", "python", "train.py")
    assert done.returncode == 2 and "with another --nodes" in done.stderr


@pytest.mark.parametrize("kind", SHARDED)
def test_ranks_that_hold_different_weights_are_compared_each_with_itself(project, kind):
    project.script(JOIN + SHARDED[kind])
    report = explain(project, "fault")
    assert report["divergence"]["step"] == 3 and report["divergence"]["rank"] == 1
    cause = report["cause"]
    assert (cause["line"], cause["rank"], cause["node"]) == (project.line_of("urandom"), 1, 0)
    assert cause["confirmed"] and not [text for text in report["warnings"] if "rank" in text]


def test_a_collective_that_is_not_waited_for_is_blamed(project):
    project.script(f"""{JOIN}
    sys.path.append({str(ROOT / "tests/system/nodes")!r})
    import ranks_luck as luck
    def batch(step):
        total = torch.ones(2, 4)
        luck.before_joining(rank)
        work = dist.all_reduce(total, async_op=True)
        luck.before_reading(work)
        seen = total.clone()
        luck.after_reading(rank)
        work.wait()
        return seen
    train(1, batch=batch)
    """)
    cause = explain(project)["cause"]
    assert (cause["kind"], cause["confirmed"]) == ("KIND_UNAWAITED_COLLECTIVE", True)
    assert cause["line"] == project.line_of("all_reduce")


def test_a_collective_that_differs_by_itself_is_named(project):
    # As an installed library, so that none of its lines is traced or blamed.
    library = (ROOT / "client/selftest/jobs/stand_ins.py").read_text() + IN_ANY_ORDER
    project.env["PYTHONPATH"] = str(project.write("../site-packages/nccl.py", library).parent)
    project.script(f"""{JOIN}
    import nccl
    def batch(step):
        total = torch.ones(20, 4)
        dist.all_reduce(total)
        return total
    train(1, batch=batch)
    """)
    report = explain(project)
    cause = report["cause"]
    assert (cause["kind"], cause["op"]) == ("KIND_COLLECTIVE", "c10d.allreduce_.default")
    assert cause["line"] == project.line_of("dist.all_reduce")
    assert "gloo" in report["runs"][0]["fingerprint"]["settings"]["collectives.backend"]


def test_a_record_of_nodes_is_rechecked(project):
    project.script(DDP)
    project.launcher = Node(project, "localhost").launcher
    assert project.run("record", *TWO, "python", "train.py").returncode == 0
    assert project.recheck("IDENTICAL")["coverage"]["nodes"] == 2
