"""The sides of a diff as revisions, workers and stored runs, and its use in CI."""

import shlex
import subprocess

import pytest

from support.project import SCRIPTS_PYTHON, TESTONLY, wait_for

SCRIPT = """
from scaling import scale
data = torch.tensor([float(word) for word in open("data.txt").read().split()]).view(2, 4)
train(3, batch=lambda step: scale(data))
"""


@pytest.fixture
def scaled(project):
    project.script(SCRIPT)
    project.write("scaling.py", "def scale(x):\n    return x * 0.7 * 0.3\n")
    project.write("data.txt", "1.1 2.3 3.7 4.9 5.3 6.1 7.7 8.3")
    return project


def git(project, *words):
    identity = ("-c", "user.name=a", "-c", "user.email=a@example.org")
    return subprocess.check_output(["git", *identity, *words], cwd=project.folder, text=True)


def advised(project, report):
    """Runs the diff that a report advises, as a shell would."""
    command = report["next_step"].partition("Run: ")[2] + " --json"
    done = subprocess.run(
        ["sh", "-c", command], cwd=project.folder, env=project.env, capture_output=True, text=True
    )
    assert done.stdout, done.stderr
    return done.stdout


def test_revisions_have_their_own_code_and_share_what_git_does_not_track(scaled):
    scaled.write(".gitignore", "data.txt")
    git(scaled, "init", "-q")
    scaled.check("IDENTICAL", "--save-baseline", "bits.yaml")
    git(scaled, "add", "."), git(scaled, "commit", "-qm", "first")
    scaled.write("scaling.py", "def scale(x):\n    return x * 0.21\n")
    git(scaled, "commit", "-qam", "second")
    assert '"ROUNDING"' in advised(scaled, scaled.check("DIVERGED", "--baseline", "bits.yaml"))
    scaled.write("scaling.py", "\n\ndef scale(x):\n    return x * 0.22\n")
    status = git(scaled, "status", "--short")
    report = scaled.report(
        scaled.start("diff", "--json", "--revisions", "HEAD~1", "python train.py"), "DIVERGED"
    )
    first, second = (side["place"] for side in report["diff"]["sides"])
    assert (first["line"], second["line"], second["file"]) == (2, 4, "scaling.py")
    assert "0.7" in first["source"][-1]["text"] and git(scaled, "status", "--short") == status
    assert scaled.run("gc").returncode == 0 and scaled.json("show")["diff"] == report["diff"]


def test_a_revision_has_its_own_commit_of_a_submodule(scaled):
    git(scaled, "init", "-q"), git(scaled, "init", "-q", "library")
    scaled.write("scaling.py", "from library.own import scale")
    for factor in (1, 2):
        scaled.write("library/own.py", f"def scale(x):\n    return x * {factor}\n")
        for folder in ("library", "."):
            git(scaled, "-C", folder, "add", "."), git(scaled, "-C", folder, "commit", "-qm", "it")
    process = scaled.start("diff", "--json", "--revisions", "HEAD~1..HEAD", "python train.py")
    summary = scaled.report(process, "DIVERGED")["cause"]["summary"]
    assert summary.endswith("(other=2) where A computes aten.mul.Tensor(other=1)")


def test_compare_advises_a_diff_of_its_two_stored_runs(scaled):
    scaled.check("IDENTICAL", "--training-only")
    scaled.write(
        "scaling.py", "def scale(x):\n    return x * float(__import__('os').getenv('BY'))\n"
    )
    scaled.check("IDENTICAL", "--training-only", "--env", "BY=0.21")
    (scaled.folder / "scaling.py").unlink()
    assert '"ROUNDING"' in advised(scaled, scaled.json("compare", 1, 2))


def test_each_side_runs_on_its_kind_of_worker_and_the_weights_cross_only_for_the_job(project):
    project.script("""
        gpu = os.environ["CUDA_VISIBLE_DEVICES"]
        given = os.path.join(os.environ["TWINRUN_PROBE_FOLDER"], "given-weights")
        print(gpu or "no GPU", os.path.exists(given) and os.path.getsize(given))
        train(3, batch=lambda step: torch.full((2, 4), 0.7 if gpu else 0.21) * (0.3 if gpu else 1))
    """)
    project.serve()
    for gpus in ("T4", "L4"):
        project.env |= {"LD_LIBRARY_PATH": str(TESTONLY), "STAND_IN_GPUS": gpus}
        project.start("worker")
    wait_for(lambda: len(project.json("workers")["workers"]) == 2)
    refused = project.run("diff", "--workers", "cpu,H100", "python train.py")
    assert refused.returncode == 2 and "L4" in refused.stderr
    flags = ("--json", "--workers", "cpu,l4", "python train.py")
    report = project.report(project.start("diff", *flags), "DIVERGED")
    assert report["agreement"] == "ROUNDING"
    assert report["runs"][1]["fingerprint"]["machine"]["gpus"][0]["name"].endswith("L4")
    assert project.run("logs", "1/a-precise").stdout == "no GPU False\n"
    assert project.run("logs", "1/b-precise").stdout == f"0 {3 * (16 + 5 * 8)}\n"
    assert not list(project.home.rglob("weights"))


def test_rounding_can_pass_in_ci_and_no_secret_is_stored(scaled):
    secret = "hf_" + "Qx7" * 12
    scaled.write(
        "other.py", (scaled.folder / "train.py").read_text().replace("scale(data)", "data * 0.21")
    )
    sides = (f"HF_TOKEN={secret} python other.py", "python train.py")
    done = scaled.run("diff", "--allow-rounding", "--junit", "../diff.xml", *sides)
    assert done.returncode == 0 and done.stdout.startswith("ROUNDING")
    assert 'failures="0" errors="0"' in (scaled.base / "diff.xml").read_text()
    stored = (path.read_bytes() for path in scaled.home.rglob("*") if path.is_file())
    assert not any(secret.encode() in data for data in stored)
    helper = (
        "from twinrun.testing import assert_equivalent as same\n"
        "print(same('python other.py', ['python', 'train.py']).agreement)\n"
        "same('python other.py', 'python train.py', allow_rounding=False, steps=1)"
    )
    done = subprocess.run(
        [SCRIPTS_PYTHON, "-c", helper],
        cwd=scaled.folder,
        env=scaled.env,
        capture_output=True,
        text=True,
    )
    assert done.stdout == "ROUNDING\n" and "AssertionError: ROUNDING" in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("'python a.py'", "needs two commands"),
        ("python a.py python b.py", "in quotes"),
        ("'python a.py | tee log' 'python b.py'", "needs a shell"),
        ("'A=1' 'python b.py'", "side A has no command"),
        ("--workers cpu 'python a.py'", "for each side"),
        ("--revisions nowhere 'python a.py'", "no revision 'nowhere'"),
        ("7 'python b.py'", "two stored runs"),
    ],
)
def test_a_mistake_in_the_sides_is_named(project, words, message):
    done = project.run("diff", *shlex.split(words))
    assert done.returncode == 2 and message in done.stderr
