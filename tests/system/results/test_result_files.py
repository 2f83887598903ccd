"""The files that a run writes and the lines that it prints, and how times are told from results."""

import pytest

RECORDING = """
    import csv, datetime, json, logging, pickle, random, tempfile, uuid
    began, seconds = time.time(), []
    train(5, each=lambda step: seconds.append(time.perf_counter()))
    took = time.time() - began
    def write(name, text):
        os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
        with open(name, "w") as file:
            file.write(text if isinstance(text, str) else json.dumps(text))
"""


def runs_of(project, job="1"):
    return sorted(
        folder.name.rpartition(".")[0] for folder in (project.home / "jobs" / job).iterdir()
    )


def test_times_under_any_name_cost_no_more_whole_runs(project):
    project.tiny_script(
        RECORDING
        + """
    folder = f"runs/{datetime.datetime.now():%Y-%m-%d_%H-%M-%S.%f}-{random.getrandbits(40):x}"
    scores = {"accuracy": 0.5, "f1": took, "recall": 768 / took, "top1": os.getpid()}
    scores |= {"mean": took / 5, "at": began, "id": str(uuid.uuid4())}
    scores |= {"in": os.path.abspath(folder)}
    write(f"{folder}/scores.json", scores)
    gaps = [later - earlier for earlier, later in zip(seconds, seconds[1:])]
    write("steps.csv", "step,loss\\n" + "".join(f"{n},{gap!r}\\n" for n, gap in enumerate(gaps)))
    write("notes.txt", f"{datetime.datetime.now()} {time.strftime('%b %d %H%M')} {object()} {took}")
    with open("history.pkl", "wb") as file:
        pickle.dump({"when": datetime.datetime.now(), "gaps": gaps, "tags": {"a", "b", "c"}}, file)
    import numpy
    numpy.savez("dates", at=numpy.array([datetime.datetime.now()], "M8[ns]"), ns=[time.time_ns()])
    logging.basicConfig(filename="train.log", format="%(asctime)s %(message)s")
    logging.warning("loss 0.25, time %.3fs", took)
    print(f"{datetime.datetime.now()} loss 0.25 took {took * 1e3:.2f}ms ({5 / took:.1f} it/s)")
    print("Testing", "\u2501" * (40 + first_run()))
    """
    )
    report = project.check("IDENTICAL", as_is=False)
    coverage = report["coverage"]
    assert (coverage["files"], coverage["result_files"]) == ("MATCH_SAME", 5)
    assert "steps.csv, row 2, column loss" in coverage["timed"]
    assert report["warnings"] == report["printed"] == []
    assert runs_of(project) == ["profile-1", "twin-1", "twin-2"]


def test_times_that_cannot_be_traced_are_told_by_experiment(project):
    project.tiny_script(
        RECORDING + '\n    write(time.strftime("%Y-%m-%d.json"), {"f1": took**0.5})'
    )
    report = project.check("IDENTICAL")
    assert report["coverage"]["timed"][0].endswith('.json["f1"]')
    assert runs_of(project) == ["timing-1", "timing-2", "twin-1", "twin-2"]
    assert project.run("export", "-o", "evidence").returncode == 0
    assert project.json("verify", "evidence")["verdict"] == "IDENTICAL"


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ('write("a.json", {"time": took**0.5, "runtime": random.random()})', 'a.json["runtime"]'),
        ('write("a.json", [random.Random(time.time_ns()).random()])', "a.json[0]"),
        ('write("a.json", [random.Random(os.getpid()).random()])', "a.json[0]"),
        ('write("a.json", {"x": first_run(), "y": took**0.5})', 'a.json["x"]'),
        ('write("a.jsonl", f\'[1]\\n{{"x": {first_run():d}}}\\n\')', 'a.jsonl, line 2["x"]'),
        ('write("a.csv", f"id,p\\n1,2\\n2,{first_run():d}")', "a.csv, row 3, column p"),
        ('os.system(f"echo {first_run()} > a.txt")', "a.txt, line 1"),
        ('first_run() and write("a.txt", "")', "a.txt"),
        (
            'odd = first_run(); write(f"kittens/{odd:d}", ""), write(f"puppies/{1 - odd}", "")',
            "kittens/1",
        ),
    ],
    ids=[
        "named as a time",
        "seeded by the clock",
        "seeded by the process id",
        "in one twin only",
        "JSON Lines",
        "CSV",
        "by another program",
        "a missing file",
        "a folder as a result",
    ],
)
def test_a_result_that_differs_is_named(project, code, name):
    project.tiny_script(f"{RECORDING}\n    {code}")
    report = project.check("DIVERGED")
    assert (report["divergence"]["component"], report["divergence"]["name"]) == ("OUTPUT", name)
    assert (report["coverage"]["training"], report["coverage"]["files"]) == (
        "MATCH_SAME",
        "MATCH_DIFFERENT",
    )


def test_the_report_gives_both_scores_and_the_ways_to_leave_them_out(project):
    project.tiny_script(RECORDING + '\n    write("a.json", {"accuracy": 0.645 + random.random()})')
    assert " against " in project.check("DIVERGED")["divergence"]["detail"]
    assert "DIVERGED in a.json (the training is identical)" in project.run("show").stdout
    assert (
        project.check("IDENTICAL", "--ignore-output", "*.json")["coverage"]["files"] == "MATCH_NONE"
    )
    coverage = project.check("IDENTICAL", "--training-only")["coverage"]
    assert coverage["evaluation"] == coverage["files"] == "MATCH_NOT_COMPARED"


