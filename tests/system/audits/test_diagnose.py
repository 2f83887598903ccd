"""`twinrun diagnose`."""

import json
import os

from support.project import PATIENCE


def diagnose(project, *flags):
    process = project.start("diagnose", "--json", *flags, "--", "python", "train.py")
    stdout, stderr = process.communicate(timeout=3 * PATIENCE)
    assert stdout, stderr
    return process.returncode, json.loads(stdout)


def test_it_finds_the_needed_settings_their_cost_and_what_else_changes_the_bits(project):
    script = project.script(
        """
        import random
        # Nothing that a setting changes, and nothing that changes with it, is left to chance.
        order = list({f"w{i}" for i in range(100)})
        value = random.random() + sum(i * int(word[1:]) for i, word in enumerate(order)) / 1e6
        value += os.path.exists("cache") + torch.get_num_threads()
        open("cache", "w").close()
        rows = iter(torch.utils.data.DataLoader(torch.full((5, 4), value / 9)))
        train(5, batch=lambda step: next(rows))
        """
    )
    code, report = diagnose(project)
    diagnosis = report["diagnosis"]
    assert (code, report["verdict"], diagnosis["complete"]) == (0, "IDENTICAL", True)
    assert diagnosis["needed"] == ["SETTING_PYTHON_SEED", "SETTING_HASH_SEED"]
    for slowdown in (diagnosis["profile_slowdown"], diagnosis["needed_slowdown"]):
        assert (
            slowdown["rounds"] == 5 and 0 < slowdown["low"] <= slowdown["ratio"] <= slowdown["high"]
        )
    assert diagnosis["operators"] == []

    found = {entry["name"]: entry for entry in diagnosis["sensitivities"]}
    effects = {name: entry["effect"].removeprefix("EFFECT_") for name, entry in found.items()}
    one_core = len(os.sched_getaffinity(0)) == 1
    assert effects["thread count"] == ("NOT_TESTED" if one_core else "CHANGES_BITS")
    assert effects["hash seed"] == effects["files left by an earlier run"] == "CHANGES_BITS"
    assert found["files left by an earlier run"]["detail"] == "cache"
    assert found["hash seed"]["next_step"].endswith("twinrun diff 1/twin-1 1/factor-hash-seed")
    assert (effects["loader workers"], found["loader workers"]["detail"]) == (
        "SAME_BITS",
        "2 instead of 0",
    )
    # The kernel may leave the script a core of its own, and then nothing has been shown.
    (load,) = (s for s in diagnosis["sensitivities"] if s["factor"] == "FACTOR_CPU_LOAD")
    has_waited = load["detail"].startswith("the script waited for a core")
    assert effects["CPU load"] == ("SAME_BITS" if has_waited else "NOT_TESTED")
    assert has_waited or load["detail"] == "the script was not seen to wait for a core"
    elsewhere = ("TF32 in products of matrices", "TF32 in cuDNN", "cuDNN benchmark")
    assert {effects[name] for name in (*elsewhere, "another kind of machine")} == {"NOT_TESTED"}

    assert project.run("export", "-o", "../bag").returncode == 0
    assert project.json("verify", "../bag")["intact"]

    text = project.run("show").stdout
    pasted = "\n".join(diagnosis["lines"])
    assert f"\n\n{pasted}\n\n" in text
    script.write_text(pasted + script.read_text())
    project.check("IDENTICAL", "--as-is")


def test_it_lists_every_refused_operator_and_explains_what_no_setting_cures(project):
    project.script(
        """
        torch.use_deterministic_algorithms(True)
        class Net(nn.Linear):
            def forward(self, x):
                pooled, where = nn.functional.max_pool1d(x, 2, return_indices=True)
                x = nn.functional.max_unpool1d(pooled, where, 2)
                y = super().forward(x)
                return y.take(torch.tensor([0])) + torch.ones(2).put_(where[0, :1], x[0, :1])
        train(2, Net(4, 1), batch=lambda step: torch.rand(2, 4) + time.time() % 1)
        """
    )
    code, report = diagnose(project)
    diagnosis = report["diagnosis"]
    assert (code, report["verdict"], diagnosis["repeatable"]) == (0, "DIVERGED", False)
    listed = [(cause["op"], cause["line"], cause["module"]) for cause in diagnosis["operators"]]
    assert listed == [
        ("max_unpooling2d_forward_out", project.line_of("max_unpool1d"), "Net"),
        ("put_", project.line_of(".put_("), "Net"),
    ]
    assert "scatter" in diagnosis["operators"][0]["fix"]
    assert [cause["kind"] for cause in report["causes"]] == ["KIND_CLOCK"]
    assert diagnosis["sensitivities"] == []


def test_it_claims_nothing_from_runs_that_could_not_show_it(project):
    project.script(
        """
        # Runs with no hash seed all match, as they may by luck when a set has few orders.
        value = os.environ.get("PYTHONHASHSEED") == "1"
        value += os.path.exists("finished")
        open("begun", "w").close()
        train(5, batch=lambda step: torch.full((2, 4), value / 9))
        open("finished", "w").close()
        """
    )
    diagnosis = diagnose(project, "--steps", 3)[1]["diagnosis"]
    assert diagnosis["needed"] == ["SETTING_HASH_SEED"]
    (files,) = (s for s in diagnosis["sensitivities"] if s["factor"] == "FACTOR_EARLIER_FILES")
    assert files["effect"] == "EFFECT_NOT_TESTED" and "--steps" in files["detail"]


def test_a_script_that_crashes_gets_no_diagnosis(project):
    project.write("train.py", "raise ValueError('no data')")
    code, report = diagnose(project)
    assert (code, report["verdict"]) == (2, "INCONCLUSIVE")
    assert not report["diagnosis"]["complete"]
