"""The edits that `check --fix` makes for each kind of cause. A script marks its cause with `#!`."""

import base64
import json
import textwrap

import pytest

from twinrun_patch.patch import write_patch
from twinrun_patch.script import Script


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def apply(data, kind, name="train.py", ranks=1, gpus=0, evaluated_at="", **cause):
    """Returns the patched bytes, or the reason why there is no patch."""
    with open(name, "wb") as file:
        file.write(data)
    blank = {"kind": f"KIND_{kind}", "file": name, "cell": 0, "callers": [], "also_at": []}
    blank |= dict.fromkeys(("subject", "call", "seeded_at", "in_helper", "summary", "op"), "")
    patch = write_patch(Script(["python", name], ranks, gpus, evaluated_at), [blank | cause])
    for edit in patch["edits"]:
        start, end = edit["offset"], edit["offset"] + edit["length"]
        data = data[:start] + base64.b64decode(edit["text"]) + data[end:]
    return patch["refusals"][0] if patch["refusals"] else data


def check(diff, kind, **more):
    """The script is given as a diff, with the lines that the patch removes and adds."""
    lines = [line or " " for line in textwrap.dedent(diff).strip("\n").splitlines()]
    before = [line[2:] for line in lines if line[0] != "+"]
    after = [line[2:].removesuffix("  #!") for line in lines if line[0] != "-"]
    number = next(n for n, line in enumerate(before, 1) if line.endswith("#!"))
    text = "".join(line.removesuffix("  #!") + "\n" for line in before)
    patched = apply(text.encode(), kind, line=number, **more)
    assert isinstance(patched, bytes), patched
    assert patched.decode().splitlines() == after


