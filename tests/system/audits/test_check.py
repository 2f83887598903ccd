"""`twinrun check` and the commands around it, with the embedded server."""

import json
import os
import pty
import shutil
import signal
import sqlite3
import tempfile

import pytest

from support.project import is_alive, place, wait_for

# A run that never ends, with a grandchild that has left its session and ignores SIGTERM.
ENDLESS = """
    (setsid bash -c 'trap "" TERM; echo $$ > "$MARKS/daemon"; exec sleep 999' &)
    echo started; echo $$ > "$MARKS/main"; exec sleep 999
"""


def start_endless(project):
    process = project.start(
        "check", "--json", "--allow-write", project.marks, "--", "bash", "-c", ENDLESS
    )
    marks = [project.marks / name for name in ("daemon", "main")]
    wait_for(lambda: all(mark.exists() and mark.read_text() for mark in marks))
    return process, [int(mark.read_text()) for mark in marks]


def test_the_demo_gives_one_verdict_of_each_kind(project):
    done = project.run("demo")
    text = done.stdout
    assert done.returncode == 0, done.stderr
    assert "IDENTICAL: 2 runs match bit for bit for 115 steps" in text
    assert "DIVERGED at step 24 (identical through step 23)" in text

    assert [job["verdict"] for job in project.json("list")["jobs"]] == ["DIVERGED", "IDENTICAL"]
    assert project.run("show", "1").stdout in text
    assert project.run("watch", "2").returncode == 1
    assert "epoch 5" in project.run("logs", "1", "--run", "twin-2").stdout
    report = project.json("show", "2")
    assert place(report) == (24, "INPUT", "args[0]")
    assert report["divergence"]["rank"] == 0 and report["loss_gap"]["first"] > 0
    with sqlite3.connect(project.home / "twinrun.db") as database:
        rows = database.execute("SELECT DISTINCT stack_id, torch FROM runs").fetchall()
    fingerprint = report["runs"][0]["fingerprint"]
    assert rows == [(fingerprint["stack_id"], fingerprint["software"]["torch"])]
    assert fingerprint["software"]["libraries"]["libtorch_cpu.so"]


def test_steps_stops_an_endless_script(project):
    project.script("train(10**9)")
    report = project.check("IDENTICAL", "--steps", "7", "--runs", "3", "--parallel")
    assert [run["steps"] for run in report["runs"]] == [7, 7, 7]
    assert report["headline"].endswith("the first 7 steps")


def test_endless_twins_stop_once_they_have_diverged(project):
    project.script("""
        model = nn.Linear(4, 1)
        def drift(step):
            model.bias.data += (step == 5) * os.getpid() * 1e-6
        # On one batch the weights would soon settle, and then there are no more steps.
        train(10**9, model, drift, lambda step: torch.randn(2, 4) + step % 2)
    """)
    report = project.check("DIVERGED", "--parallel")
    assert report["loss_gap"]["last_step"] == report["divergence"]["step"] + 100


@pytest.mark.parametrize(
    ("command", "kind", "words"),
    [
        (["no-such-program"], "KIND_NOT_STARTED", "cannot run no-such-program"),
        (["python", "absent.py"], "KIND_CRASHED", "can't open file"),
        (["python", "-c", "print(1)"], "KIND_NO_TORCH", "never imported torch"),
        (["python", "train.py", "pass"], "KIND_NO_STEPS", "optimizer.step()"),
        (["python", "-I", "train.py", "train(2)"], "KIND_NOT_ATTACHED", "drop those flags"),
        (["true"], "KIND_NOT_ATTACHED", "must run a Python script"),
        (["python", "train.py", "train(3); {}['lr']"], "KIND_CRASHED", "KeyError: 'lr'"),
        (
            ["bash", "-c", "python train.py 'train(3); os.kill(os.getpid(), 9)'; true"],
            "KIND_CRASHED",
            "train.py",
        ),
    ],
)
def test_bad_input_is_inconclusive_with_the_cause_and_the_way_out(project, command, kind, words):
    project.script("exec(sys.argv[1])")
    obstacle = project.check("INCONCLUSIVE", command=command)["obstacle"]
    assert obstacle["kind"] == kind and obstacle["next_step"]
    assert words in project.run("show").stdout


@pytest.mark.parametrize("flag", ["--timeout", "--stall-timeout"])
def test_a_script_that_hangs_is_ended_and_shows_where(project, flag):
    project.tiny_script("mark('hanging'); signal.pause()")
    process = project.start("check", "--json", flag, "20m", "--", "python", "train.py")
    project.reached("hanging")
    project.skip(20 * 60)
    obstacle = project.report(process, "INCONCLUSIVE")["obstacle"]
    assert obstacle["kind"] == "KIND_TIMED_OUT" and flag in obstacle["next_step"]
    assert f'File "train.py", line {project.line_of("hanging")}' in obstacle["stderr_tail"]


REFUSED = "torch.zeros(3).put_(torch.tensor([0]), torch.ones(1))"


def test_an_operator_with_no_deterministic_form_ends_no_audit(project):
    project.script(f"train(4, each=lambda step: {REFUSED})")
    (warning,) = project.check("IDENTICAL", "--save-baseline", "bits.yaml", "--parallel")[
        "warnings"
    ]
    assert warning.startswith(f"put_ at train.py:{project.line_of('put_')} has no deterministic")
    project.check("IDENTICAL", "--baseline", "bits.yaml")
    assert (
        project.check("IDENTICAL", "--parallel", as_is=False)["profile"]["trial"]["verdict"]
        == "IDENTICAL"
    )


