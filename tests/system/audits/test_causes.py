"""`twinrun check` names the line, and proves it, for each kind of cause outside operators."""

import os
import shutil

import pytest

from support.project import ROOT

# None of this reaches training, so none of it may be blamed.
NOISE = """
import random, tempfile, uuid
import numpy as np
started, name, folder = time.time(), uuid.uuid4(), tempfile.mkdtemp()
print(os.getpid(), list({"a", "b", "c"}), np.random.RandomState(0).rand(), os.listdir(folder))
def noisy(x):
    return lambda step: torch.full((2, 4), float(x(step)))
"""

# The kind, the line at fault, and the script.
CASES = {
    "an unseeded global generator that picks a branch": (
        "UNSEEDED_GENERATOR",
        "if random.random() < 0.5:",
        """
        class Net(nn.Linear):
            def forward(self, x):
                for _ in range(40):
                    if random.random() < 0.5:
                        x = x * 1.01
                return super().forward(x)
        train(3, Net(4, 1))
        """,
    ),
    "data made before the seeding": (
        "SEEDED_LATE",
        "data = np.random.rand(9)",
        """
        data = np.random.rand(9)
        np.random.seed(0)
        train(3, batch=noisy(lambda step: data[step]))
        """,
    ),
    "a generator made late from entropy": (
        "ENTROPY",
        "rng = np.random.default_rng()",
        """
        def value(step):
            if step < 150:
                return 0.1
            rng = np.random.default_rng()
            return rng.random()
        train(160, batch=noisy(value))
        """,
    ),
    "a torch generator seeded from entropy": (
        "ENTROPY",
        "generator.seed()",
        """
        generator = torch.Generator()
        generator.seed()
        train(3, batch=lambda step: torch.rand(2, 4, generator=generator))
        """,
    ),
    "a loader's workers seeded from their ids": (
        "PROCESS_ID",
        "np.random.seed(os.getpid())",
        """
        class Rows(torch.utils.data.Dataset):
            def __len__(self):
                return 8
            def __getitem__(self, index):
                return np.random.rand(4).astype("float32")
        def start(worker):
            np.random.seed(os.getpid())
            open(f"/proc/{os.getpid()}/statm").close()
        if __name__ == "__main__":
            rows = iter(torch.utils.data.DataLoader(Rows(), 2, num_workers=2, worker_init_fn=start))
            train(4, batch=lambda step: next(rows))
        """,
    ),
    "a seed from the date": (
        "CLOCK",
        "seed = datetime.now().microsecond + int(time.strftime('%S'))",
        """
        from datetime import datetime
        seed = datetime.now().microsecond + int(time.strftime('%S'))
        torch.manual_seed(seed)
        train(3)
        """,
    ),
    "the order of a set, with the hash seed set too late": (
        "HASH_ORDER",
        "ids = {word: i for i, word in enumerate(words)}",
        """
        os.environ["PYTHONHASHSEED"] = "0"
        words = {f"w{i}" for i in range(200)}
        ids = {word: i for i, word in enumerate(words)}
        train(2, batch=lambda step: torch.tensor([[ids[f"w{i}"] / 200 for i in range(4)]]))
        """,
    ),
    "the order of a set of tensors": (
        "ADDRESS_ORDER",
        "order = list(set(parts))",
        """
        parts = [torch.rand(4) for _ in range(500)]
        order = list(set(parts))
        train(2, batch=lambda step: torch.stack([part + torch.zeros_like(part) for part in order]))
        """,
    ),
    "a library's threads": (
        "CONCURRENCY",
        "results = gather(work)",
        """
        def work(results, i):
            results.append(i)
        unrelated = gather(lambda results, i: None)
        results = gather(work)
        gather(lambda results, i: None)
        train(2, batch=noisy(lambda step: results[0]))
        """,
    ),
    "results taken as they finish": (
        "COMPLETION_ORDER",
        "results = [future.result() for future in as_completed(futures)]",
        """
        from concurrent.futures import ThreadPoolExecutor, as_completed
        with ThreadPoolExecutor(2) as pool:
            futures = submit_two(pool)
            results = [future.result() for future in as_completed(futures)]
        train(2, batch=noisy(lambda step: results[0]))
        """,
    ),
    "threads that share a generator": (
        "SHARED_GENERATOR",
        "return random.random()",
        """
        from concurrent.futures import ThreadPoolExecutor
        random.seed(0)
        def draw(i):
            return random.random()
        with ThreadPoolExecutor(2) as pool:
            values = list(pool.map(in_turns(pool, draw), range(2)))
        train(2, batch=noisy(lambda step: values[0]))
        """,
    ),
    "the order of a folder's files": (
        "FILE_ORDER",
        "names = os.listdir(shards)",
        """
        with two_files() as shards:
            names = os.listdir(shards)
        train(2, batch=noisy(lambda step: int(names[0])))
        """,
    ),
    "a forked child's lost seed": (
        "SEED_LOST_AT_FORK",
        "value = random.random()",
        """
        import multiprocessing
        def fit():
            value = random.random()
            train(3, batch=noisy(lambda step: value))
        random.seed(0)
        child = multiprocessing.get_context("fork").Process(target=fit)
        child.start()
        child.join()
        """,
    ),
    "memory that is never written": (
        "UNINITIALISED_MEMORY",
        "bias = torch.empty(2, 4096)",
        """
        for _ in range(8):
            junk = [torch.full((2, 4096), float(os.getpid())) for _ in range(32)]
            del junk[::2]
        bias = torch.empty(2, 4096)
        bias[:, :4] = 0
        train(2, batch=lambda step: bias.view(torch.int32).remainder(9973).view(-1, 4) / 1e4)
        """,
    ),
}