CHANGES = {
    "a seed beside the script's own": (
        """
        + import random
          import torch
          def main(args):
              torch.manual_seed(args.seed)  # For the weights.
        +     random.seed(args.seed)
              split(data)  #!
          main(parse())
        """,
        {"kind": "UNSEEDED_GENERATOR", "subject": "random"},
    ),
    "a seed at the top, under the script's name for the module": (
        """
          '''Trains.'''
          import numpy
        +
        + numpy.random.seed(1)

          rng = numpy.random.default_rng(0)
          x = numpy.random.rand()  #!
        """,
        {"kind": "UNSEEDED_GENERATOR", "subject": "numpy.random"},
    ),
    "a module whose name is taken": (
        """
        + import random as random_module
          from numpy import random
        +
        + random_module.seed(0)
          build()  #!
        """,
        {"kind": "UNSEEDED_GENERATOR", "subject": "random"},
    ),
    "another seed for each rank": (
        """
        + import os
          import torch
        +
        + torch.manual_seed(0 + int(os.environ.get("RANK", 0)))
          x = torch.rand(3)  #!
        """,
        {"kind": "UNSEEDED_GENERATOR", "subject": "torch", "ranks": 2},
    ),
    "a late seed": (
        """
          import torch
        + torch.manual_seed(SEED)
          model = Net()  #!
        - torch.manual_seed(SEED)
        """,
        {"kind": "SEEDED_LATE", "subject": "torch", "seeded_at": "train.py:3"},
    ),
    "a late seed that a later line defines": (
        """
          import torch
        +
        + torch.manual_seed(0)
          model = Net()  #!
          args = parse()
          torch.manual_seed(args.seed)
        """,
        {"kind": "SEEDED_LATE", "subject": "torch", "seeded_at": "train.py:4"},
    ),
    "a late seed in a helper": (
        """
          def set_seed(n):
              torch.manual_seed(n)
        + set_seed(3)
          model = Net()  #!
        - set_seed(3)
        """,
        {"kind": "SEEDED_LATE", "subject": "torch", "seeded_at": "train.py:2"},
    ),
    "no seed inside a function that is called again": (
        """
          import numpy as np, torch
        +
        + np.random.seed(1)
          def fit():
              torch.manual_seed(0)
              return np.random.choice(9)  #!
          models = [fit() for _ in range(5)]
        """,
        {"kind": "UNSEEDED_GENERATOR", "subject": "numpy.random"},
    ),
    "a late seed in a loop stays": (
        """
          import torch
        +
        + torch.manual_seed(1)
          for member in range(5):
              model = Net()  #!
              torch.manual_seed(0)
        """,
        {"kind": "SEEDED_LATE", "subject": "torch", "seeded_at": "train.py:4"},
    ),
    "a seed that is picked for each member": (
        """
        + import random
          import time
        +
        + seed_source = random.Random(0)
          for member in range(5):
        -     seed = time.time_ns() % 2**31  #!
        +     seed = seed_source.getrandbits(31)
        """,
        {"kind": "CLOCK", "seeded_at": "train.py:4"},
    ),
    "a generator after torch is seeded again": (
        """
          import random, torch
        +
        + seed_source = random.Random(1)
          for fold in folds:
              torch.manual_seed(0)
        -     rng = random.Random()  #!
        +     rng = random.Random(seed_source.getrandbits(31))
        """,
        {"kind": "ENTROPY"},
    ),
    "a forked child": (
        """
          import multiprocessing as mp, random
          def work():
              '''Works.'''
        +     random.seed(mp.current_process().name)
              return random.random()  #!
          mp.Process(target=work).start()
        """,
        {"kind": "SEED_LOST_AT_FORK", "subject": "random", "in_helper": True},
    ),
    "a generator that is made once": (
        """
          from numpy.random import default_rng
          a = default_rng(0)
        - b = default_rng()  #!
        + b = default_rng(1)
        """,
        {"kind": "ENTROPY"},
    ),
    "a generator in a loop": (
        """
          import random, torch
          for step in steps:
        -     random.Random(None).shuffle(rows)  #!
        +     random.Random(int(torch.randint(2**31, ()))).shuffle(rows)
        """,
        {"kind": "ENTROPY"},
    ),
    "a generator in a loader's worker": (
        """
          import numpy as np
        + import torch
          def __getitem__(self, i):
        -     return np.random.default_rng().normal()  #!
        +     return np.random.default_rng(int(torch.randint(2**31, ()))).normal()
        """,
        {"kind": "ENTROPY", "in_helper": True},
    ),
    "a seed that may be None": (
        """
          import numpy as np, torch
          def split(seed=None):
        -     return np.random.default_rng(seed)  #!
        +     return np.random.default_rng(int(torch.randint(2**31, ())) if seed is None else seed)
        """,
        {"kind": "ENTROPY", "call": "np.random.default_rng()"},
    ),
    "a torch.Generator": (
        """
        - generator.seed()  #!
        + generator.manual_seed(0)
        """,
        {"kind": "ENTROPY"},
    ),
    "a seed from the clock": (
        """
          import time, torch
        - torch.manual_seed(int(time.time()) % 1000)  #!
        + torch.manual_seed(0)
        """,
        {"kind": "CLOCK"},
    ),
    "a seed that the script picks": (
        """
          import os
        - seed = args.seed or int.from_bytes(os.urandom(4), "big")  #!
        + seed = args.seed or 0
        """,
        {"kind": "ENTROPY", "seeded_at": "train.py:9"},
    ),
    "sets": (
        """
        - v = list(set(a)) + [w for w in known if w in {"x"}]  #!
        + v = sorted(set(a)) + [w for w in sorted(known) if w in {"x"}]
        """,
        {"kind": "HASH_ORDER", "call": "known"},
    ),
    "hash()": (
        """
        + import zlib
        - bucket = hash(word) % 8  #!
        + bucket = zlib.crc32(str(word).encode()) % 8
        """,
        {"kind": "HASH_ORDER"},
    ),
    "a set of objects": (
        """
        - groups = list(set(parameters))  #!
        + groups = list(dict.fromkeys(parameters))
        """,
        {"kind": "ADDRESS_ORDER"},
    ),
    "a folder": (
        """
        - files = [f for f in root.glob("*.png")]  #!
        + files = [f for f in sorted(root.glob("*.png"))]
        """,
        {"kind": "FILE_ORDER"},
    ),
    "a tree": (
        """
          for top, folders, files in os.walk("data"):  #!
        +     folders.sort()
        +     files.sort()
              read(files)
        """,
        {"kind": "FILE_ORDER"},
    ),
    "futures": (
        """
          from concurrent.futures import as_completed
        - rows = [f.result() for f in as_completed(futures)]  #!
        + rows = [f.result() for f in list(futures)]
        """,
        {"kind": "COMPLETION_ORDER"},
    ),
    "a pool": (
        """
        - rows = pool.imap_unordered(read, files)  #!
        + rows = pool.imap(read, files)
        """,
        {"kind": "COMPLETION_ORDER"},
    ),
    "empty": (
        """
        - bias = nn.Parameter(torch.empty(3) * torch.FloatTensor([2]))  #!
        + bias = nn.Parameter(torch.zeros(3) * torch.FloatTensor([2]))
        """,
        {"kind": "UNINITIALISED_MEMORY"},
    ),
    "a racing operator on a GPU": (
        """
          import os
          import torch
        +
        + os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        + torch.use_deterministic_algorithms(True)
          y = table[rows]  #!
        """,
        {"kind": "OPERATOR", "gpus": 1},
    ),
    "cudnn.benchmark": (
        """
          from torch.backends import cudnn
        - cudnn.benchmark = True  #!
        + cudnn.benchmark = False  #!
          y = conv(x)
        """,
        {"kind": "AUTOTUNING"},
    ),
    "dropout that ignores eval()": (
        """
          import torch.nn.functional as F
          def forward(self, x):
              return F.dropout(  #!
        -         (x + 1), (0.1),  # A tenth.
        +         (x + 1), (0.1), training=self.training,  # A tenth.
              )
        """,
        {"kind": "DROPOUT_IN_EVALUATION"},
    ),
    "a missing eval()": (
        """
        + model.eval()
          with torch.no_grad():
              y = model(x)  #!
        + model.train()
        """,
        {"kind": "DROPOUT_IN_EVALUATION", "evaluated_at": "train.py:2"},
    ),
}


