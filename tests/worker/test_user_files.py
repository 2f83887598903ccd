"""What a run sees of the user's files and variables, and what is recorded of its reads."""

import hashlib
import os
import subprocess
import sys

import pytest

from support.nodes import two_nodes
from support.systems import move_to

# Its fault shows only under a setting of the user's.
AUGMENTING = """
    if os.path.exists(".env"):
        os.environ.update(line.strip().split("=") for line in open(".env"))
    train(3, batch=lambda step: os.getpid() % 999 / 999 if os.environ.get("AUGMENT") else 0.1)
"""


def output_of(project, script, *flags, **options):
    """What a shell script prints as a run. It does not train, which makes for a quick test."""
    project.check("INCONCLUSIVE", *flags, command=("bash", "-c", script), **options)
    return project.run("logs", "--run", "twin-1").stdout


def stored_bytes(project):
    return b"".join(path.read_bytes() for path in project.home.rglob("*") if path.is_file())


def read_by(report):
    return report["runs"][0]["fingerprint"]["data_sha256"]


@pytest.mark.parametrize("system", ["as it is", "no namespaces"])
@pytest.mark.parametrize("has_git", [True, False])
def test_a_run_sees_what_is_not_stored_and_not_what_is_excluded(project, system, has_git):
    move_to(project, system)
    stored = ["a.py", "src/é b.py", "wanted.log"]
    in_place = [".env", "conf/secrets.yaml", "run.log", "src/out/x", "node_modules/y"]
    for name in [*stored, *in_place, "runs/log", "big.bin", "src/__pycache__/c"]:
        project.write(name, f"all of {name}")
    project.write(".gitignore", "*.log")
    project.write("src/.gitignore", "/out")
    project.write(".twinrunignore", "runs/\n!wanted.log\n!conf\n")
    if has_git:
        subprocess.check_call(["git", "init", "--quiet"], cwd=project.folder)
    script = "find -L . -type f -not -path '*.git*' -not -name .twinrunignore -printf '%P\\n'"
    listed = output_of(project, script, "--exclude", "*.bin")
    assert sorted(listed.splitlines()) == sorted(stored + in_place)
    home = stored_bytes(project)
    assert [name for name in stored + in_place if f"all of {name}".encode() in home] == stored


@pytest.mark.parametrize("system", ["as it is", "no namespaces"])
def test_a_local_run_reads_dotenv(project, system):
    move_to(project, system)
    project.tiny_script(AUGMENTING)
    project.write(".env", "AUGMENT=1")
    assert read_by(project.check("DIVERGED")) == {}


def test_a_remote_run_that_asks_for_a_file_or_variable_which_it_lacks_is_inconclusive(project):
    project.serve()
    project.tiny_script(AUGMENTING)
    project.write(".env", "AUGMENT=1")
    project.write("job.yaml", "command: python train.py")
    job = project.run("submit", "--detach", "job.yaml").stdout.strip()
    # As on a worker that does not share the submitter's disk.
    (project.folder / ".env").unlink()
    project.start("worker")
    obstacle = project.report(project.start("watch", job, "--json"), "INCONCLUSIVE")["obstacle"]
    assert obstacle["kind"] == "KIND_INPUT_LACKING" and "--exclude .env" in obstacle["next_step"]

    project.env["AUGMENT"] = "1"
    report = project.check("INCONCLUSIVE")
    assert f"$AUGMENT at train.py:{project.line_of('AUGMENT')}" in report["headline"]
    assert '--env AUGMENT="$AUGMENT"' in report["obstacle"]["next_step"]
    project.check("DIVERGED", "--env", "AUGMENT=1")

    project.tiny_script("train(2)")
    project.check("IDENTICAL")
    shell = ("bash", "-c", "python train.py ${AUGMENT:+--augment}")
    assert "$AUGMENT" in project.check("INCONCLUSIVE", command=shell)["headline"]


def test_a_remote_run_that_may_not_need_what_it_lacks_gets_a_verdict_and_a_warning(project):
    project.serve()
    project.tiny_script("os.makedirs('outputs/new'), os.listdir('data'), train(2)")
    for name in "outputs/old", "data/README", "data/rows.csv", "unasked.csv":
        project.write(name, "")
    project.write(".gitignore", "outputs\n*.csv")
    project.run("submit", "--detach", project.write("job.yaml", "command: python train.py"))
    subprocess.check_call(
        ["rm", "-r", "outputs", "data/rows.csv", "unasked.csv"], cwd=project.folder
    )
    project.start("worker")
    (warning,) = project.report(project.start("watch", "--json"), "IDENTICAL")["warnings"]
    assert "outputs" in warning and "data/rows.csv" in warning and "unasked" not in warning


def test_data_that_no_flag_names_gets_a_digest_which_compare_shows(project):
    rows = project.base / "rows.txt"
    project.script(
        f"train(2, batch=lambda step: torch.ones(4) * float(open({str(rows)!r}).read()))"
    )
    for text in "0.1", "0.2":
        rows.write_text(text)
        digest = hashlib.sha256(text.encode()).hexdigest()
        assert read_by(project.check("IDENTICAL")) == {str(rows): digest}
    (difference,) = project.json("compare", 1, 2)["fingerprint_diff"]
    assert difference["field"] == f"data_sha256.{rows}"


def test_many_and_large_files_stay_in_place_and_those_that_are_read_get_one_digest(project):
    (project.folder / "images").mkdir()
    for number in range(2100):
        (project.folder / f"images/{number}.jpg").write_text(f"image {number}")
    with project.write("corpus.bin", "a large corpus").open("a") as sparse:
        sparse.truncate(2 << 30)
    project.tiny_script("train(50, batch=lambda step: len(open(f'images/{step}.jpg').read()) / 99)")
    first = read_by(project.check("IDENTICAL"))
    assert list(first) == ["images/*"] and b"image 7" not in stored_bytes(project)
    project.write("images/2000.jpg", "not read")
    assert read_by(project.check("IDENTICAL")) == first
    project.write("images/7.jpg", "IMAGE 7")
    assert read_by(project.check("IDENTICAL")) != first


