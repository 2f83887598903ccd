"""Each part of `twinrun selftest` in its form for the CPU, whose stand-ins obey a GPU's rules."""

import json
import shutil

import pytest

from support.project import PREFIX, ROOT, TESTONLY

OUTCOMES = {
    **{part: ["passed"] for part in ("attention", "autotuning", "pooling", "lstm", "amp")},
    **{part: ["passed"] for part in ("compile", "triton", "jax")},
    "diff": ["passed", "passed"],
    "record": ["passed", "measured"],
}


@pytest.mark.parametrize("part", OUTCOMES)
def test_the_part_passes(project, part):
    if part == "triton":
        project.env["PYTHONPATH"] = str(TESTONLY / "triton")
    python = PREFIX / ("bin/python-jax" if part == "jax" else "bin/python")
    results = project.json("selftest", part, "--python", python)["results"]
    assert [result["outcome"] for result in results] == OUTCOMES[part], json.dumps(results)


def test_a_part_that_cannot_run_says_why(project):
    done = project.run("selftest", "triton")
    assert done.returncode == 0 and "skipped" in done.stdout and "has no triton" in done.stdout
    assert "attention" in project.run("selftest", "atention").stderr


@pytest.fixture
def jobs(project):
    shutil.copytree(ROOT / "client/selftest/jobs", project.folder, dirs_exist_ok=True)
    return project


def test_a_script_that_only_asks_for_warnings_is_told_to_be_strict_and_patched(jobs):
    script = jobs.folder / "attention.py"
    lenient = "torch.use_deterministic_algorithms(True, warn_only=True)\nmodel = "
    script.write_text(script.read_text().replace("model = ", lenient))
    arguments = ("--json", "--as-is", "--fix", "../fix.patch", "python", "attention.py", "cpu")
    cause = jobs.report(jobs.start("check", *arguments), "DIVERGED")["cause"]
    assert cause["confirmed"] and "warn_only=False" in cause["fix"]
    assert cause["rerun"]["distinct_results"] > 1
    assert (
        "+torch.use_deterministic_algorithms(True, warn_only=False)"
        in (jobs.base / "fix.patch").read_text()
    )


def test_allowing_a_refused_operator_does_not_let_attention_race(jobs):
    both = "import attention, pooling"
    jobs.write("train.py", both)
    report = jobs.check("IDENTICAL", "--enforce", command=("python", "train.py", "cpu"))
    assert "adaptive_avg_pool2d" in " ".join(report["warnings"])


def test_memory_that_unseen_code_fills_is_not_called_uninitialised(project):
    project.script("""
        import ctypes
        def batch(step):
            rows = torch.empty(2, 4, dtype=torch.uint8)
            ctypes.CDLL(None).getrandom(ctypes.c_void_p(rows.data_ptr()), 8, 0)
            return rows / 255
        train(2, batch=batch)
    """)
    kinds = [kind for kind, _, _ in project.causes(project.explain())]
    assert kinds and "UNINITIALISED_MEMORY" not in kinds
