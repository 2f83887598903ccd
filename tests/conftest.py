from pathlib import Path

import pytest

from support.audits import run_every_kind
from support.project import Project


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    lines = Path(__file__).with_name("extended.txt").read_text().splitlines()
    slow = tuple(line for line in lines if not line.startswith("#"))
    for item in items:
        if item.name.startswith(slow):
            item.add_marker(pytest.mark.extended)


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path)
    yield made
    made.end_processes()


@pytest.fixture(scope="session")
def audited(tmp_path_factory):
    """A project with the jobs of support.audits. Its users are in the xdist group "audited"."""
    made = Project(tmp_path_factory.mktemp("audited"))
    try:
        run_every_kind(made)
        yield made
    finally:
        made.end_processes()