def write(project, script):
    """The script can use support/luck.py, as a package that is installed."""
    packages = project.base / "site-packages"
    packages.mkdir()
    shutil.copy(ROOT / "tests/support/luck.py", packages)
    project.env["PYTHONPATH"] = str(packages)
    project.script(NOISE + "from luck import gather, in_turns, submit_two, two_files\n")
    with (project.folder / "train.py").open("a") as file:
        file.write("".join(line.removeprefix(" " * 8) for line in script.splitlines(True)))


@pytest.mark.parametrize("case", CASES)
def test_the_line_is_named_and_confirmed(project, case):
    kind, line, script = CASES[case]
    write(project, script)
    report = project.explain("--as-is")
    assert project.causes(report) == [(kind, line, True)], report["explanation"]
    assert report["cause"] == report["causes"][0]
    assert report["cause"]["fix"]
    assert report["explanation"]["complete"]


@pytest.mark.parametrize(
    ("pick", "seedings", "is_own_seed"),
    [
        ("random.randrange(2**31)", 1, True),
        ("time.time_ns() % 2**31", 1, True),
        ("time.time_ns() % 2**31", 2, False),
    ],
)
def test_a_script_that_picks_its_own_seed_is_told_to_pass_one(project, pick, seedings, is_own_seed):
    project.script(f"""
        import random
        for _ in range({seedings}):
            seed = {pick}
            random.seed(seed)
        train(2, batch=lambda step: torch.full((2, 4), random.random()))
    """)
    cause = project.explain("--as-is")["cause"]
    assert cause["confirmed"] and cause["line"] == project.line_of("seed = ")
    assert cause["fix"].startswith("pass the script a seed") == is_own_seed


def test_one_audit_lists_several_causes_across_files(project):
    project.write(
        "schedule.py",
        """
        import time
        def scale(step):
            return 1 if step < 5 else time.time() % 1
        """,
    )
    write(
        project,
        """
        from schedule import scale
        drawn = set()
        while len(drawn) < 2:
            drawn.add(random.Random().random())
        offset = min(drawn)
        train(6, batch=noisy(lambda step: offset + scale(step)))
        """,
    )
    process = project.start("check", "--", "python", "train.py")
    first = next(line for line in process.stderr if "DIVERGED" in line)
    assert "DIVERGED at step 1" in first and "up to 24 more runs" in first
    assert project.json("show")["final"] is False
    text = process.communicate()[0]
    assert "cause 2        schedule.py:4  time.time() reads the clock" in text
    report = project.json("show")
    assert project.causes(report) == [
        ("ENTROPY", "drawn.add(random.Random().random())", True),
        ("CLOCK", "return 1 if step < 5 else time.time() % 1", True),
    ]
    assert [cause["step"] for cause in report["causes"]] == [1, 5]
    assert report["causes"][0]["callers"] == []
    assert report["causes"][1]["callers"][0] == f"train.py:{project.line_of('scale(step)')}"


