"""The snapshot, data, and the guard on the user's files."""

import os
import subprocess
import sys

import pytest


def output_of(project, script, *flags, **options):
    """What a shell script prints as a run. It does not train, which makes for a quick test."""
    project.check("INCONCLUSIVE", *flags, command=("bash", "-c", script), **options)
    return project.run("logs", "--run", "twin-1").stdout


def test_saving_over_a_file_by_its_absolute_path_leaves_it_whole(project):
    best = project.write("best.pt", "weeks of training")
    project.script(f"torch.save(train(2).state_dict(), {str(best)!r})")
    obstacle = project.check("INCONCLUSIVE")["obstacle"]
    assert best.read_text() == "weeks of training"
    assert obstacle["kind"] == "KIND_WRITE_REFUSED"
    assert f"--allow-write '{best}'" in obstacle["next_step"]

    project.check("IDENTICAL", "--allow-write", best)
    assert best.read_bytes().startswith(b"PK")


@pytest.mark.parametrize(
    "action",
    [
        "echo new > $F",
        "echo new > link",
        "echo new > mine; cp mine $F",
        "echo new > mine; mv mine $F",
        "mv $F mine",
        "rm -rf $(dirname $F)",
        "mv $(dirname $F) mine",
        "truncate -s 0 $F",
        "env -i /bin/rm $F",
        "python -c 'import os; os.truncate(os.environ[\"F\"], 0)'",
        "python -c 'import os, shutil; shutil.rmtree(os.path.dirname(os.environ[\"F\"]))'",
        'python -c \'import os; open(os.environ["F"], "r+").write("new")\'',
    ],
)
def test_no_ordinary_way_of_changing_a_file_gets_through(project, action):
    precious = project.base / "results/precious"
    precious.parent.mkdir()
    precious.write_text("old")
    (project.folder / "link").symlink_to(precious)
    report = project.check("INCONCLUSIVE", "--env", f"F={precious}", command=("bash", "-c", action))
    assert precious.read_text() == "old"
    assert report["obstacle"]["kind"] == "KIND_WRITE_REFUSED"


def test_each_run_has_its_own_copy_and_shared_files_are_warned_of(project):
    project.tiny_script("""
        assert not os.path.exists("mine") and not os.path.exists(os.environ["TMPDIR"] + "/mine")
        open("mine", "w").close(), open(os.environ["TMPDIR"] + "/mine", "w").close()
        open("old.ckpt", "rb").close()
        shared = os.environ["MARKS"] + "/cache"
        open(shared, "r" if os.path.exists(shared) else "w").close()
        train(2)
    """)
    project.write("old.ckpt", "")
    warnings = "\n".join(project.check("IDENTICAL")["warnings"])
    assert sorted(os.listdir(project.folder)) == ["old.ckpt", "train.py"]
    assert os.listdir(project.home / "work") == []
    assert f"wrote outside its private folder: {project.marks}/cache" in warnings
    assert f"did not start alike: {project.marks}/cache" in warnings
    assert "loaded old.ckpt" in warnings


def test_the_snapshot_leaves_out_what_it_should(project):
    for name in (
        "a.py",
        "src/é b.py",
        ".env",
        ".git/HEAD",
        "runs/log",
        "big.bin",
        "x/__pycache__/c",
    ):
        project.write(name, "text")
    project.write(".twinrunignore", "runs/\n")
    listed = output_of(project, "find . -type f | sort", "--exclude", "*.bin")
    assert listed.splitlines() == ["./.twinrunignore", "./a.py", "./src/é b.py"]


def test_a_virtual_environment_is_used_in_place(project):
    subprocess.check_call([sys.executable, "-m", "venv", "--without-pip", project.folder / ".venv"])
    printed = output_of(project, ".venv/bin/python -c 'print(6 * 7)'; readlink .venv")
    assert printed == f"42\n{project.folder}/.venv\n"


def test_a_script_that_misses_its_data_is_told_the_flag(project):
    (project.base / "data").mkdir()
    (project.base / "data/rows").write_text("1,2")
    command = ("python", "-c", "print(open('../data/rows').read())")
    assert (
        "--data ../data" in project.check("INCONCLUSIVE", command=command)["obstacle"]["next_step"]
    )

    report = project.check("INCONCLUSIVE", "--data", "../data", command=command)
    assert project.run("logs").stdout == "1,2\n"
    assert len(report["runs"][0]["fingerprint"]["data_sha256"]["../data"]) == 64


def test_root_snapshots_a_parent(project):
    project.write("lib/words", "shared")
    here = project.write("experiment/note", "").parent
    assert output_of(project, "cat ../lib/words", "--root", "..", cwd=here) == "shared"


def test_a_folder_over_the_limit_names_the_culprit_and_the_flag(project):
    with open(project.write("images/all", ""), "w") as sparse:
        sparse.truncate(2 << 30)
    done = project.run("check", "--", "true")
    assert done.returncode == 2
    assert "because of images" in done.stderr and "--data" in done.stderr


def test_the_callers_environment_is_inherited_but_never_stored(project):
    project.env["API_KEY"] = "hunter2hunter2"
    assert output_of(project, "echo ${#API_KEY} $WANDB_MODE") == "14 offline\n"
    stored = [path.read_bytes() for path in project.home.rglob("*") if path.is_file()]
    assert stored and not any(b"hunter2" in data for data in stored)


def test_a_connection_is_warned_of_by_the_name_that_was_looked_up(project):
    # Nothing is sent: the name is another spelling of its address, and there is no such socket.
    project.tiny_script(
        """
        import ctypes, socket, struct
        socket.getaddrinfo("0xc0000201", 443, flags=socket.AI_NUMERICHOST)
        for host in ("192.0.2.1", "192.0.2.2", "127.0.0.1"):
            address = struct.pack("=H", socket.AF_INET) + struct.pack("!H", 443)
            address += socket.inet_aton(host) + bytes(8)
            assert ctypes.CDLL(None).connect(-1, address, len(address)) < 0
        train(1)
        """
    )
    warnings = " ".join(project.check("IDENTICAL")["warnings"])
    assert "connected to 0xc0000201 port 443, 192.0.2.2 port 443. " in warnings
