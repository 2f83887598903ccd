"""`twinrun resume` on plain loops: what was lost, and when there is no answer."""

import pytest

from support.project import lost, place

# Every kind of state, of which those named in the arguments are not restored.
EVERYTHING = """
    import copy, random
    import numpy as np
    random.seed(0), np.random.seed(0)
    forget = sys.argv[1:]
    data = torch.randn(12, 4, 4)
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(0.5), nn.Linear(4, 1))
    ema = copy.deepcopy(model).requires_grad_(False)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 5)
    scaler = torch.amp.GradScaler("cpu", init_scale=4.0, growth_interval=3)
    parts = dict(model=model, ema=ema, optimizer=optimizer, scheduler=scheduler, scaler=scaler)
    step = position = 0
    if os.path.exists("last.pt"):
        saved = torch.load("last.pt", weights_only=False)
        if "buffers" in forget:
            saved["model"]["1.running_mean"].zero_()
        for name, part in parts.items():
            if name not in forget:
                part.load_state_dict(saved[name])
        if "generators" not in forget:
            torch.set_rng_state(saved["torch"]), random.setstate(saved["random"])
        step = saved["step"] - ("progress" in forget)
        position = 0 if "position" in forget else saved["step"]
    while step < 10:
        optimizer.zero_grad()
        scaler.scale(model(data[position]).square().mean() * random.random()).backward()
        scaler.step(optimizer), scaler.update(), scheduler.step()
        for average, weight in zip(ema.parameters(), model.parameters()):
            average.lerp_(weight.detach(), 0.5)
        step, position = step + 1, position + 1
        if step % 4 == 0:
            saved = {name: part.state_dict() for name, part in parts.items()}
            if "half" in forget:
                saved["model"] = {name: tensor.half() for name, tensor in saved["model"].items()}
            saved.update(step=step, torch=torch.get_rng_state(), random=random.getstate())
            torch.save(saved, "last.pt")
"""

# With no optimizer, so that it starts quickly.
SIMPLE = """
    model, done = nn.Linear(4, 1), 0
    if os.path.exists({read!r}):
        saved = torch.load({read!r})
        model.load_state_dict(saved["model"])
        done = saved["done"] {slip}
    for done in range(done + 1, 7):
        train(1, model)
        if done % 3 == 0:
            torch.save({{"model": model.state_dict(), "done": done}}, {write!r})
"""


def simple(project, read="last.pt", write="last.pt", slip=""):
    project.script(SIMPLE.format(read=read, write=write, slip=slip))


def test_a_whole_checkpoint_is_identical_at_each_kill(project):
    project.script(EVERYTHING)
    report = project.resume("IDENTICAL", "--kill-after", "5,9")
    restarts = report["restarts"]
    assert [(r["kill_after"], r["resumed_from"], r["checkpoint"]) for r in restarts] == [
        (5, 4, "last.pt"),
        (9, 8, "last.pt"),
    ]
    assert len(restarts[0]["states"]) == 10 and not lost(restarts[0])
    unbroken, killed, restarted = project.timelines()[0]["losses"]
    assert list(map(int, killed["steps"] + restarted["steps"])) == [*range(1, 6), *range(5, 11)]
    assert killed["values"][:4] + restarted["values"] == unbroken["values"]


def test_each_thing_that_is_not_restored_is_named(project):
    project.script(EVERYTHING)
    forget = (
        "buffers",
        "ema",
        "optimizer",
        "scheduler",
        "scaler",
        "generators",
        "position",
        "progress",
    )
    report = project.resume("DIVERGED", "--kill-after", 6, command=("python", "train.py", *forget))
    (restart,) = report["restarts"]
    assert restart["resumed_from"] == 4 and place(report)[:2] == (5, "BUFFER")
    expected = {"BUFFERS", "COPIES", "OPTIMIZER", "SCHEDULER", "SCALER", "GENERATOR", "DATA"}
    assert lost(restart) == expected | {"PROGRESS"}
    assert report["cause"]["line"] == project.line_of("torch.save")
    text = project.run("show").stdout
    for words in (
        "Python's generator",
        "the batch of step 1",
        "repeats 1 step",
        "twinrun.checkpoint",
    ):
        assert words in text


@pytest.mark.parametrize(("forget", "detail"), [("half", "lower precision"), ("model", "another")])
def test_weights_that_do_not_come_back_are_aligned_by_the_rest(project, forget, detail):
    project.script(EVERYTHING)
    report = project.resume("DIVERGED", "--kill-after", 6, command=("python", "train.py", forget))
    weights = report["restarts"][0]["states"][0]
    assert place(report)[:2] == (5, "PARAMETER") and detail in weights["detail"]


@pytest.mark.parametrize("exact", [False, True])
def test_a_checkpoint_inside_an_accumulation_window_needs_the_gradients(project, exact):
    project.script(
        f"""
        from twinrun.checkpoint import Checkpoints
        data, model = torch.randn(12, 4), nn.Linear(4, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        checkpoints = Checkpoints("saved", every=7, model=model, optimizer=optimizer)
        checkpoints.restore()
        if not {exact}:
            model.zero_grad()
        for index in range(checkpoints.step, 12):
            model(data[index]).square().sum().backward()
            if index % 3 == 2:
                optimizer.step()
                optimizer.zero_grad()
            checkpoints.save()
        """
    )
    report = project.resume("IDENTICAL" if exact else "DIVERGED", "--kill-after", 3)
    assert lost(report["restarts"][0]) == (set() if exact else {"GRADIENTS"})


