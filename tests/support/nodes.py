"""Machines of their own on this one: each has its own network and its own name."""

import os
import subprocess
from pathlib import Path

import pytest

from support.project import program, wait_for

# With these, a script that joins a group needs no launcher, which would load torch once more.
AS_RANKS = ("--env", "RANK={node}", "--env", "WORLD_SIZE={nodes}")

# For `Project.script`. Rank 0 saves, and every rank loads. With "fault", rank 1 draws unseeded.
# With "wait FOLDER" it hangs the first time, and marks that there: no socket reaches a node.
DDP = """
    import torch.distributed as dist
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    rank, line = dist.get_rank(), nn.Linear(4, 1)
    done = 0
    if os.path.exists("last.pt"):
        done, weights = torch.load("last.pt")
        line.load_state_dict(weights)
    model = nn.parallel.DistributedDataParallel(line)
    for step in range(done + 1, 13):
        batch = torch.full((2, 4), 0.1 * step + rank)
        if "fault" in sys.argv and rank == 1 and step >= 5:
            batch += int.from_bytes(os.urandom(2), "little") / 1e5
        if "wait" in sys.argv and rank == 1 and step == 6 and not os.listdir(sys.argv[2]):
            os.mkdir(sys.argv[2] + "/half-way")
            signal.pause()
        train(1, model, batch=lambda _: batch)
        if step % 4 == 0:
            with torch.no_grad():
                line(batch)
            if rank == 0:
                torch.save((step, line.state_dict()), "last.pt")
            dist.barrier()
            assert torch.load("last.pt")[0] == step
            dist.barrier()
    print("rank", rank, "ends with", line.bias.item().hex())
"""


class Node:
    def __init__(self, project, name):
        if os.geteuid() != 0:
            pytest.skip("networks of their own need root")
        self.name, self.address = name, "127.0.0.1"
        self._pid = project.start_other("unshare", "--net", "--uts", "sleep", "infinity").pid
        wait_for(lambda: Path(f"/proc/{self._pid}/comm").read_text() == "sleep\n")
        # The words that run a command there.
        self.launcher = ("nsenter", f"--target={self._pid}", "--net", "--uts")
        subprocess.run([*self.launcher, "hostname", name], check=True)
        self.ip("link set lo up")

    def ip(self, *commands):
        batch = "\n".join(commands)
        words = [*self.launcher, program("ip"), "-batch", "-"]
        return subprocess.check_output(words, input=batch, text=True)

    def connect(self, other):
        self.address, other.address = "10.0.0.1", "10.0.0.2"
        self.ip(f"link add name cable type veth peer name cable netns {other._pid}")
        for node in self, other:
            node.ip(f"address add {node.address}/24 dev cable", "link set cable up")
        wait_for(lambda: all("state UP" in node.ip("link show cable") for node in (self, other)))


def two_nodes(project):
    nodes = Node(project, "alpha"), Node(project, "beta")
    nodes[0].connect(nodes[1])
    return nodes


def start_worker(project, node):
    """It has a home of its own, and is ready when this returns."""
    before = project.launcher, project.env
    project.launcher = node.launcher
    project.env = project.env | {"TWINRUN_HOME": str(project.base / node.name)}
    project.env["TWINRUN_TOKEN"] = (project.home / "service/token").read_text().strip()
    worker = project.start("worker")
    project.launcher, project.env = before
    assert "is ready" in (line := worker.stderr.readline()), line
    return worker
