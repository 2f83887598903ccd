"""A check judges the command as it was typed, and says what the deterministic profile would do."""

from support.formats import read_trace
from support.project import place

VOCABULARY = """
    words = [f"word {number}" for number in range(50)]
    index = {word: number for number, word in enumerate(set(words))}
    train(3, batch=lambda step: torch.tensor([float(index[word]) for word in words[:4]]))
"""


def test_where_the_profile_is_the_cure_its_lines_make_the_script_repeat(project):
    script = project.script(VOCABULARY)
    report = project.explain(enforce=False)
    assert [cause[::2] for cause in project.causes(report)] == [("HASH_ORDER", True)]
    trial = report["profile"]["trial"]
    assert trial["verdict"] == "IDENTICAL" and report["profile"]["enforced"] == []
    assert trial["lines"][1] in project.run("show").stdout
    assert project.run("export", "-o", project.base / "evidence").returncode == 0

    assert project.check("IDENTICAL", "--enforce")["profile"]["enforced"]
    script.write_text("\n".join([*trial["lines"], script.read_text()]))
    project.check("IDENTICAL")


def test_a_sound_script_costs_two_whole_runs_and_short_ones(project):
    project.tiny_script("train(500)")
    report = project.check("IDENTICAL", as_is=False)
    trial = report["profile"]["trial"]
    assert (trial["verdict"], trial["steps_compared"], trial["changes_bits"]) == (
        "IDENTICAL",
        20,
        False,
    )
    steps = [read_trace(path)[-1].step for path in project.home.glob("jobs/1/*/*.trace")]
    assert sorted(steps) == [20, 128, 128, 500, 500]
    assert "Under the deterministic profile it repeats too" in " ".join(
        project.run("show").stdout.split()
    )


def test_a_profile_that_only_changes_the_bits_is_no_fault(project):
    project.tiny_script("""
        from tiny_trainer import PLAN
        train(50, batch=lambda step: 1 + ("SETTING_DETERMINISTIC_ALGORITHMS" in PLAN))
    """)
    trial = project.check("IDENTICAL", as_is=False)["profile"]["trial"]
    assert (trial["verdict"], trial["changes_bits"]) == ("IDENTICAL", True)


def test_twins_that_match_by_the_luck_of_their_hash_seeds_are_found_out(project):
    project.tiny_script('train(50, batch=lambda step: 1 + ("PYTHONHASHSEED" in os.environ))')
    report = project.check("DIVERGED", as_is=False)
    assert place(report)[0] == 1 and report["divergence"]["runs"] == ["twin-1", "luck"]


def test_enforce_is_a_spec_key_and_excludes_as_is(project):
    project.tiny_script('train(2, batch=lambda step: hash("word") % 997)')
    project.write("twinrun.yaml", "command: python train.py\nenforce: true")
    assert project.json("submit")["verdict"] == "IDENTICAL"
    assert "Drop one" in project.run("check", "--enforce", "--as-is", "--", "true").stderr


def test_settings_and_unseeded_draws_are_those_of_the_process_that_trains(project):
    project.write(
        "train.py",
        """
        import os, torch
        if os.fork() == 0:
            os._exit(0)
        os.wait()
        if os.fork() == 0:
            torch.backends.cudnn.benchmark = True
            weight = torch.randn(3, requires_grad=True)
            weight.sum().backward()
            weight.data -= weight.grad
            os._exit(0)
        os.wait()
        """,
    )
    report = project.check("IDENTICAL", "--enforce")
    assert report["headline"].startswith("IDENTICAL only with twinrun's seeds")
    assert report["runs"][0]["fingerprint"]["settings"]["cudnn.benchmark"] == "True"


def test_an_unseeded_draw_on_a_gpu_is_noticed(project):
    project.write(
        "train.py",
        """
        import struct, types, torch
        weight = torch.ones(3, requires_grad=True)
        weight.sum().backward()
        weight.data -= weight.grad
        # A CUDA generator's state is its seed and its offset, which each draw moves on.
        state = torch.tensor(list(struct.pack("QQ", 0, 4)), dtype=torch.uint8)
        torch.cuda.default_generators = (types.SimpleNamespace(get_state=lambda: state),)
        torch.cuda.is_initialized = lambda: True
        torch.cuda.is_current_stream_capturing = lambda: False
        """,
    )
    assert "torch's global generator" in project.check("IDENTICAL", "--enforce")["headline"]
