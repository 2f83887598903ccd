"""`twinrun record` leaves a run as it would be, whatever becomes of twinrun."""

import hashlib
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest

from support.project import PATIENCE, SCRIPTS_PYTHON, is_alive, wait_for
from support.systems import small_disk

COMMAND = ("python", "train.py")
# It saves after each tenth of its 40 steps, and waits after step 15 if it is told to.
SAVING = """
    model = Line()
    done = model.load("last.pt")["done"] if os.path.exists("last.pt") else 0
    for step in range(done + 1, 41):
        model.step(step / 40)
        if step % 10 == 0:
            model.save("last.pt", done=step)
        if step == 15 and "wait" in sys.argv and first_run():
            wait_at("half-way")
    model.save("model.pt")
"""


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def written(report):
    return {file["path"]: file["sha256"] for file in report["record"]["files"]}


def helpers(process, command):
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return [pid for pid in map(int, children) if pid != command]


def kill(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not any(map(is_alive, pids)))


def test_the_streams_the_files_and_the_exit_code_are_the_commands(project):
    project.write("kept", "before")
    script = (
        "cat; echo after > kept; mkdir -p a/b; echo 1 > a/b/new; mv a/b a/c; echo no >&2; exit 7"
    )
    process = project.start("record", "--", "sh", "-c", script, stdin=subprocess.PIPE)
    stdout, stderr = process.communicate("typed", timeout=PATIENCE)
    assert (process.returncode, stdout) == (7, "typed") and stderr.startswith("no\ntwinrun: ")
    assert (project.folder / "kept").read_text() == "after\n"
    assert sorted(path.name for path in project.folder.iterdir()) == ["a", "kept"]
    assert project.json("show")["record"]["parts"][0]["summary"] == "exit code 7"
    for name in ("kept", "a/c/new"):
        assert [job["id"] for job in project.json("list", "--wrote", name)["jobs"]] == ["1"]


def test_a_command_that_cannot_run_fails_as_in_a_shell_and_leaves_no_job(project):
    project.write("not-a-program", "")
    assert project.run("record", "--", "no-such-program").returncode == 127
    assert project.run("record", "--", "./not-a-program").returncode == 126
    assert not project.json("list")["jobs"] and not list((project.home / "records").iterdir())


def test_a_command_that_dies_by_a_signal_takes_twinrun_with_it(project):
    assert project.run("record", "--", "sh", "-c", "kill -TERM $$").returncode == -signal.SIGTERM
    assert project.json("show")["record"]["parts"][0]["summary"] == "killed by signal 15"


COUNTING = """
    signals = [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1]
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    mark("ready")
    while (number := signal.sigwait(signals)) != signal.SIGTERM:
        print(number, os.isatty(0), flush=True)
"""


def test_each_signal_reaches_the_command_once_and_its_terminal_is_its_own(project):
    project.tiny_script(COUNTING)
    keyboard, terminal = pty.openpty()
    project.launcher = ("setsid", "--ctty")
    process = project.start("record", "--", *COMMAND, stdin=terminal)
    project.reached("ready")
    for send, number in (
        (lambda: os.write(keyboard, b"\x03"), signal.SIGINT),
        (lambda: os.killpg(process.pid, signal.SIGUSR1), signal.SIGUSR1),
        (lambda: process.send_signal(signal.SIGINT), signal.SIGINT),
    ):
        send()
        assert process.stdout.readline() == f"{number} True\n"
    process.terminate()
    assert process.communicate(timeout=PATIENCE)[0] == "" and process.returncode == 0
    os.close(keyboard), os.close(terminal)


def test_a_home_that_cannot_be_used_costs_only_the_record(project):
    project.env["TWINRUN_HOME"] = str(project.write("file", "") / "home")
    done = project.run("record", "--", "sh", "-c", "echo $TWINRUN_PROBE_FOLDER trained; exit 3")
    assert (done.returncode, done.stdout) == (3, "trained\n") and "without a record" in done.stderr


