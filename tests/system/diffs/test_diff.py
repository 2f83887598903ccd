"""`twinrun diff` tells rounding from a change, and finds the change's line."""

import shlex
import subprocess

import pytest

from support.browser import chromium, find, text_of
from support.project import SCRIPTS_PYTHON, TORCHRUN, place

# Each word among its arguments rewrites or breaks one part.
TRAINING = """
import math
import torch.nn.functional as F

def on(word):
    return word in sys.argv

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        query, key = nn.Linear(8, 8, bias=False), nn.Linear(8, 8, bias=False)
        if on("weights"):
            nn.init.orthogonal_(key.weight)
        if on("fused"):
            self.both = nn.Parameter(torch.cat([query.weight, key.weight]).detach())
        else:
            self.add_module("first" if on("renamed") else "query", query)
            self.key = key

    def forward(self, x):
        q, k = (x @ self.both.T).chunk(2, -1) if on("fused") else (f(x) for f in self.children())
        if on("by-hand"):
            h = (q @ k.mT / math.sqrt(8)).softmax(-1) @ x
        else:
            h = F.scaled_dot_product_attention(q, k, x)
        h = F.dropout(h, 0.1 * on("dropout"))
        if on("overflow"):
            h = (h.half() * 6e4 * 16 / 16).float() / 6e4
        return F.gelu(h + q, approximate="tanh" if on("tanh") else "none")

data = torch.randn(7, 4, 5, 8)
model = (type("Renamed", (Net,), {}) if on("renamed") else Net)()
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01, weight_decay=0.0100 + 1e-4 * on("decay"))
for step in range(6):
    batch = data[step + (on("data") and step == 3)]
    if not on("no-zero-grad"):
        optimizer.zero_grad()
    for part in batch.chunk(2 if on("accumulate") else 1):
        with torch.autocast("cpu", enabled=on("bf16")):
            output = model(part)
        (output.float().square().sum() / 20).backward()
    optimizer.step()
torch.save(model.state_dict(), "model.pt")
"""


def test_a_rewrite_in_another_form_and_type_is_rounding_and_its_export_verifies(project):
    project.script(TRAINING)
    report = project.diff("ROUNDING", "", "fused by-hand accumulate bf16")
    assert report["steps_compared"] == 6 and report["diff"]["tensors"] > 12
    assert all(0 <= point["error"] < 1e-12 < point["allowed"] for point in report["diff"]["steps"])
    assert not list(project.home.rglob("weights"))
    assert project.run("export", "-o", project.base / "diff.zip").returncode == 0
    assert project.run("verify", project.base / "diff.zip").returncode == 0


def test_other_names_are_bitwise(project):
    project.script(TRAINING)
    assert project.diff("BITWISE", "", "renamed")["steps_compared"] == 6


def test_a_small_change_in_bfloat16_is_found_past_a_harmless_one_and_has_a_page(project):
    project.script(TRAINING)
    report = project.diff("DIFFERENT", "bf16", "bf16 by-hand tanh")
    cause, diff = report["cause"], report["diff"]
    assert (cause["line"], cause["op"]) == (project.line_of("F.gelu"), "aten.gelu.default")
    assert cause["module"] == "Net" and diff["sides"][0]["place"]["line"] == cause["line"]
    assert place(report)[:2] == (1, "GRADIENT") and diff["allowed"] < 1e-5 < diff["error"] < 1e-2
    project.run("show", "-o", project.base / "page.html")
    with chromium() as browser:
        browser.get((project.base / "page.html").as_uri())
        first, second = (listing.rect for listing in find(browser, ".listing.half"))
        assert first["y"] == second["y"] and first["x"] + first["width"] <= second["x"]
        assert len(find(browser, ".plot")) == 2 and "approximate=tanh" in text_of(browser)
    # An export has source lines only on request.
    assert project.run("export", "-o", project.base / "diff").returncode == 0
    assert "F.gelu" not in (project.base / "diff/data/report.json").read_text()


