"""Which tests `./dev changed` picks."""

import fnmatch
import runpy
import subprocess
import sys

from support.project import ROOT

TOOL = ROOT / "tools/affected.py"


def picked(*paths):
    return subprocess.check_output(
        [sys.executable, TOOL], input="\n".join(paths), text=True
    ).split()


def test_a_change_picks_the_tests_of_its_part():
    assert picked(
        "server/slurm/supply.cc", "README.md", "tests/system/frameworks/test_light.py"
    ) == [
        "tests/deploy/test_slurm.py",
        "tests/docs/test_manual.py",
        "tests/system/frameworks/test_light.py",
    ]
    assert picked() == picked("tests/system/test_deleted.py") == []


def test_a_path_that_the_table_does_not_know_picks_every_test():
    every = sorted(str(file.relative_to(ROOT)) for file in ROOT.glob("tests/**/test_*.py"))
    assert picked("proto/twinrun/v1/job.proto") == picked("new/part.cc") == every


def test_the_table_names_only_files_and_tests_that_exist():
    tool = runpy.run_path(str(TOOL))
    listed = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    files = subprocess.check_output(listed, cwd=ROOT, text=True).splitlines()
    for patterns, names in tool["COVERAGE"].items():
        assert [each for each in patterns.split() if not fnmatch.filter(files, each)] == []
        assert [each for each in names.split() if not tool["tests_named"](each)] == []