@pytest.mark.parametrize("victims", ["the first process", "its helpers", "all"])
def test_training_goes_on_when_twinrun_is_killed_and_the_record_says_so(project, victims):
    project.tiny_script(SAVING)
    process = project.start("record", "--", *COMMAND, "wait")
    command = project.reached("half-way")
    others = helpers(process, command)
    kill(*others * (victims != "the first process"), *[process.pid] * (victims != "its helpers"))
    project.go_on()
    process.communicate(timeout=PATIENCE)
    assert process.returncode == (0 if victims == "its helpers" else -signal.SIGKILL)
    wait_for(lambda: not any(map(is_alive, [command, *others])))
    report = project.json("show")
    assert report["record"]["steps"] == 40
    (gap,) = report["record"]["gaps"]
    assert "twinrun was killed" in gap
    model = sha256(project.folder / "model.pt")
    assert written(report)["model.pt"] == model
    for name in ("model.pt", "last.pt"):
        (project.folder / name).unlink()
    project.run("record", "--", *COMMAND)
    assert sha256(project.folder / "model.pt") == model
    project.recheck("IDENTICAL", 1)


def test_a_full_disk_leaves_a_gap_and_the_same_files(project):
    disk, private, mount = small_disk(project, 20)
    holder = project.start_other(*private, f"{mount}; touch {disk}/ready; exec sleep infinity")
    seen = Path(f"/proc/{holder.pid}/root{disk}")
    wait_for((seen / "ready").exists)
    project.script("""
        def each(step):
            step == 20 and "wait" in sys.argv and first_run() and wait_at("half-way")
            step % 50 == 0 and torch.save(model.state_dict(), f"{step}.pt")
            open(f"data/{step}").close()
        model = nn.Linear(4, 1)
        train(400, model, each, lambda step: torch.rand(2, 4))
        print(model.weight.tolist())
    """)
    for step in range(1, 401):
        project.write(f"data/{step}", "")
    printed = project.bare_output()
    files = {path: path.read_bytes() for path in project.folder.glob("*.pt")}
    for path in files:
        path.unlink()

    project.env["TWINRUN_HOME"] = str(disk)
    project.launcher = ("nsenter", "-t", holder.pid, "-U", "-m", "--preserve-credentials")
    project.launcher += ("env", "-C", project.folder)
    process = project.start("record", "--", *COMMAND, "wait")
    project.reached("half-way")
    with (seen / "filler").open("wb", buffering=0) as filler:
        filler.write(bytes(20 << 20))
    project.go_on()
    assert process.communicate(timeout=PATIENCE)[0] == printed and process.returncode == 0
    assert {path: path.read_bytes() for path in project.folder.glob("*.pt")} == files
    (seen / "filler").unlink()
    report = project.json("show")
    assert 19 <= report["record"]["steps"] < 400 and "with a gap" in report["headline"]
    assert f"not recorded after step {report['record']['steps']}" in report["record"]["gaps"][0]
    assert project.recheck("INCONCLUSIVE")["obstacle"]["kind"] == "KIND_GAP"


def test_a_restart_joins_the_chain_at_its_checkpoint_even_if_twinrun_died_too(project):
    project.tiny_script(SAVING)
    process = project.start("record", "--", *COMMAND, "wait")
    command = project.reached("half-way")
    checkpoint = sha256(project.folder / "last.pt")
    kill(*helpers(process, command), process.pid, command)
    assert project.run("record", "--", *COMMAND, "wait").returncode == 0
    assert len(project.json("list")["jobs"]) == 1
    record = project.json("show")["record"]
    spans = [(part["after_step"], part["steps"], part["kept_steps"]) for part in record["parts"]]
    assert spans == [(0, 15, 10), (10, 30, 30)] and record["steps"] == 40
    assert record["parts"][1]["loaded"]["sha256"] == checkpoint
    # The second part's own source must outlast a collection of garbage.
    assert project.run("gc").returncode == 0
    (recheck,) = project.recheck("IDENTICAL")["record"]["rechecks"]
    assert recheck["matched_steps"] == 40