@pytest.mark.parametrize(
    ("word", "step", "kind", "line"),
    [
        ("dropout", 1, "DRAWS", "F.dropout"),
        ("weights", 1, "WEIGHTS", "orthogonal_"),
        ("data", 4, "DATA", "batch = "),
        ("decay", 1, "SETTING", "AdamW"),
        ("no-zero-grad", 2, "COMPUTATION", "/ 20).backward"),
        ("overflow", 1, "ACCURACY", "h.half()"),
    ],
)
def test_each_kind_of_difference_is_named_at_its_step_and_line(project, word, step, kind, line):
    project.script(TRAINING)
    cause = project.diff("DIFFERENT", "", word)["cause"]
    assert (cause["step"], cause["kind"]) == (step, f"KIND_OTHER_{kind}")
    assert cause["line"] == project.line_of(line)


CHAOTIC = """
model = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1))
data = torch.randn(8, 4)
for step in range(1, 301):
    scaled = data * 3 * torch.tensor(0.3) if "constant" in sys.argv else data * 0.9
    loss = (8 * model(scaled)).sin().mean()
    if step >= 280 and "late" in sys.argv:
        loss = loss * 1.001
    loss.backward()
    with torch.no_grad():
        for weight in model.parameters():
            weight -= 0.1 * weight.grad
            weight.grad = None
print(loss.item())
"""


def test_rounding_that_grows_stays_rounding_and_hides_no_late_change(project):
    project.script(CHAOTIC)
    assert project.diff("ROUNDING", "", "constant")["steps_compared"] == 300
    really = [[SCRIPTS_PYTHON, "train.py", word] for word in ("", "constant")]
    first, second = (float(subprocess.check_output(one, cwd=project.folder)) for one in really)
    assert abs(first - second) > 1e-3
    cause = project.diff("DIFFERENT", "", "constant late")["cause"]
    assert (cause["step"], cause["line"]) == (280, project.line_of("1.001"))


@pytest.mark.parametrize("step", [1, 40])
def test_a_side_that_does_not_repeat_is_reported_instead(project, step):
    project.script(f"""
        import random
        def batch(step):
            noise = random.random() if step == {step} and "noisy" in sys.argv else 0
            return torch.full((2, 4), 0.3) / 3 + noise if sys.argv[1:] else torch.full((2, 4), 0.1)
        train(50, batch=batch)
    """)
    obstacle = project.diff(None, "", "noisy")["obstacle"]
    assert obstacle["kind"] == "KIND_DOES_NOT_REPEAT" and "side B" in obstacle["summary"]
    assert f"step {step}" in obstacle["summary"]
    assert "twinrun check -- python train.py noisy" in obstacle["next_step"]


GENERATING = """
class Writer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(50, 64), nn.Linear(64, 50)
        self.mix = nn.LSTM(64, 64, batch_first=True)

    def forward(self, tokens):
        h = self.mix(self.embed(tokens))[0][:, -1]
        if "leak" in sys.argv and tokens.shape[1] >= 5:
            h = h + 9 * h.mean(0)
        return self.head(h)

    @torch.no_grad()
    def generate(self, tokens):
        for _ in range(8):
            tokens = torch.cat([tokens, self(tokens).argmax(-1, keepdim=True)], 1)
        return tokens

model, prompts = Writer().eval(), torch.randint(50, (4, 3))
print(torch.cat([model.generate(part) for part in prompts.split(int(sys.argv[1]))]))
"""


def test_two_batch_sizes_name_the_operator_that_mixes_rows_and_the_first_token(project):
    project.script(GENERATING)
    sound = project.diff("ROUNDING", "1", "4")
    assert sound["diff"]["rows"] == 32 and sound["diff"]["token"] == 0
    report = project.diff("DIFFERENT", "1 leak", "4 leak")
    assert (report["cause"]["op"], report["cause"]["line"]) == (
        "aten.mean.dim",
        project.line_of("h.mean"),
    )
    assert report["divergence"]["token"] == report["diff"]["token"] == 3


def test_results_count_unless_they_are_times_arguments_or_rounding(project):
    project.script("""
        import json
        import numpy as np
        started, rows = time.time(), torch.randn(40, 4)
        model = train(3)
        with torch.no_grad():
            scores = torch.cat([model(part) for part in rows.split(int(sys.argv[1]))])
        np.save("scores.npy", scores.numpy() / int(sys.argv[1]) * int(sys.argv[1]))
        mean = np.mean([part.mean().item() for part in scores.split(int(sys.argv[1]))])
        with open("metrics.json", "w") as file:
            json.dump({"mean": mean, "took": time.time() - started, "args": sys.argv[1:]}, file)
    """)
    assert project.diff("ROUNDING", "40", "10")["diff"]["fields"] >= 3
    report = project.diff("DIFFERENT", "40", "30")
    assert place(report)[1:] == ("OUTPUT", 'metrics.json["mean"]')