@pytest.mark.parametrize("system", ["as it is", "no namespaces"])
@pytest.mark.parametrize(
    ("name", "edit", "verdict"),
    [
        ("rate.txt", "0.2", "IDENTICAL"),
        ("rate.txt", None, "IDENTICAL"),
        ("new.txt", "0.2", "IDENTICAL"),
        ("ignored.txt", "0.2", "INCONCLUSIVE"),
        ("ignored.txt", None, "INCONCLUSIVE"),
        ("../outside.txt", "0.2", "INCONCLUSIVE"),
    ],
)
def test_an_edit_during_an_audit_is_no_divergence(project, system, name, edit, verdict):
    move_to(project, system)
    for each in "rate.txt", "ignored.txt", "../outside.txt":
        project.write(each, "0.1")
    project.write(".gitignore", "ignored.txt")
    project.tiny_script(f"""
        names = "rate.txt", "new.txt", "ignored.txt", {str(project.base / "outside.txt")!r}
        total = sum(float(open(name).read()) for name in names if os.path.exists(name))
        if first_run():
            wait_at("read")
        train(2, batch=lambda step: total)
    """)
    audit = project.start("check", "--json", "--", "python", "train.py")
    project.reached("read")
    project.write(name, edit) if edit else (project.folder / name).unlink()
    project.go_on()
    report = project.report(audit, verdict)
    if verdict == "INCONCLUSIVE":
        assert report["obstacle"]["kind"] == "KIND_INPUT_CHANGED"
        assert os.path.basename(name) in report["headline"]


def test_an_old_checkpoint_and_what_runs_share_are_warned_of(project):
    project.tiny_script("""
        open("old.ckpt", "rb").close()
        open("old.ckpt", "wb").close()
        shared = os.environ["MARKS"] + "/cache"
        open(shared, "r" if os.path.exists(shared) else "w").close()
        train(2)
    """)
    project.write("old.ckpt", "")
    warnings = "\n".join(project.check("IDENTICAL", "--allow-write", project.marks)["warnings"])
    assert f"did not start alike: {project.marks}/cache" in warnings
    assert "loaded old.ckpt" in warnings


def test_a_virtual_environment_is_used_in_place(project):
    subprocess.check_call([sys.executable, "-m", "venv", "--without-pip", project.folder / ".venv"])
    printed = output_of(project, ".venv/bin/python -c 'import sys; print(sys.prefix)'")
    assert printed == f"{project.folder}/.venv\n"
    assert b"include-system-site" not in stored_bytes(project)


def test_without_a_view_a_script_that_misses_its_data_is_told_the_flag(project):
    move_to(project, "no namespaces")
    project.write("../data/rows", "1,2")
    command = ("python", "-c", "print(open('../data/rows').read())")
    assert (
        "--data ../data" in project.check("INCONCLUSIVE", command=command)["obstacle"]["next_step"]
    )

    report = project.check("INCONCLUSIVE", "--data", "../data", command=command)
    assert project.run("logs").stdout == "1,2\n"
    assert len(read_by(report)["../data"]) == 64


def test_root_snapshots_a_parent(project):
    project.write("lib/words", "shared words")
    here = project.write("experiment/note", "").parent
    assert output_of(project, "cat ../lib/words", "--root", "..", cwd=here) == "shared words"
    assert b"lib/words" in stored_bytes(project)


def test_a_folder_too_large_to_send_names_the_culprit_and_the_flag(project):
    project.serve()
    with open(project.write("images/all", ""), "w") as sparse:
        sparse.truncate(2 << 30)
    done = project.run("check", "--", "true")
    assert done.returncode == 2
    assert "because of images" in done.stderr and "--data" in done.stderr


def test_a_connection_is_warned_of_by_the_name_that_was_looked_up(project):
    # Nothing is sent: the name is another spelling of its address, and there is no such socket.
    project.tiny_script(
        """
        import ctypes, socket, struct
        socket.getaddrinfo("0xc6336401", 443, flags=socket.AI_NUMERICHOST)
        for host in ("198.51.100.1", "198.51.100.2", "127.0.0.1"):
            address = struct.pack("=H", socket.AF_INET) + struct.pack("!H", 443)
            address += socket.inet_aton(host) + bytes(8)
            assert ctypes.CDLL(None).connect(-1, address, len(address)) < 0
        train(1)
        """
    )
    warnings = " ".join(project.check("IDENTICAL")["warnings"])
    assert "connected to 0xc6336401 port 443, 198.51.100.2 port 443. " in warnings


def test_a_connection_to_the_machines_own_address_is_no_download(project):
    """NCCL takes loopback last, even on one node."""
    project.launcher = two_nodes(project)[0].launcher
    project.tiny_script("""
        import socket
        for host in ("10.0.0.1", "10.0.0.2"):
            socket.socket().connect_ex((host, 9))
        train(1)
    """)
    assert "connected to 10.0.0.2 port 9. " in " ".join(project.check("IDENTICAL")["warnings"])


def test_a_file_that_c_opens_to_read_and_append_gets_its_digest(project):
    (data := project.base / "table.bin").write_text("1")
    project.tiny_script(f"""
        import ctypes
        ctypes.CDLL(None).fopen({bytes(data)!r}, b"a+")
        train(1)
    """)
    report = project.check("IDENTICAL", "--training-only")
    assert any(
        name.endswith("table.bin") for name in report["runs"][0]["fingerprint"]["data_sha256"]
    )