def test_a_record_shows_live_on_a_service_and_outlasts_it(project):
    project.tiny_script(SAVING)
    server = project.serve()
    token = project.token("viewer")
    process = project.start("record", "--name", "the real run", "--", *COMMAND, "wait")
    project.reached("half-way")
    project.hurry(lambda: project.samples(token)["twinrun_steps_total"] == 15)
    wait_for(lambda: "recording part-1, at its step 15" in project.fetch("/jobs/1", token).text)
    assert "has not ended" in project.run("recheck").stderr
    address = project.env["TWINRUN_SERVER"]
    kill(server.pid)
    project.go_on()
    assert "not stored yet" in process.communicate(timeout=PATIENCE)[1] and process.returncode == 0
    project.serve(listen=address)
    assert project.json("show")["record"]["steps"] == 40
    project.start("worker")
    project.recheck("IDENTICAL", "--python", SCRIPTS_PYTHON)
    assert project.run("delete", 1).returncode == 0
    assert not list((project.home / "records").iterdir())


def test_cancelling_a_record_does_not_touch_its_training(project):
    project.tiny_script(SAVING)
    process = project.start("record", "--", *COMMAND, "wait")
    project.reached("half-way")
    project.hurry(lambda: project.json("list")["jobs"])
    project.run("cancel", 1)
    project.go_on()
    assert "dropped" in process.communicate(timeout=PATIENCE)[1] and process.returncode == 0
    assert (project.folder / "model.pt").exists()
    assert "cancelled" in project.recheck("INCONCLUSIVE")["headline"]


@pytest.mark.parametrize("sealed_late", [False, True])
def test_a_records_secrets_reach_its_command_and_no_file_of_the_home(project, sealed_late):
    project.env["HF_TOKEN"] = "inherited-0123456789"
    project.script("""
        train(2), print(sys.argv[1]), wait_at("trained")
        raise ValueError(sys.argv[1].partition("=")[2], os.environ["HF_TOKEN"])
    """)
    process = project.start("record", "--", *COMMAND, "--api-key=typed-0123456789")
    kill(*helpers(process, project.reached("trained")) * sealed_late)
    project.go_on()
    assert process.communicate(timeout=PATIENCE)[0] == "--api-key=typed-0123456789\n"
    del project.env["HF_TOKEN"]
    assert project.json("show")["record"]["steps"] > 0
    stored = b"".join(path.read_bytes() for path in project.home.rglob("*") if path.is_file())
    assert b"ValueError" in stored and b"0123456789" not in stored


@pytest.mark.parametrize(
    "saving", ["torch.save(model, 'best.pt')", "open('best.pt', 'w').write('1')"]
)
def test_a_file_that_another_program_overwrites_is_not_taken_for_the_runs(project, saving):
    project.script(f"model = train(2); {saving}; wait_at('saved')")
    process = project.start("record", "--", *COMMAND)
    project.reached("saved")
    if "open" in saving:
        (state,) = project.home.glob("records/*/state")
        project.hurry(lambda: "best.pt" in state.read_text())
    project.write("best.pt", "foreign")
    project.go_on()
    assert "something else changed best.pt" in process.communicate(timeout=PATIENCE)[1]
    assert project.run("list", "--wrote", "best.pt").returncode == 1


def test_a_file_leads_back_to_the_jobs_that_wrote_it(project):
    project.script("torch.save(train(2).state_dict(), 'model.pt')")
    project.check("IDENTICAL")
    project.run("record", "--", *COMMAND)
    moved = (project.folder / "model.pt").rename(project.base / "shipped.bin")
    assert [job["id"] for job in project.json("list", "--wrote", moved)["jobs"]] == ["2", "1"]
    assert project.run("list", "--wrote", "train.py").returncode == 1
    assert project.run("list", "--wrote", "missing").returncode == 2
    for words in (("show", "-o", "page.html"), ("watch",), ("history",), ("compare", 1, 2)):
        assert project.run(*words).returncode == 0, words
    assert "own terminal" in project.run("logs").stderr
    refused = project.run("submit", project.write("job.yaml", "{audit: record, command: ls}"))
    assert "twinrun record" in refused.stderr
