"""`check --fix` from the command to a patch that applies. test_patches.py has each kind of edit."""

import subprocess

import pytest

from support.project import PRELUDE

SECRET = "sk-live-0123456789abcdefghijklmn"


def fix(project, *flags, command=("python", "train.py")):
    process = project.start(
        "check", "--json", "--as-is", "--fix", "fix.patch", *flags, "--", *command
    )
    return project.report(process, "DIVERGED")["patch"]


def test_a_patch_cures_causes_that_show_one_after_another(project):
    # The second cause lies beyond the trials of the first, in a file as Windows saves it.
    project.script(f"""
        API_KEY = "{SECRET}"
        words = list(set("abcdefghijklmnop"))
        from my_data.noise import noise
        row = torch.tensor([[ord(word) / 99 for word in words[:4]]])
        train(140, batch=lambda step: row + noise(step))
    """)
    helper = "import numpy as np\r\n\r\ndef noise(é):\r\n"
    helper += "\treturn np.random.default_rng().random() * (é > 135)"
    project.write("my_data/noise.py", "").write_bytes(helper.encode("utf-8-sig"))
    before = {path: path.read_bytes() for path in project.folder.rglob("*.py")}

    patch = fix(project)
    assert len(patch["changes"]) == 2 and "IDENTICAL" in patch["evidence"]
    assert {path: path.read_bytes() for path in project.folder.rglob("*.py")} == before
    assert '+words = sorted(set("abc' in patch["diff"] and SECRET not in patch["diff"]
    for form in ("text", "markdown", "html"):
        assert "words = sorted(set(" in project.run("show", "--format", form).stdout

    subprocess.run(["git", "apply", "--check", "fix.patch"], cwd=project.folder, check=True)
    subprocess.run(["patch", "-p1", "-i", "fix.patch"], cwd=project.folder, check=True)
    project.check("IDENTICAL")


def test_no_patch_is_offered_that_does_not_cure_the_script(project):
    project.write("fix.patch", "Written by twinrun check --fix. Apply it with patch -p1.\nold")
    project.script("""
        mixed = list({"a", "b", "c", "d", "e", "f", "g", 1})
        train(2, batch=lambda step: torch.tensor([ord(str(m)) / 99 for m in mixed]).view(2, 4))
    """)
    patch = fix(project)
    assert not patch["edits"] and "TypeError" in patch["refusals"][0]
    assert (project.folder / "fix.patch").read_text().endswith("old")


def test_a_folder_that_the_runs_may_write_to_is_not_patched(project):
    script = project.script("train(2, batch=lambda step: torch.full((2, 4), hash('a') / 1e19))")
    patch = fix(project, "--allow-write", ".")
    assert script.read_text().startswith(PRELUDE) and "zlib" not in script.read_text()
    assert "no copy of its own" in patch["refusals"][0]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--fix", "train.py"), "no patch of twinrun's"),
        (("--fix", "f", "--no-explain"), "Drop fix"),
    ],
)
def test_a_fix_that_cannot_work_is_refused_before_any_run(project, flags, words):
    script = project.tiny_script("train(1)")
    done = project.run("check", *flags, "--", "python", "train.py")
    assert done.returncode == 2 and words in done.stderr
    assert script.exists() and not (project.home / "jobs/1").exists()