def test_printed_lines_are_shown_and_leave_an_export_only_with_its_logs(project):
    project.tiny_script(
        RECORDING
        + """
    odd = first_run()
    odd and print("downloading")
    print(f"time {took:.5f}s"), print(f"accuracy {0.656 if odd else 0.645}")
    """
    )
    (line,) = project.check("IDENTICAL")["printed"]
    assert (line["first"], line["second"]) == ("accuracy 0.656", "accuracy 0.645")
    assert "- accuracy 0.656" in project.run("show").stdout
    assert project.run("export", "-o", "evidence").returncode == 0
    assert project.json("verify", "evidence")["intact"]
    files = (path for path in (project.folder / "evidence").rglob("*") if path.is_file())
    assert not [path for path in files if b"0.656" in path.read_bytes()]


def test_a_checkpoint_saved_by_the_clock_and_timings_in_an_array_cost_no_more_runs(project):
    project.script("""
        import numpy as np
        odd, last, seconds = first_run(), time.time(), []
        model = nn.Linear(4, 1)
        for step in range(1, 7):
            train(1, model)
            seconds.append(time.time() - last)
            if time.time() - last > (0 if step == 2 + odd else 1e9):
                torch.save(model.state_dict(), "timed.pt")
        np.savez("history.npz", loss=[1.0], seconds=seconds)
        torch.save({"best": 0.5, "numpy": np.random.get_state()}, "last.pt")
    """)
    report = project.check("IDENTICAL")
    assert runs_of(project) == ["twin-1", "twin-2"] and report["warnings"] == []
    assert "when timed.pt is written" in report["coverage"]["timed"]


def test_the_line_behind_a_difference_in_a_file_is_found(project):
    project.script("""
        import json
        train(2)
        began = time.time()
        unused = list({str(number) for number in range(50)})
        ranking = list({f"tag {number}" for number in range(50)})
        with open("ranking.json", "w") as file:
            json.dump({"ranking": ranking, "took": round(time.time() - began, 7)}, file)
    """)
    report = project.explain("--as-is")
    ((kind, line, confirmed),) = project.causes(report)
    assert (kind, confirmed) == ("HASH_ORDER", True) and line.startswith("ranking =")


@pytest.mark.parametrize(
    "save",
    ["torch.save(average, path)", "save_file(average, path)", "numpy.savez(path, **average)"],
)
def test_weights_that_follow_the_clock_are_no_time(project, save):
    project.script(f"""
        import numpy
        from safetensors.torch import save_file
        began, path = time.time(), "average.safetensors" if "save_file" in {save!r} else "average"
        train(1)
        decay = (time.time() - began) ** 0.5
        average = {{"weight": torch.tensor([decay, -decay])}}
        {save}
    """)
    assert project.check("DIVERGED", "--parallel")["divergence"]["file"].startswith("average")


def test_a_dated_path_as_a_key_in_a_checkpoint_that_is_gone_costs_no_more_runs(project):
    project.script("""
        def save(step):
            torch.save({f"runs/{time.time()}/best.pt": torch.tensor(step)}, "best.pt")
        train(3, each=save)
        os.remove("best.pt")
    """)
    project.check("IDENTICAL", "--parallel")
    assert runs_of(project) == ["twin-1", "twin-2"]


def test_a_save_to_memory_goes_by_the_name_of_the_file_that_it_lands_in(project):
    project.script("""
        import io
        train(1)
        torch.save(torch.tensor(first_run()), buffer := io.BytesIO())
        with open("part", "wb") as file:
            file.write(buffer.getvalue())
        os.replace("part", "last.ckpt")
    """)
    flags = ("--save-baseline", "baseline.yaml", "--ignore-output", "*.ckpt")
    assert project.check("IDENTICAL", *flags)["warnings"] == []
    assert "outputs" not in (project.folder / "baseline.yaml").read_text()


def test_a_script_that_trains_otherwise_on_another_clock_leaves_a_time_unsettled(project):
    project.tiny_script("""
        began = time.time()
        train(3 if began > os.stat(__file__).st_mtime else 2)
        print((time.time() - began) ** 0.5, file=open("a.txt", "w"))
    """)
    assert project.check("INCONCLUSIVE")["obstacle"]["kind"] == "KIND_MAY_BE_TIMING"


@pytest.mark.parametrize(
    ("value", "verdict"),
    [("os.urandom(8).hex()", "DIVERGED"), ("best", "INCONCLUSIVE"), ("speed", "IDENTICAL")],
)
def test_what_a_loop_finds_until_the_clock_ends_it_is_not_taken_for_a_time(project, value, verdict):
    project.tiny_script(f"""
        train(2)
        began, turns = time.perf_counter(), 0
        while True:
            turns += len(str(sum(range(1000)))) > 0
            spent = time.perf_counter() - began
            if spent > 0.002:
                break
        # Real turns could be as many in both runs.
        best, speed = turns + (spent < 1) * os.getpid() / 7, turns / spent
        print({value}, file=open("found.txt", "w"))
    """)
    report = project.check(verdict)
    if verdict == "INCONCLUSIVE":
        assert report["headline"].endswith(f"loop at train.py:{project.line_of('spent =')}")


def test_a_draw_on_a_line_that_loads_libraries_is_named(project):
    project.tiny_script("""
        import numpy
        train(2)
        assert "numpy.random" not in sys.modules
        interval = numpy.random.rand(), __import__('colorsys').ONE_THIRD
        print(interval, file=open("interval.txt", "w"))
    """)
    cause = project.explain("--as-is")["cause"]
    assert (cause["kind"], cause["line"]) == ("KIND_UNSEEDED_GENERATOR", project.line_of("rand()"))