def test_an_operator_that_the_scripts_own_strictness_refuses_is_named_with_its_line(project):
    project.script(f"torch._C._set_deterministic_algorithms(True); {REFUSED}")
    report = project.check("INCONCLUSIVE")
    assert report["obstacle"]["kind"] == "KIND_REFUSED_OPERATOR"
    cause = report["cause"]
    assert (cause["op"], cause["file"], cause["line"]) == (
        "put_",
        "train.py",
        project.line_of("put_"),
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("check", "no command to audit"),
        ("check --runs 1 -- true", "from 2 to 1000"),
        ("check --steps lots -- true", "--steps: 'lots' is not a whole number"),
        ("check --data absent -- true", "absent does not exist"),
        ("check --bogus -- true", "twinrun check --help"),
        ("chek", "Did you mean 'check'?"),
        ("show 99", "there is no job 99"),
        ("submit absent.yaml", "there is no file absent.yaml"),
        ("list --server unix:absent.sock", "no server answers"),
        ("serve --lease 0s", "give a time from 1s"),
        ("worker", "needs a server"),
    ],
)
def test_a_usage_error_exits_with_2_and_says_what_to_do(project, arguments, words):
    done = project.run(*arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr


@pytest.mark.parametrize("how", ["ctrl-c", "cancel", "kill"])
def test_every_process_and_folder_of_a_run_goes_however_the_job_ends(project, how):
    temporary = project.env["TMPDIR"] = tempfile.mkdtemp(dir="/tmp")
    process, pids = start_endless(project)
    assert project.json("list")["jobs"][0]["state"] == "STATE_RUNNING"
    probe_folders = os.listdir(temporary)
    if how == "cancel":
        assert project.run("cancel", "1").returncode == 0
    else:
        process.send_signal(signal.SIGINT if how == "ctrl-c" else signal.SIGKILL)
    if how == "kill":
        process.wait()
        assert project.json("show")["obstacle"]["kind"] == "KIND_INTERRUPTED"
    else:
        assert project.report(process, "INCONCLUSIVE")["obstacle"]["kind"] == "KIND_CANCELLED"
    wait_for(lambda: not any(map(is_alive, pids)))
    (scratch,) = (f"{temporary}/{name}" for name in probe_folders if name.endswith("-1"))
    wait_for(lambda: not os.listdir(project.home / "work") and not os.path.exists(scratch))
    shutil.rmtree(temporary)
    state = "STATE_INTERRUPTED" if how == "kill" else "STATE_CANCELLED"
    assert project.json("list")["jobs"][0]["state"] == state


def test_ctrl_c_reports_what_was_compared_so_far(project):
    project.tiny_script(
        "first = first_run(); train(50, each=lambda s: s < 20 or first or signal.pause())"
    )
    process = project.start("check", "--json", "--", "python", "train.py")
    wait_for(lambda: '"steps_compared": 19' in project.run("show", "--json").stdout)
    process.send_signal(signal.SIGINT)
    assert project.report(process, "INCONCLUSIVE")["steps_compared"] == 19


def test_commands_at_once_in_a_new_home_each_run_their_own_job(project):
    started = [project.start("check", "--json", "--", "echo", str(number)) for number in range(4)]
    jobs = [project.report(process, "INCONCLUSIVE")["job"] for process in started]
    assert [project.run("logs", job).stdout for job in jobs] == ["0\n", "1\n", "2\n", "3\n"]


def test_submit_runs_a_spec_from_the_specs_folder(project):
    project.write("jobs/audit.yaml", "name: nightly\ncommand: cat audit.yaml")
    assert project.run("submit", "jobs/audit.yaml").returncode == 2
    assert "nightly: cat audit.yaml" in project.run("list").stdout
    assert project.run("logs").stdout.startswith("name: nightly")


def on_terminal(project, *arguments, go_on_at=b""):
    ours, theirs = pty.openpty()
    process = project.start(*arguments, stdout=theirs, stderr=theirs)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as screen:
        shown = b""
        while go_on_at not in shown:
            shown += screen.read(1 << 16)
        if go_on_at:
            project.go_on()
        process.wait()
        return (shown + screen.read(1 << 16)).decode()


def test_a_terminal_gets_a_live_line_and_colour_and_a_pipe_gets_neither(project):
    project.env["TERM"] = "xterm"
    project.tiny_script("wait_at('printed')")
    script = r"printf '\e]0;title\a' | tee /dev/stderr; python train.py; false"
    shown = on_terminal(project, "check", "--", "bash", "-c", script, go_on_at=b"\r[")
    assert "\x1b[1;33mINCONCLUSIVE" in shown
    assert "\x1b]0" not in shown + on_terminal(project, "logs")
    piped = project.start("check", "--", "bash", "-c", script)
    progress = next(line for line in piped.stderr if "twin-1" in line)
    project.go_on()
    assert "\x1b" not in progress + "".join(piped.communicate())
    project.env["NO_COLOR"] = "1"
    assert "\x1b" not in on_terminal(project, "show")


def test_json_is_alone_on_stdout_with_zero_values_present(project):
    report = json.loads(project.run("check", "--json", "echo", "--json").stdout)
    assert (report["job"], report["steps_compared"], report["warnings"]) == ("1", 0, [])
    assert project.run("logs").stdout == "--json\n"
