"""Training in threads and child processes, and loaders with workers."""

import os

import pytest

from support.project import place

POOLS = """
    import multiprocessing, random
    from concurrent.futures import ThreadPoolExecutor
    torch.set_num_threads(1)
    if __name__ == "__main__" and sys.argv[2] == "odd" and first_run():
        os.environ["ODD"] = "1"
    odd = "ODD" in os.environ

    def fit(k):
        own = torch.Generator().manual_seed(k)
        model = nn.Linear(4, 1)
        for weight in model.parameters():
            weight.data.normal_(generator=own)
        optimizer = torch.optim.Adam(model.parameters())
        for step in range(1, 6):
            x = torch.randn(2, 4, generator=own) + (odd and (k, step) == (3, 4))
            optimizer.zero_grad(); model(x).sum().backward(); optimizer.step()

    import torch._dynamo
    if __name__ == "__main__":
        with (ThreadPoolExecutor if sys.argv[1] == "threads" else multiprocessing.Pool)(2) as pool:
            list(pool.map(fit, random.SystemRandom().sample(range(5), 5)))
"""


@pytest.mark.parametrize("pool", ["threads", "processes"])
def test_models_in_a_pool_are_compared_whichever_worker_gets_them(project, pool):
    project.script(POOLS)
    report = project.check("IDENTICAL", command=("python", "train.py", pool, "even"))
    assert report["coverage"]["streams"] == 5
    report = project.check("DIVERGED", command=("python", "train.py", pool, "odd"))
    assert place(report) == (4, "INPUT", "args[0]")


def test_a_worker_that_gets_sigterm_just_before_it_blocks_still_ends(project):
    project.script("""
        import ctypes, functools, multiprocessing, operator
        def work():
            train(2)
            libc = ctypes.CDLL(None)
            calls = functools.partial(libc.kill, os.getpid(), signal.SIGTERM), libc.pause
            # No instruction of Python's runs between the two.
            list(map(operator.methodcaller("__call__"), calls))
        worker = multiprocessing.get_context("fork").Process(target=work)
        worker.start(), worker.join()
        assert worker.exitcode == -signal.SIGTERM
    """)
    assert project.check("IDENTICAL")["steps_compared"] == 2


def test_loader_workers_by_fork_and_by_spawn_leave_one_stream(project):
    project.script("""
        import numpy as np
        class Noisy(torch.utils.data.Dataset):
            def __len__(self): return 4
            def __getitem__(self, index):
                return nn.Dropout()(torch.randn(4) + np.random.rand())
        if __name__ == "__main__":
            model = nn.Linear(4, 1)
            for method in ("fork", "spawn"):
                for x in torch.utils.data.DataLoader(
                        Noisy(), 2, num_workers=1, multiprocessing_context=method):
                    model(x).sum().backward()
                    model.weight.data -= model.weight.grad
    """)
    report = project.check("IDENTICAL")
    assert (report["steps_compared"], report["coverage"]["streams"]) == (4, 1)
    assert report["warnings"] == []


def test_the_probe_follows_a_child_whose_environment_is_replaced(project):
    project.script(
        "train(3, each=lambda step: step == 3 and first_run() and os._exit(0))", "child.py"
    )
    project.write("run.sh", """
        exec env -i PYTHONPATH=src MARKS="$MARKS" PATH="$PATH" python -c '
        import os, subprocess, sys
        subprocess.check_call([sys.executable, "child.py"], env={"MARKS": os.environ["MARKS"]})'
    """)  # fmt: skip
    assert place(project.check("DIVERGED", command=("bash", "run.sh")))[:2] == (3, "STEP_COUNT")


def test_a_child_that_the_probe_cannot_reach_rules_out_identical(project):
    project.script("train(2)", "child.py")
    project.script("""
        import subprocess
        train(2)
        subprocess.check_call([sys.executable, "-I", "child.py"])
    """)
    assert "-I child.py" in project.check("INCONCLUSIVE")["obstacle"]["summary"]


@pytest.mark.parametrize("kind", ["multiprocessing.Process", "threading.Thread"])
def test_a_crash_beside_a_main_thread_that_succeeds_rules_out_identical(project, kind):
    project.script(f"""
        import multiprocessing, threading
        def work():
            train(5, each=lambda step: 1 / (3 - step))
        if __name__ == "__main__":
            helper = {kind}(target=work)
            helper.start()
            helper.join()
    """)
    assert "ZeroDivisionError" in project.check("INCONCLUSIVE")["obstacle"]["summary"]


def test_a_sitecustomize_of_the_users_still_runs(project):
    project.write("site/sitecustomize.py", "print('the original ran')")
    project.check("INCONCLUSIVE", "--env", "PYTHONPATH=site", command=("python", "-c", "pass"))
    assert project.run("logs").stdout == "the original ran\n"


def test_many_models_in_a_thread_use_up_no_file_descriptors(project):
    project.script("""
        import resource, threading
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
        thread = threading.Thread(target=lambda: [train(2) for _ in range(100)])
        thread.start()
        thread.join()
    """)
    assert project.check("IDENTICAL")["coverage"]["streams"] == 100


def test_stopping_early_says_which_processes_it_left_unchecked(project):
    project.script("""
        if os.fork() == 0:
            signal.pause()
        train(99)
    """)
    flags = ("--steps", 3, "--stall-timeout", "30d")
    process = project.start("check", "--json", *flags, "--", "python", "train.py")
    project.hurry(lambda: process.poll() is not None)
    (skipped,) = project.report(process, "IDENTICAL")["coverage"]["skipped"]
    assert "had taken no step" in skipped


def test_stopping_early_does_not_excuse_a_process_that_died(project):
    project.script("""
        if os.fork() == 0:
            train(9, each=lambda step: step == 3 and os.kill(os.getpid(), 9))
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
        train(99)
    """)
    flags = ("--steps", 3, "--stall-timeout", "30d")
    process = project.start("check", "--json", *flags, "--", "python", "train.py")
    project.hurry(lambda: process.poll() is not None)
    obstacle = project.report(process, "INCONCLUSIVE")["obstacle"]
    assert "is cut short after step" in obstacle["summary"]


@pytest.mark.skipif("SCRIPTS_PYTHON" in os.environ, reason="that Python has no cloudpickle")
def test_a_script_gets_its_own_modules_and_can_pickle_the_probes_wrappers(project):
    project.write("helpers/numbers.py", "OWN = True")
    project.write("helpers/helper.py", "import numbers; assert numbers.OWN")
    project.script("""
        import pickle, subprocess
        subprocess.run([sys.executable, "helpers/helper.py"], check=True)
        import cloudpickle
        seed, torch.manual_seed = torch.manual_seed, None
        assert pickle.loads(cloudpickle.dumps(lambda: seed(3)))().initial_seed() == 3
        train(1)
    """)
    project.check("IDENTICAL", "--enforce")


def test_a_python_without_ctypes_still_publishes_nothing(project):
    project.write("lacking/ctypes.py", "raise ImportError")
    project.write("huggingface_hub/__init__.py", "")
    project.write("huggingface_hub/hf_api.py", "class HfApi:\n  upload_file = 0\napi = HfApi()")
    project.tiny_script("""
        import subprocess
        code = "from huggingface_hub.hf_api import HfApi; assert callable(HfApi.upload_file)"
        env = os.environ | {"PYTHONPATH": os.environ["PYTHONPATH"] + ":lacking"}
        subprocess.run([sys.executable, "-c", code], env=env, check=True)
        train(1)
    """)
    project.check("IDENTICAL")
