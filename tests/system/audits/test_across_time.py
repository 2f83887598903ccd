"""Baselines, `twinrun compare` and `twinrun history`."""

import shutil
import subprocess
from xml.etree import ElementTree

import yaml

from support.formats import baseline_marks, read_trace
from support.project import PATIENCE, ROOT, TWINRUN, place

TRAIN = ("--", "python", "train.py")
SCRIPT = """
    import argparse
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=30)
    def batch(step):
        return torch.full((2, 4), {late} if step >= 22 else 0.1)
    torch.save(train(parser.parse_args().steps, batch=batch).state_dict(), "model.pt")
"""


def upgrade_numpy(project):
    """Another stack, as far as a run can tell."""
    project.env["PYTHONPATH"] = str(project.base / "packages")
    info = project.base / "packages/numpy-99.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: numpy\nVersion: 99.0\n")


def junit(project):
    (case,) = ElementTree.parse(project.folder / "reports/junit.xml").iter("testcase")
    return case.get("name"), case[0].tag


def test_git_bisect_finds_the_commit_that_changed_the_bits(project):
    def git(*words):
        identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
        options = {"cwd": project.folder, "env": project.env, "timeout": PATIENCE, "text": True}
        return subprocess.check_output(["git", *identity, *words], **options).strip()

    def commit(text):
        project.tiny_script(text)
        git("add", "train.py")
        git("commit", "--message", "change")
        return git("rev-parse", "HEAD")

    git("init", "--quiet")
    script = "train(30, batch=lambda step: {} if step >= 22 else 0.1)"
    same, changed = script.format(0.1), script.format(0.10000001)
    good = commit(same)
    assert project.run("check", "--save-baseline", "../good.yaml", *TRAIN).returncode == 0
    commit(same + "    # tidied")
    # These two are in the middle, where git starts. It must skip them.
    broken = [commit(f"raise ValueError({n})") for n in range(2)]
    commit(same)
    culprit = commit(changed)
    commit(changed + "    # tidied")
    git("bisect", "start", "HEAD", good)
    git("bisect", "run", TWINRUN, "check", "--bisect", "--baseline", "../good.yaml", *TRAIN)
    assert git("rev-parse", "refs/bisect/bad") == culprit
    assert any(f"git bisect skip {one}" in git("bisect", "log") for one in broken)
    for flags in (("--baseline", "missing.yaml"), ("--no-such-flag",)):
        assert project.run("check", "--bisect", *flags, *TRAIN).returncode == 128


def test_a_baseline_gates_each_stack_and_history_shows_what_changed(project):
    project.script(SCRIPT.format(late=0.1))
    file = project.folder / "baseline.yaml"
    gate = ("--baseline", file, "--junit", "reports/junit.xml", "--name", "a <b> & \x1b")
    project.check("IDENTICAL", "--save-baseline", file, *gate[-2:])
    assert len(file.read_text()) < 12_000 and project.base.name not in file.read_text()

    (stream,) = yaml.safe_load(file.read_text())["stacks"][0]["streams"]
    expected = baseline_marks(read_trace(project.traces()[0]))
    assert [mark["digest"] for mark in stream["marks"]] == [
        expected[step] for step in (*range(17), 20, 24, 28, 30)
    ]

    report = project.check("IDENTICAL", *gate)
    assert (len(report["runs"]), report["steps_compared"]) == (1, 30)
    assert report["fingerprint_diff"] == []
    assert junit(project) == ("a <b> & \\x1b", "system-out")

    project.script(SCRIPT.format(late=0.2))
    found = project.check("DIVERGED", *gate)["divergence"]
    assert (found["earliest_step"], found["step"], found["component"]) == (21, 24, "INPUT")
    assert junit(project)[1] == "failure"

    # Neither the baseline is lost to a slip, nor an old verdict left for a new one.
    assert "no JUnit report" in project.run("check", *gate[:3], file, *TRAIN).stderr
    assert project.run("check", "--baseline", "missing", *gate[2:], *TRAIN).returncode == 2
    assert not (project.folder / "reports/junit.xml").exists()

    upgrade_numpy(project)
    report = project.check("INCONCLUSIVE", *gate)
    assert report["obstacle"]["kind"] == "KIND_UNKNOWN_STACK" and junit(project)[1] == "skipped"
    changes = {one["field"]: one["second"] for one in report["fingerprint_diff"]}
    assert changes["software.packages.numpy"] == "99.0"

    first = yaml.safe_load(file.read_text())["stacks"]
    project.check("IDENTICAL", "--save-baseline", file)
    stacks = yaml.safe_load(file.read_text())["stacks"]
    assert len(stacks) == 2 and first[0] in stacks
    project.check("IDENTICAL", "--baseline", file)

    entries = project.json("history", 1)["entries"]
    assert [(entry["change"], entry["changed"]) for entry in entries] == [
        ("CHANGE_FIRST", []),
        ("CHANGE_NONE", []),
        ("CHANGE_BITS", ["code"]),
        ("CHANGE_NONE", ["stack"]),
    ]
    assert "twinrun compare 2 3" in project.run("history", 1).stdout