@pytest.mark.parametrize("case", CHANGES)
def test_the_change_is_small_and_in_the_scripts_style(case):
    check(CHANGES[case][0], **CHANGES[case][1])


@pytest.mark.parametrize(
    ("text", "kind", "more", "reason"),
    [
        ("lr = 1 / time.time()", "CLOCK", {}, "more than a seed"),
        ("key = os.urandom(16)", "ENTROPY", {}, "more than a seed"),
        ("Thread(target=lambda: default_rng())", "ENTROPY", {"in_helper": True}, "each task"),
        ("x = words.pop()", "HASH_ORDER", {"call": "words"}, "PYTHONHASHSEED"),
        ("def f(i): draw()\nwhile go: pool.map(f, range(8))", "SEED_LOST_AT_FORK", {}, "each task"),
        (
            "y = model(x)\nmodel.stem.eval()",
            "DROPOUT_IN_EVALUATION",
            {"evaluated_at": "train.py:1"},
            "not clear",
        ),
        ("x = model.generate()", "SAMPLING", {}, "other text"),
        ("x = fetch()", "VALUE", {}, "does not know why"),
        ("x = default_rng()", "ENTROPY", {"file": "../other.py"}, "outside the job's folder"),
    ],
)
def test_where_no_change_is_safe_it_says_why(text, kind, more, reason):
    assert reason in apply(text.encode(), kind, line=1, **more)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("    ", "\t").rstrip().encode(),
        lambda text: text.replace("utf-8", "latin-1").encode("latin-1"),
    ],
)
def test_a_file_keeps_its_encoding_and_its_line_ends(saved):
    start = "# coding: utf-8\nimport os\ndef café():\n    é = 'é'; "
    before = saved(start + "return hash(é)\n")
    after = saved(
        start.replace("import", "import zlib\nimport") + "return zlib.crc32(str(é).encode())\n"
    )
    assert apply(before, "HASH_ORDER", line=4) == after


@pytest.mark.parametrize("as_list", [True, False])
def test_a_notebook_changes_only_in_its_cells(as_list):
    def notebook(*texts):
        cells = [{"cell_type": "markdown", "source": '"source": [é]'}]
        for text in texts:
            source = text.splitlines(keepends=True) if as_list else text
            cells.append({"cell_type": "code", "outputs": [{"source": ["x"]}], "source": source})
        return json.dumps({"cells": cells}, indent=1, ensure_ascii=False).encode()

    before = notebook('%matplotlib inline\nprint("é")\nimport torch', "x = torch.rand(2)")
    after = notebook(
        '%matplotlib inline\nprint("é")\nimport torch\n\ntorch.manual_seed(0)', "x = torch.rand(2)"
    )
    assert apply(before, "UNSEEDED_GENERATOR", "a.ipynb", cell=3, line=1, subject="torch") == after