def test_a_pin_proves_only_its_own_line(project):
    write(
        project,
        """
        label = f"run-{os.getpid()}"
        early = os.getpid() / 1e7
        late = os.getpid() / 1e8
        train(4, batch=noisy(lambda step: early if step < 3 else late))
        """,
    )
    assert project.causes(project.explain()) == [
        ("PROCESS_ID", "early = os.getpid() / 1e7", True),
        ("PROCESS_ID", "late = os.getpid() / 1e8", True),
    ]


def test_a_value_from_outside_is_confirmed_by_copying_it_between_the_runs(project):
    write(
        project,
        """
        import sqlite3
        (value,) = sqlite3.connect(":memory:").execute("select random()").fetchone()
        scaled = value / 2**63
        train(2, batch=noisy(lambda step: scaled))
        """,
    )
    report = project.explain("--explain-runs", 6)
    line = '(value,) = sqlite3.connect(":memory:").execute("select random()").fetchone()'
    assert project.causes(report) == [("VALUE", line, True)]
    assert "value at line" in report["cause"]["evidence"]
    assert project.causes(project.explain("--explain-runs", 2)) == [("VALUE", line, False)]
    assert "suspect" in project.run("show").stdout


LIBRARY_CALLS = {
    "tokenizers": (
        """
        from tokenizers import Tokenizer, models, trainers
        texts = [a + b + c for a in "abcdef" for b in "ghijkl" for c in "mnopqr"]
        def fit():
            tokenizer = Tokenizer(models.WordPiece(unk_token="?"))
            trainer = trainers.WordPieceTrainer(vocab_size=60, special_tokens=["?"])
            tokenizer.train_from_iterator(texts, trainer)
            tokenizer.enable_truncation(4)
            return tokenizer
        tokenizer = fit()
        ids = [number for text in texts for number in tokenizer.encode(text).ids]
        """,
        "tokenizer.train_from_iterator(texts, trainer)",
    ),
    "polars": (
        """
        import polars
        def distinct(table):
            return table.unique()
        table = distinct(polars.DataFrame({"id": [n % 400 for n in range(900)]}))
        table = table.with_columns(polars.col("id") + 1)
        ids = table["id"].to_list()
        """,
        "return table.unique()",
    ),
}


@pytest.mark.skipif("SCRIPTS_PYTHON" in os.environ, reason="that Python has neither library")
@pytest.mark.parametrize("library", LIBRARY_CALLS)
def test_a_native_librarys_own_order_is_blamed_at_its_call(project, library):
    text, line = LIBRARY_CALLS[library]
    project.add_libraries()
    project.script(text + "train(2, batch=lambda step: torch.tensor(ids[:400]).view(-1, 4) / 400)")
    report = project.explain("--as-is")
    assert project.causes(report) == [("LIBRARY", line, True)]
    assert library in report["cause"]["summary"]


def test_a_tensor_that_changes_with_no_operator_is_reported_as_that(project):
    write(
        project,
        """
        import ctypes
        data = torch.ones(2, 4)
        address = data.data_ptr()
        library = {"ctypes": ctypes, "address": address}
        fill = "ctypes.CDLL(None).getrandom(ctypes.c_void_p(address), 3, 0)"
        exec(f"scribble = lambda: {fill}", library)
        scribble = library["scribble"]
        def batch(step):
            scribble()
            return data * 2
        train(2, batch=batch)
        """,
    )
    report = project.explain()
    assert project.causes(report) == [("OUTSIDE_CHANGE", "return data * 2", True)]


def test_no_explain_runs_only_the_twins(project):
    write(project, "train(2, batch=noisy(lambda step: time.time() % 1))")
    report = project.check("DIVERGED")
    assert "cause" not in report and "explanation" not in report
    assert len(list((project.home / "jobs/1").iterdir())) == 2
