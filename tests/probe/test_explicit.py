"""`twinrun.step`, `watch` and `log`, and hyperparameters."""

from support.project import PRELUDE, place


def test_a_loop_with_no_backward_pass_is_seen_through_its_marks(project):
    project.script(
        """
        import twinrun
        centre, memory = torch.zeros(4), {"best": torch.zeros(1)}
        twinrun.watch("centre", lambda: centre)
        twinrun.watch("memory", memory)
        for step in range(1, 6):
            centre = centre + 1
            memory["best"] += step == 4 and first_run()
            twinrun.log("speed", time.time())
            twinrun.step(loss=1 / step)
        print("done")
        """
    )
    assert place(project.check("DIVERGED")) == (4, "BUFFER", 'memory["best"]')
    assert project.bare_output() == "done\n"


def test_marks_add_no_steps_and_metrics_are_stored_but_not_compared(project):
    project.script(
        """
        import argparse, twinrun
        parser = argparse.ArgumentParser()
        parser.add_argument("--rate", type=float, default=0.5)
        parser.add_argument("--api-key", default="hunter2")
        parser.add_argument("--data", default="https://me:hunter2@example.org/set?sig=hunter2")
        parser.parse_args()
        model = nn.Linear(4, 1)
        for _ in range(3):
            train(1, model)
            twinrun.log("speed", time.time())
            twinrun.step()
        twinrun.log("accuracy", torch.tensor(0.75))
        """
    )
    report = project.check("IDENTICAL")
    run = report["runs"][0]
    assert report["steps_compared"] == 3
    assert run["metrics"]["accuracy"] == 0.75 and run["metrics"]["speed"] > 0
    assert run["fingerprint"]["hyperparameters"]["args.rate"] == "0.5"
    assert "hunter2" not in str(report)


def test_marks_with_nothing_to_compare_are_no_steps(project):
    project.script("import twinrun\ntwinrun.step()")
    assert project.check("INCONCLUSIVE")["obstacle"]["kind"] == "KIND_NO_STEPS"


def test_a_value_may_be_watched_before_torch_is_imported(project):
    early = "import twinrun\ntwinrun.watch('seen', seen := [0])\n"
    project.write("train.py", early + PRELUDE + "seen[0] = first_run(); train(2)")
    assert place(project.check("DIVERGED")) == (1, "BUFFER", "seen")
