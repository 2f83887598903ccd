"""Operator replay: blame, the reproducer, and torch.compile."""

import json
import os
import subprocess

import pytest

from support.project import SCRIPTS_PYTHON

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="a race takes two cores")

# The LSTM's workspace and dropout's mask start as leftover memory, and must not be blamed.
RACE = """
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Parameter(torch.randn(50, 32))
            self.lstm = nn.LSTM(4, 4)

        def forward(self, edges):
            extra = nn.functional.dropout(self.lstm(torch.ones(3, 2, 4))[0]).sum()
            rows = self.table[edges]
            return (rows * torch.linspace(0, 1, len(rows))[:, None]).sum(1) / 100 + extra

    torch.set_num_threads(2)
    edges = torch.randint(50, (100_000,))
    train(6, {model}, batch=lambda step: edges)
"""


def test_a_racing_backward_operator_is_blamed_at_its_forward_line(project):
    project.script(RACE.format(model="nn.Sequential(Net())"))
    report = project.explain("--as-is", "--runs", 5, "--save-reproducer")
    assert project.causes(report) == [("OPERATOR", "rows = self.table[edges]", True)]
    cause = report["cause"]
    assert (cause["op"], cause["module"]) == ("aten.index_put.default", "Sequential.0")
    assert (cause["backward_node"], cause["output_types"]) == (
        "IndexBackward0",
        ["float32[50, 32]"],
    )
    rerun = cause["rerun"]
    assert rerun["distinct_results"] > 1 and rerun["max_ulps"] > 0
    assert 0 < rerun["differing_elements"] <= rerun["elements"] == 1600

    reproducer = project.base / "reproducer.py"
    reproducer.write_text(project.run("show", "--reproducer").stdout)
    done = subprocess.run([SCRIPTS_PYTHON, reproducer], capture_output=True, text=True)
    assert done.returncode == 1 and "distinct results in 100 calls" in done.stdout


def test_blame_reaches_a_compiled_kernel_and_leaves_it_compiled(project):
    project.script(
        """
        from torch._dynamo.utils import counters
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.table = nn.Parameter(torch.randn(50, 32))

            def forward(self, edges, scale):
                rows = self.table[edges]
                return (rows * scale).sin().sum(1)

        torch.set_num_threads(2)
        net = Net()
        compiled = torch.compile(net, fullgraph=True)
        edges, scale = torch.randint(50, (100_000,)), torch.rand(100_000, 1)
        for step in range(4):
            loss = compiled(edges, scale).mean()
            print(loss.item().hex(), counters["stats"]["unique_graphs"])
            loss.backward()
            net.table.data -= net.table.grad
            net.table.grad = None
        """
    )
    report = project.explain("--as-is", "--runs", 5, *project.allow_compiling())
    line = "rows = self.table[edges]"
    assert project.causes(report) == [("COMPILED_REGION", line, True)], json.dumps(report["causes"])
    assert report["cause"]["op"].startswith("cpp_fused") and "index_put" in report["cause"]["op"]
    assert report["cause"]["also_at"] == [f"train.py:{project.line_of('rows * scale')}"]
    first_lines = {
        project.run("logs", "--run", run).stdout.splitlines()[0] for run in ("twin-1", "replay1a-1")
    }
    assert len(first_lines) == 1 and first_lines.pop().endswith(" 1")


def test_a_job_with_no_reproducer_says_how_to_get_one(project):
    project.tiny_script("train(1)")
    project.check("IDENTICAL")
    done = project.run("show", "--reproducer")
    assert done.returncode == 2 and "--save-reproducer" in done.stderr
