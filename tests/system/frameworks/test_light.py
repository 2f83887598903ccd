"""`--level light`."""

from support.formats import read_trace
from support.project import place

# The buffer has no effect on the loss, so only the state shows it.
SCRIPT = """
    model, first = nn.Linear(4, 1), first_run()
    model.register_buffer("count", torch.zeros(()))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for step in range(1, 41):
        model.count += time.time() % 1 if step == {step} else 0
        optimizer.zero_grad()
        model(torch.randn(2, 4)).square().mean().backward()
        optimizer.step()
"""


def test_the_state_is_recorded_at_every_16th_step_and_at_the_end(project):
    project.script(SCRIPT.format(step=0))
    report = project.check("IDENTICAL", "--level", "light")
    assert report["coverage"]["level"] == "LEVEL_LIGHT"
    assert "the state only at every 16th step" in " ".join(project.run("show").stdout.split())
    held = [(r, {e.component for e in r.entries}) for r in read_trace(project.traces()[0])]
    assert [(r.kind, r.step) for r, has in held if "PARAMETER" in has] == [
        *(("step", step) for step in (0, 1, 16, 32)),
        ("closing", 40),
    ]
    assert all(has >= {"INPUT", "LOSS", "RNG"} for _, has in held[1:-1])


def test_the_twins_give_a_range_and_the_search_gives_the_step_and_the_line(project):
    project.script(SCRIPT.format(step=21))
    rough = project.check("DIVERGED", "--level", "light")
    assert (rough["divergence"]["earliest_step"], rough["divergence"]["step"]) == (17, 32)
    assert rough["headline"].startswith("DIVERGED between step 17 and step 32")
    exact = project.explain("--level", "light")
    assert place(exact) == (21, "BUFFER", "Linear.count")
    assert exact["headline"] == "DIVERGED at step 21 (identical through step 20)"
    assert [(kind, confirmed) for kind, _, confirmed in project.causes(exact)] == [("CLOCK", True)]
    assert exact["explanation"]["notes"] == []


def test_a_difference_after_the_last_full_step_is_not_missed(project):
    project.script(SCRIPT.format(step=35))
    assert place(project.explain("--level", "light", "--steps", 37))[0] == 35


def test_an_audit_that_needs_each_step_refuses_it(project):
    project.write("job.yaml", "audit: resume\nlevel: Light\ncommand: python train.py")
    done = project.run("submit", "job.yaml")
    assert done.returncode == 2 and "need each step's state. Drop level" in done.stderr


def test_runs_that_end_apart_say_where_their_state_was_last_compared(project):
    project.script(SCRIPT.format(step=0))
    for steps in (20, 30):
        assert not project.check("IDENTICAL", "--level", "light", "--steps", steps)["warnings"]
    assert "last compared at step 16" in " ".join(project.json("compare", 1, 2)["warnings"])
