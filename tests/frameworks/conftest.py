import shutil
from pathlib import Path

import pytest


@pytest.fixture
def loops(project):
    """A project with the files of `scripts`."""
    shutil.copytree(Path(__file__).with_name("scripts"), project.folder, dirs_exist_ok=True)
    return project


@pytest.fixture(autouse=True)
def _keras_keeps_to_itself(project):
    project.env |= {"KERAS_HOME": str(project.base / "keras"), "KERAS_BACKEND": "tensorflow"}
