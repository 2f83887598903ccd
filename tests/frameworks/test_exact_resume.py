"""`twinrun.checkpoint.keras` on each backend."""

import subprocess

import pytest


@pytest.mark.parametrize("backend", ["torch", "tensorflow", "jax"])
def test_an_interrupted_fit_ends_as_an_unbroken_one(loops, backend):
    python = "python" if backend == "torch" else f"python-{backend}"
    done = subprocess.run(
        [python, "exact_resume.py"],
        cwd=loops.folder,
        env=loops.env | {"KERAS_BACKEND": backend},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.stdout.endswith("resumed exactly\n"), done.stderr[-2000:]
