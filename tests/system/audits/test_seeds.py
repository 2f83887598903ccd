"""`twinrun seeds` on real scripts."""

import ast
import json
import shutil

import pytest

from support.project import ROOT, wait_for

RANDOM_START = """
    import json
    weight = train(3).weights["weight"]
"""


def values(report, variant=0):
    return [result.get("value") for result in report["seeds"]["variants"][variant]["results"]]


def calls(report):
    return {(c["call"], c["line"]): c["varied"] for c in report["seeds"]["seeding_calls"]}


def test_on_digits_a_better_rate_is_better_and_a_file_name_is_noise(project):
    shutil.copy(ROOT / "examples/digits/train.py", project.folder)
    report = project.seeds(
        *("--seeds", 3, "--slots", 2, "--metric-pattern", "test accuracy"),
        *("--variant", "fast=--lr 3e-3", "--variant", "renamed=--save-to other.pt"),
        command=("python", "train.py", "--epochs", 2, "--lr", "3e-5"),
    )
    outcomes = [comparison["outcome"] for comparison in report["seeds"]["comparisons"]]
    assert outcomes == ["OUTCOME_BETTER", "OUTCOME_NOT_DISTINGUISHABLE"]
    assert report["verdict"] == "IDENTICAL" and len(set(values(report))) == 3
    assert all(calls(report).values()) and len(calls(report)) == 2
    assert len(report["seeds"]["variants"][1]["loss_curve"]) == 46
    text = project.run("show").stdout
    assert text.startswith("fast is better than base; renamed against base is not distinguishable")
    assert "the two train exactly alike" in text


def test_the_scripts_own_seeds_are_varied_and_a_librarys_are_not(project):
    project.script("""
        import copy, pickle, random
        import numpy as np
        from numpy.random import RandomState
        from sklearn.utils import shuffle
        random.seed("text")
        np.random.seed(seed=2**32 - 1)
        old = RandomState(1)
        new = np.random.default_rng([1, 2])
        bits = np.random.Generator(np.random.PCG64(3))
        own = random.Random(4)
        loader = torch.Generator().manual_seed(5)
        kept = np.random.default_rng(6)
        split = shuffle(range(99), random_state=7)
        sampled = list(torch.utils.data.DistributedSampler(range(99), 1, 0))
        assert isinstance(pickle.loads(pickle.dumps(old)), RandomState)
        assert copy.deepcopy(bits).random() == bits.random()
        assert "TWINRUN_SEED" in dict(os.environ) or len(sys.argv) == 1
        again = torch.initial_seed()
        assert torch.manual_seed(again).initial_seed() == again
        draws = [g.random() for g in (random, np.random, old, new, bits, own)]
        draws += [torch.rand(1, generator=loader).item(), torch.rand(1).item(), sampled]
        print((draws, [kept.random(), split]))
        train(2)
    """)
    kept = project.line_of("kept =")
    report = project.seeds("--seeds", 2, "--keep-seed", f"train.py:{kept}")
    first, second = (project.run("logs", f"1/base-seed-{n}").stdout for n in (0, 1))
    assert first == project.bare_output()
    (varied, fixed), (others, still) = map(ast.literal_eval, (first, second))
    assert all(a != b for a, b in zip(varied, others, strict=True)) and fixed == still
    assert [line for (_, line), varies in calls(report).items() if not varies] == [
        kept,
        project.line_of("split ="),
    ]
    assert len(calls(report)) == 12


def test_a_script_that_takes_the_seed_gets_it_unmixed(project):
    project.script("""
        torch.manual_seed(int(os.getenv("TWINRUN_SEED")))
        print("seed", torch.initial_seed())
        train(2)
    """)
    report = project.seeds("--seeds", 2, "--seed", 40, "--metric-pattern", "seed")
    assert values(report) == [40, 41]


def test_a_placeholder_that_the_script_ignores_is_inconclusive(project):
    project.script("train(2); print('a noisy score', time.time() % 1)")
    flags = ("--seeds", 2, "--metric-pattern", "score")
    report = project.seeds(*flags, command=("python", "train.py", "{seed}"), code=2)
    assert report["verdict"] == "INCONCLUSIVE"
    assert report["obstacle"]["kind"] == "KIND_SEED_HAS_NO_EFFECT"
    assert list(calls(report).values()) == [False]
    assert "spread" not in report["seeds"]["variants"][0]


