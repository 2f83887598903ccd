"""Notebooks, run by twinrun itself and by Jupyter's kernel."""

import json
import subprocess

import pytest

SETUP = """%matplotlib inline
import numpy as np, torch
torch.manual_seed(0)
model = torch.nn.Linear(4, 1)"""
DATA = "\n\nsize = (16, 4)\nx = torch.tensor(np.random.default_rng().normal(size=size)).float()"
TRAINING = """for step in range(3):
    model(x).square().mean().backward()
    model.bias.data -= model.bias.grad
x"""


def write(project, *texts, name="my run.ipynb"):
    cells = [{"cell_type": "markdown", "metadata": {}, "source": ["# Title"]}]
    for text in texts:
        empty = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
        cells.append(empty | {"source": text.splitlines(keepends=True)})
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python", "language": "python"}}
    notebook = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 4}
    project.write(name, json.dumps(notebook, indent=1))
    return name


def diverges(project, *words):
    report = project.report(project.start("check", "--json", "--as-is", *words), "DIVERGED")
    cause = report["cause"]
    assert (cause["file"], cause["cell"], cause["line"]) == ("my run.ipynb", 3, 4)
    assert cause["confirmed"] and "default_rng" in cause["source"][-1]["text"]
    return report


def test_a_notebook_needs_no_wrapper_and_gets_its_cell_its_line_and_a_patch(project):
    name = write(project, SETUP, DATA, "%%time\n" + TRAINING)
    diverges(project, "--fix", "fix.patch", "--", name)
    assert "my run.ipynb:cell 3:4 " in project.run("show").stdout
    subprocess.run(["patch", "-p1", "-i", "fix.patch"], cwd=project.folder, check=True)
    project.check("IDENTICAL", command=(name,))


def test_jupyters_kernel_gives_the_same_cell_and_line(project):
    project.add_libraries()
    name = write(project, SETUP.replace("%matplotlib inline", "!true"), DATA, TRAINING)
    diverges(project, "--", "python", "-m", "papermill", name, "out.ipynb")


def test_a_shell_command_takes_ipython_and_says_so(project):
    name = write(project, "import torch\n!echo from the shell", "torch.nn.Linear(1, 1).weight")
    report = project.check("INCONCLUSIVE", command=(name,))
    assert "pip install ipython" in report["obstacle"]["stderr_tail"]
    project.add_libraries()
    project.check("INCONCLUSIVE", command=(name,))
    assert "from the shell" in project.run("logs").stdout


def test_what_notebooks_commonly_do_needs_no_ipython(project):
    cells = (
        "try:\n    get_ipython()\nexcept NameError:\n    print('plain')",
        "import asyncio\nawait asyncio.sleep(0)\nif True:\n    %time print('timed')\ndisplay(3)",
    )
    project.check("INCONCLUSIVE", command=(write(project, *cells),))
    assert project.run("logs").stdout.split() == ["plain", "timed", "3"]


@pytest.mark.parametrize(("text", "words"), [("{", "no notebook"), (None, "No such file")])
def test_what_is_no_notebook_is_named_as_that(project, text, words):
    if text:
        project.write("a.ipynb", text)
    assert words in project.check("INCONCLUSIVE", command=("a.ipynb",))["obstacle"]["stderr_tail"]
