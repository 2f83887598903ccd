"""Failures that leave the command's exit code at 0, and trouble on the server that passes."""

import json

import pytest

from support.project import wait_for

FORKED = (
    "child = multiprocessing.get_context('fork').Process(target={}); child.start(); child.join()"
)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("train(9, each=lambda step: step == 5 and sys.exit('no shard'))", "exit code 1"),
        ("ThreadPoolExecutor().submit(train, 9, each=lambda step: 1 / (5 - step))", "ZeroDivision"),
        ("train(2); ThreadPoolExecutor().submit(lambda: {}['data'])", "KeyError"),
        ("train(2); " + FORKED.format("lambda: os.kill(os.getpid(), 9)"), "signal 9"),
        (
            "from torch.testing._internal.distributed.fake_pg import FakeStore; train(2);"
            "import torch.distributed as d; d.get_backend = lambda: 'gloo';"
            "d.init_process_group('fake', rank=0, world_size=2, store=FakeStore())",
            "only 1 of its 2 ranks",
        ),
    ],
    ids=[
        "in a pipeline",
        "in a pool",
        "in a pool, before a step",
        "a child killed",
        "a rank missing",
    ],
)
def test_a_failure_that_the_command_hides_is_inconclusive(project, code, words):
    project.script(f"import multiprocessing\nfrom concurrent.futures import *\n{code}")
    report = project.check("INCONCLUSIVE", command=("bash", "-c", "python train.py | cat"))
    assert words in report["obstacle"]["summary"]


def test_failures_that_the_script_expects_are_no_obstacle(project):
    project.script("""
        import subprocess
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor() as pool:
            assert pool.submit(lambda: 1 / 0).exception()
        subprocess.call("false", preexec_fn=os.setsid)
        if (child := os.fork()) == 0:
            signal.pause()
        os.kill(child, signal.SIGTERM), os.wait()
        train(2)
    """)
    project.check("IDENTICAL")


def test_a_trace_that_cannot_be_read_for_a_while_only_delays_the_verdict(project):
    project.tiny_script("first_run() or wait_at('second'); train(3)")
    project.serve(), project.start("worker")
    process = project.start("check", "--json", "--as-is", "--", "python", "train.py")
    project.reached("second")
    (trace,) = project.traces()
    trace.rename(aside := trace.with_suffix(".aside"))
    trace.symlink_to(trace.name)
    project.go_on()
    wait_for(lambda: "cannot be read now" in json.dumps(project.events()))
    aside.replace(trace)
    project.report(process, "IDENTICAL")