def test_a_run_that_blows_up_does_not_win_with_an_older_value(project):
    project.tiny_script("""
        def batch(step):
            return float(sys.argv[-1]) if step > 1 and sys.argv[1:] else 0.1
        model = Line()
        train(3, model, lambda _: print("error", abs(model.weights["bias"])), batch)
    """)
    report = project.seeds(
        "--seeds", 2, "--variant", "wild=inf", "--metric-pattern", "error ([0-9.]+)"
    )
    assert report["headline"] == (
        "wild cannot be compared with base: 2 of the 2 runs of wild gave NaN"
    )


def test_a_metric_file_counts_only_if_the_run_wrote_it(project):
    project.tiny_script(
        RANDOM_START
        + """
    if os.environ["TWINRUN_SEED"] != "1":
        with open("out/result.json", "w") as file:
            json.dump({"test": {"weight": weight}, "steps": 3}, file)
    print(weight)
    """
    )
    project.write("out/result.json", '{"test": {"weight": 9}}')
    report = project.seeds("--seeds", 3, "--metric-file", "out/*.json", "--metric", "weight")
    assert values(report)[:2] == [float(project.run("logs").stdout), None]
    assert report["seeds"]["variants"][0]["results"][1]["status"] == "STATUS_NO_METRIC"
    assert "1 of the 3 runs of base gave no metric" in report["headline"]


def test_a_misspelt_metric_names_those_that_were_logged(project):
    project.script("import twinrun; twinrun.log('weight', train(3).weight.sum())")
    report = project.seeds("--metric", "wieght", code=2)
    assert report["headline"].endswith("it logged no wieght, but it logged weight")
    assert len(report["runs"]) < 4 and "a name that is logged" in report["obstacle"]["next_step"]


def test_seeds_are_added_without_running_the_old_ones_or_risking_new_files(project):
    project.tiny_script(
        RANDOM_START
        + """
    print("weight", weight)
    mark(str(os.getpid()))
    if os.path.exists(notes := os.environ["MARKS"] + "/../notes"):
        try:
            open(notes, "w").close()
        except OSError:
            pass
    """
    )
    before = project.seeds("--seeds", 2, "--metric-pattern", "weight")
    (project.base / "notes").write_text("written after the job")
    project.write("train.py", "raise SystemExit('the snapshot is what runs')")
    after = project.seeds("--add", 1, command=())
    assert values(after)[:2] == values(before) and len(set(values(after))) == 3
    assert len(list(project.marks.iterdir())) == 4
    assert after["job"] == "1" and after["seeds"]["looks"] == 2
    assert any("Seeds were added" in warning for warning in after["warnings"])
    assert (project.base / "notes").read_text() == "written after the job"
    refused = project.run("seeds", "--add", 1, "--steps", 3)
    assert refused.returncode == 2 and "its own options" in refused.stderr


def test_seeds_run_side_by_side_on_a_pool(project):
    project.script("""
        if first_run():
            wait_at("first-waits")
        else:
            mark("met")
        torch.manual_seed(int(os.environ["RUN"]))
        train(2)
    """)
    project.write(
        "seeds.yaml",
        f"""
        audit: seeds
        command: python train.py
        seeds: 2
        env: {{MARKS: "{project.marks}", RUN: "{{seed}}"}}
        """,
    )
    project.serve()
    for _ in range(2):
        project.start("worker")
    wait_for(lambda: len(project.json("workers")["workers"]) == 2)
    submitted = project.start("submit", "--json", "seeds.yaml")
    project.reached("met")
    project.go_on()
    report = json.loads(submitted.communicate()[0])
    assert report["seeds"]["answered"] and not report["seeds"]["seeding_calls"][1]["mixed"]


FRAMEWORKS = {
    "lightning": "val_loss",
    "keras": "logged_loss",
    "transformers": "train_loss",
}


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_a_frameworks_own_metrics_serve(project, name):
    shutil.copytree(ROOT / "examples/frameworks", project.folder, dirs_exist_ok=True)
    project.env |= {"KERAS_BACKEND": "torch", "KERAS_HOME": str(project.base / "keras")}
    project.env |= {"HF_HUB_OFFLINE": "1"}
    report = project.seeds(
        "--seeds", 2, "--metric", FRAMEWORKS[name], command=("python", f"train_{name}.py")
    )
    assert report["verdict"] == "IDENTICAL" and len(set(values(report))) == 2
    curve = report["seeds"]["variants"][0]["metric_curve"]
    assert len(curve) == (1 if name == "transformers" else 3)
    assert curve[-1]["step"] == report["runs"][0]["steps"]
    assert curve[-1]["mean"] == pytest.approx(sum(values(report)) / 2)