def test_a_restart_from_nothing_diverges_although_it_ends_alike(project):
    simple(project, read="last.pth")
    report = project.resume("DIVERGED", "--kill-after", 5)
    assert report["divergence"]["component"] == "STEP_COUNT"
    assert "from nothing" in report["divergence"]["detail"]


def test_a_lost_copy_counts_although_it_never_changes_again(project):
    project.script(
        """
        model, best, done = nn.Linear(4, 1), nn.Linear(4, 1), 0
        if os.path.exists("last.pt"):
            model.load_state_dict(torch.load("last.pt"))
            done = 3
        for done in range(done + 1, 7):
            train(1, model)
            if done == 2:
                best.load_state_dict(model.state_dict())
            if done == 3:
                torch.save(model.state_dict(), "last.pt")
        """
    )
    assert lost(project.resume("DIVERGED", "--kill-after", 5)["restarts"][0]) == {"COPIES"}


def test_each_start_may_save_under_another_name(project):
    project.script(
        """
        model, done, starts = nn.Linear(4, 1), 0, os.path.exists("0.pt")
        if starts:
            weights, done = torch.load("0.pt")
            model.load_state_dict(weights)
        for done in range(done + 1, 7):
            train(1, model)
            torch.save((model.state_dict(), done), f"{starts:d}.pt")
        """
    )
    project.resume("IDENTICAL", "--kill-after", 4)


def test_skipped_steps_are_named(project):
    simple(project, slip="+ 1")
    report = project.resume("DIVERGED", "--kill-after", 5)
    assert place(report)[:2] == (6, "STEP_COUNT") and lost(report["restarts"][0]) == {"PROGRESS"}


@pytest.mark.parametrize(
    ("kill_after", "slip", "kind", "words"),
    [
        (2, "", "KIND_NO_CHECKPOINT", "--kill-after 4"),
        (7, "", "KIND_NOT_KILLED", "smaller"),
        (5, "+ 9", "KIND_NO_STEPS", "leaves training to do"),
        (5, "+ None", "KIND_CRASHED", "Fix the script"),
    ],
)
def test_an_audit_that_shows_nothing_is_inconclusive(project, kill_after, slip, kind, words):
    simple(project, slip=slip)
    obstacle = project.resume("INCONCLUSIVE", "--kill-after", kill_after)["obstacle"]
    assert obstacle["kind"] == kind and words in obstacle["next_step"]


def test_a_checkpoint_that_the_runs_share_is_inconclusive(project):
    shared = str(project.base / "last.pt")
    simple(project, read=shared, write=shared, slip="- 3")
    report = project.resume("INCONCLUSIVE", "--kill-after", 2, "--allow-write", shared)
    assert report["obstacle"]["kind"] == "KIND_SHARED_FILES"


def test_a_script_that_does_not_repeat_is_not_blamed_on_its_checkpoint(project):
    project.script("train(4, batch=lambda step: torch.full((2, 4), time.time() % 1))")
    report = project.resume("DIVERGED", "--kill-after", 2)
    assert "cause" not in report and any("before the kill" in w for w in report["warnings"])


# Its training resumes exactly. `{restore}` is all that it gets back besides.
WITH_RESULTS = """
    model, done, best, began = nn.Linear(4, 1), 0, 9.0, time.time()
    cursor = state = {{"row": 0}}
    if os.path.exists("last.pt"):
        saved = torch.load("last.pt")
        model.load_state_dict(saved["model"])
        done = saved["done"]
        {restore}
    for done in range(done + 1, 10):
        cursor["row"] += 1
        train(1, model, batch=lambda step: torch.full((2, 4), cursor["row"] / 9))
        best = min(best, abs(done - 2.0))
        with open("log.csv", "a") as log:
            print(done, time.time(), file=log)
        if done % 3 == 0:
            with torch.no_grad():
                score = model(torch.ones(4))
            kept = {{"model": model.state_dict(), "done": done, "best": best, "state": state}}
            torch.save(kept | {{"took": (time.time() - began) ** 0.5}}, "last.pt")
"""


def test_a_whole_checkpoint_is_identical_in_its_results_and_after_two_restarts(project):
    restore = 'best = saved["best"]; state.update(saved["state"])'
    project.script(WITH_RESULTS.format(restore=restore))
    report = project.resume("IDENTICAL")
    kills = [
        (r["first_kill_after"], r["kill_after"], r["resumed_from"]) for r in report["restarts"]
    ]
    assert kills == [(0, 4, 3), (0, 7, 6), (4, 7, 6)]
    assert report["coverage"]["evaluation"] == report["coverage"]["files"] == "MATCH_SAME"
    assert project.run("export", "-o", project.base / "evidence").returncode == 0


def test_a_lost_best_score_is_named(project):
    project.script(WITH_RESULTS.format(restore='state.update(saved["state"])'))
    report = project.resume("DIVERGED", "--kill-after", 5)
    assert place(report)[1:] == ("OUTPUT", 'last.pt["best"]')
    assert "best score" in report["cause"]["fix"]


def test_a_position_that_only_a_restart_saves_wrongly_shows_at_the_second(project):
    restore = 'best = saved["best"]; cursor = saved["state"]'
    project.script(WITH_RESULTS.format(restore=restore))
    report = project.resume("DIVERGED", "--training-only")
    assert [r["verdict"] for r in report["restarts"]] == ["IDENTICAL", "IDENTICAL", "DIVERGED"]
    assert place(report)[:2] == (7, "INPUT")
