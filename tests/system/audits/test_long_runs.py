"""An answer costs what the fault needs: twins take looks first, and replays skip to a snapshot."""

import os
import signal

import pytest
import torch

from support.loops import LOOPS, START, counting
from support.project import wait_for

LOOK = 128


def runs(project):
    """The folder of each attempt that ran."""
    return sorted(path.name for path in (project.home / "jobs/1").iterdir())


def verifies(project):
    assert project.run("export", "--output", project.base / "evidence.zip").returncode == 0
    done = project.run("verify", project.base / "evidence.zip")
    assert done.returncode == 0, done.stdout + done.stderr


def test_an_early_fault_shows_however_long_the_script_is(project):
    project.tiny_script("train(10**9, batch=lambda step: 0.1 if step < 90 else os.getpid() / 1e7)")
    report = project.check("DIVERGED")
    assert report["divergence"]["step"] == 90
    assert [run["steps"] for run in report["runs"]] == [LOOK, LOOK]
    verifies(project)


def test_twins_that_match_in_the_look_start_again_and_are_compared_whole(project):
    project.tiny_script(
        "train(300, batch=lambda step: 0.1 if step < 300 else float(sys.argv[1]) * os.getpid())"
    )
    report = project.check("IDENTICAL", command=("python", "train.py", "0"))
    assert (report["steps_compared"], report["coverage"]["stopped_early"]) == (300, False)
    assert runs(project) == ["twin-1.1", "twin-1.2", "twin-2.1", "twin-2.2"]
    verifies(project)
    assert (
        project.check("DIVERGED", command=("python", "train.py", "1e-7"))["divergence"]["step"]
        == 300
    )


def test_a_running_report_says_how_far_it_has_matched_and_ctrl_c_keeps_that(project):
    project.tiny_script("train(300, each=lambda step: step == 200 and wait_at('past'))")
    process = project.start("check", "--json", "--", "python", "train.py")
    project.reached("past")
    assert project.json("show")["headline"] == f"no difference in {LOOK} steps so far"
    process.send_signal(signal.SIGINT)
    report = project.report(process, "INCONCLUSIVE")
    assert report["matched_steps"] == LOOK and f"in the first {LOOK} steps" in report["headline"]
    verifies(project)


@pytest.mark.parametrize("fault", [900, 0])
def test_a_slow_first_twin_makes_way_for_the_second(project, fault):
    project.tiny_script(f"""
        def has_order_to_stop():
            return any(open(os.environ["TWINRUN_PROBE_FOLDER"] + "/stop", "rb").read())
        def each(step):
            if step == 1000 and first_run():
                wait_at("slow")
                each.is_slow = True
            while step == 1003 and vars(each) and not has_order_to_stop():
                time.sleep(0.01)
        train(1200, each=each, batch=lambda step: os.getpid() / 1e7 if step == {fault} else 0.1)
    """)
    process = project.start(
        "check", "--json", "--as-is", "--no-explain", "--", "python", "train.py"
    )
    project.reached("slow")
    project.skip(700)
    project.go_on()
    report = project.report(process, "DIVERGED" if fault else "IDENTICAL")
    assert report["runs"][0]["steps"] == (1008 if fault else 1200)
    assert ("twin-1.3" in runs(project)) == (not fault)
    verifies(project)


def test_a_script_that_only_evaluates_gets_a_look_too(project):
    project.script("""
        model = nn.Linear(4, 1).requires_grad_(False)
        while True:
            print(model(torch.full((4,), float(os.getpid()))).item())
    """)
    assert project.check("DIVERGED")["divergence"]["call"] == 1


def explain_late_fault(project, text):
    """Returns the report, and the steps that were computed after the twins."""
    tally, flags, count = counting(project)
    project.script(count + text)
    report = project.explain("--as-is", *flags)
    twins = 2 * LOOK + sum(run["steps"] for run in report["runs"])
    return report, tally.stat().st_size - twins