def test_compiled_code_is_rounding_unless_its_kernel_is_wrong(project):
    project.script("""
        model = nn.Sequential(nn.Linear(4, 64), nn.LayerNorm(64), nn.GELU(), nn.Linear(64, 1))
        if "miscompiled" in sys.argv:
            from torch._inductor.lowering import aten, lowerings
            lowerings[aten.erf.default] = lowerings[aten.tanh.default]
        train(3, torch.compile(model) if sys.argv[1:] else model)
    """)
    flags = project.allow_compiling()
    assert project.diff("ROUNDING", "", "compiled", *flags)["steps_compared"] == 3
    assert (
        project.diff("DIFFERENT", "", "miscompiled", *flags)["cause"]["kind"]
        == "KIND_OTHER_ACCURACY"
    )


def test_two_ranks_are_rounding_against_one_process_with_their_whole_batch(project):
    project.script("""
        model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
        data = torch.randn(5, 6, 4)
        if "RANK" in os.environ:
            torch.distributed.init_process_group("gloo")
            model = nn.parallel.DistributedDataParallel(model)
            data = data.chunk(2, 1)[int(os.environ["RANK"])]
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for batch in data:
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
    """)
    project.diff("ROUNDING", "", shlex.join(map(str, (*TORCHRUN, "train.py"))))


def test_a_model_in_another_thread_is_inconclusive(project):
    project.script("""
        import threading
        size = 0.1 + len(sys.argv) / 100
        threading.Thread(target=lambda: train(3, batch=lambda _: torch.full((2, 4), size))).start()
    """)
    assert "thread" in project.diff(None, "", "other")["obstacle"]["summary"]


RESULTS = """
import json
model, bug = train(4), sys.argv[2:]
scores = model(torch.arange(40.0).view(10, 4) * 0.7 * 0.3).detach()
if sys.argv[1] == "names":
    os.makedirs("opt-125m")
    json.dump({"conf": len(bug)}, open("opt-125m/results.json", "w"))
if sys.argv[1] == "order":
    torch.save({"scores": scores.flip(0) if bug else scores}, "scores.pt")
if sys.argv[1] == "integers":
    torch.save({"best": scores.argmin() if bug else scores.argmax()}, "best.pt")
if sys.argv[1] == "step":
    train(3, model, lambda step: step == 2 + len(bug) and torch.save(model.state_dict(), "b.pt"))
if sys.argv[1] == "labels":
    labels = torch.tensor([1001]).to(torch.bfloat16 if bug else torch.float32).long()
    train(1, model, batch=lambda _: labels.expand(2, 4) / 1e3)
if sys.argv[1] == "scaler":
    optimizer, scaler = torch.optim.SGD(model.parameters(), 0.1), torch.amp.GradScaler("cpu", 1e9)
    with torch.autocast("cpu", torch.float16, enabled=bool(bug)):
        scaler.scale(model(torch.ones(2, 4)).float().sum()).backward()
    scaler.step(optimizer)
    train(1, model)
"""


@pytest.mark.parametrize("case", ["names", "order", "integers", "step", "labels", "scaler"])
def test_what_float64_or_a_sketch_would_hide_is_different(project, case):
    project.script(RESULTS)
    kind = project.diff("DIFFERENT", case, case + " bug")["cause"]["kind"]
    assert (kind == "KIND_OTHER_ACCURACY") == (case in ("labels", "scaler"))


def test_a_module_that_cannot_be_hashed_yet_is_traced_and_other_widths_are_in_doubt(project):
    project.script("""
        import torchmetrics
        model, mean = train(2, batch=lambda _: torch.ones(2, 4)), torchmetrics.MeanMetric()
        wide = nn.Linear(4, 12 + len(sys.argv))
        with torch.no_grad():
            kept = model(torch.ones(3, 4)), wide(torch.ones(3, 4))
    """)
    assert "14 values, and those of A 13" in project.diff(None, "", "wider")["headline"]