def test_history_names_the_upgrade_that_changed_the_bits(project):
    project.script("""
        from importlib.metadata import version
        train(3, batch=lambda _: torch.full((2, 4), 0.2 if version("numpy") == "99.0" else 0.1))
    """)
    project.check("IDENTICAL")
    upgrade_numpy(project)
    project.check("IDENTICAL")
    before, after = project.json("history")["entries"]
    assert before["stack_id"] != after["stack_id"]
    assert after["summary"].startswith(
        "CHANGED since job 1, with new stack (software.packages.numpy"
    )


def test_runs_that_differ_or_fail_save_and_pass_nothing(project):
    project.tiny_script("train(3, batch=lambda _: float(first_run()))")
    project.check("DIVERGED", "--save-baseline", "baseline.yaml")
    assert not (project.folder / "baseline.yaml").exists()
    project.check("IDENTICAL", "--save-baseline", "baseline.yaml", "--steps", 2)
    assert project.check("IDENTICAL", "--baseline", "baseline.yaml")["coverage"]["stopped_early"]
    project.tiny_script("train(3, batch=lambda step: 0.0 if step < 2 else 1 / 0)")
    report = project.check("INCONCLUSIVE", "--baseline", "baseline.yaml")
    assert report["obstacle"]["kind"] == "KIND_CRASHED"


def test_compare_gives_the_step_and_all_that_the_runs_were_given_differently(project):
    project.script(SCRIPT.format(late=0.1))
    data = project.write("data/rows.csv", "1")
    project.check("IDENTICAL", "--data", "data")
    project.script(SCRIPT.format(late=0.2))
    project.write("notes.txt", "new")
    data.write_text("22")
    project.check("IDENTICAL", "--data", "data", command=("python", "train.py", "--steps", 25))

    report = project.report(project.start("compare", "--json", 1, "2/twin-2"), "DIVERGED")
    assert place(report) == (22, "INPUT", "args[0]")
    assert report["divergence"]["runs"] == ["1/twin-1", "2/twin-2"]
    changes = {one["field"]: (one["first"], one["second"]) for one in report["fingerprint_diff"]}
    assert set(changes) == {
        "command",
        "code_sha256",
        "data_sha256.data",
        "hyperparameters.args.steps",
    }
    assert changes["hyperparameters.args.steps"] == ("30", "25")
    script, notes = report["code_diff"]
    assert (notes["path"], notes["kind"]) == ("notes.txt", "KIND_ADDED")
    assert "\n+    return torch.full((2, 4), 0.2 if" in script["diff"]
    assert "args.steps: 30 against 25" in project.run("compare", 1, 2).stdout

    project.report(project.start("compare", "--json", 1, "1/twin-2"), "IDENTICAL")
    for runs, message in {
        (1, 1): "both are",
        (1, "2/x"): "It has: twin-1",
        (1, 9): "no job 9",
    }.items():
        done = project.run("compare", *runs)
        assert done.returncode == 2 and message in done.stderr


def test_compare_lines_a_restart_up_with_an_unbroken_run(project):
    shutil.copytree(ROOT / "examples/frameworks", project.folder, dirs_exist_ok=True)
    command = ("python", "train_plain.py", "--exact")
    resumed = project.resume("IDENTICAL", "--kill-after", 14, command=command)
    broken = "1/" + resumed["restarts"][0]["run"]
    report = project.report(project.start("compare", "--json", broken, 1), "IDENTICAL")
    assert report["steps_compared"] == 24