@pytest.mark.parametrize("loop", LOOPS)
def test_replays_and_trials_go_on_from_a_snapshot(project, loop):
    report, steps = explain_late_fault(project, START + LOOPS[loop])
    ((kind, line, confirmed),) = project.causes(report)
    assert (kind, confirmed) == ("ENTROPY", True) and "default_rng" in line
    assert any("went on from a snapshot" in note for note in report["explanation"]["notes"])
    # From the first step, the four runs would take over 600.
    assert steps < 4 * 60


SIMPLE = """
model, level = nn.Linear(4, 1), torch.zeros(())
model.register_forward_hook(count)
for step in range(1, 161):
    {batch}
    output = model(x)
    level = 0.9 * level + 0.1 * output.detach().mean()
    (output - {target}).square().mean().backward()
    with torch.no_grad():
        for weight in model.parameters():
            weight -= 0.01 * weight.grad
            weight.grad = None
"""


def test_a_snapshot_does_not_hide_a_generator_that_was_never_seeded(project):
    batch = "x = torch.rand(2, 4) + (random.random() if step > 150 else 0)"
    report, steps = explain_late_fault(
        project, "import random" + SIMPLE.format(batch=batch, target=1)
    )
    assert project.causes(report) == [("UNSEEDED_GENERATOR", batch, True)] and steps < 4 * 60


def test_where_a_snapshot_does_not_hold_the_runs_start_from_the_first_step(project):
    batch = "x = torch.rand(2, 4) + (os.getpid() / 1e7 if step > 150 else 0)"
    report, _ = explain_late_fault(project, SIMPLE.format(batch=batch, target="level - 1"))
    assert project.causes(report) == [("PROCESS_ID", batch, True)]
    assert any("did not match the twins" in note for note in report["explanation"]["notes"])


def test_a_script_that_writes_real_files_as_it_trains_never_has_its_steps_skipped(project):
    cache = project.base / "tally/outputs"
    batch = "x = torch.rand(2, 4) + (os.getpid() / 1e7 if step > 150 else 0)"
    saving = f"    step == 100 and torch.save(output, {str(cache)!r})\n"
    report, _ = explain_late_fault(project, SIMPLE.format(batch=batch, target=1) + saving)
    assert project.causes(report) == [("PROCESS_ID", batch, True)]
    assert torch.load(cache).all()


def test_a_replay_that_its_zeros_lead_astray_ends_before_it_writes_a_real_file(project):
    model = project.base / "tally/model.pt"
    batch = "x = torch.rand(2, 4) + (os.getpid() / 1e7 if step > 150 else 0)"
    saving = f"    output.detach().numpy().any() or torch.save(output, {str(model)!r})\n"
    report, _ = explain_late_fault(project, SIMPLE.format(batch=batch, target=1) + saving)
    assert project.causes(report) == [("PROCESS_ID", batch, True)] and not model.exists()


def test_snapshots_stay_on_the_worker_and_go_when_the_job_ends(project):
    batch = "x = torch.rand(2, 4) + (os.getpid() / 1e7 if step > 150 else 0)"
    is_replay = "os.path.isdir(os.environ['TWINRUN_PROBE_FOLDER'] + '/snapshots')"
    waits = f"{is_replay} and first_run() and wait_at('replay')\n"
    project.script(
        f"os.environ['MARKS'] = {str(project.marks)!r}\n{waits}def count(*_): pass"
        + SIMPLE.format(batch=batch, target=1)
    )
    project.serve()
    workers = [project.start("worker"), project.start("worker")]

    def kept():
        links = (
            f"/proc/{w.pid}/fd/{fd}" for w in workers for fd in os.listdir(f"/proc/{w.pid}/fd")
        )
        return [path for link in links if "/snapshots/" in (path := os.path.realpath(link))]

    process = project.start("check", "--json", "--as-is", "--", "python", "train.py")
    project.reached("replay")
    assert len(kept()) > 1 and all(path.endswith(" (deleted)") for path in kept())
    project.go_on()
    notes = project.report(process, "DIVERGED")["explanation"]["notes"]
    assert any("went on from a snapshot" in note for note in notes)
    wait_for(lambda: not kept())
    assert not list(project.home.glob("jobs/1/*/calls"))
