"""A job of every kind, with markup wherever a user can put it."""

import signal

from support.project import PATIENCE, wait_for

MARKUP = "<img src=x onerror=alert(1)></svg></pre>{{ 7 }}"
SECRET = "hunter2-0123456789"
JOBS = {
    "diverged": 1,
    "identical": 2,
    "crashed": 3,
    "resume": 4,
    "seeds": 5,
    "diagnose": 6,
    "baseline": 7,
    "cancelled": 8,
}

SCRIPT = f"""
    import numpy as np
    mode = sys.argv[-1]
    print({MARKUP!r}, os.environ.get("API_TOKEN"), flush=True)
    model = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
    model.add_module({MARKUP!r}, nn.Linear(4, 1))
    done = 0
    if os.path.exists("last.pt"):
        saved = torch.load("last.pt")
        model.load_state_dict(saved["model"])
        done = saved["done"]
    for done in range(done + 1, 31):
        batch = torch.rand(2, 4) * (3 if mode == "wide" else 1)
        if mode == "noisy" and done >= 12:
            batch += np.random.default_rng().random()  # <script>alert(2)</script>
        train(1, model, batch=lambda step: batch)
        if mode == "saving" and done % 10 == 0:
            torch.save(dict(model=model.state_dict(), done=done), "last.pt")
        assert mode != "crash" or done < 3, {MARKUP!r}
        if mode == "hang" and done == 3:
            open(os.environ["MARKS"] + "/hanging", "w").close()
            time.sleep(600)
"""


def run_every_kind(project):
    project.script(SCRIPT)
    named = ("--name", MARKUP, "--env", f"API_TOKEN={SECRET}")
    for code, mode, *words in (
        (1, "noisy", "check", *named),
        (0, "plain", "check", *named, "--save-baseline", "baseline.yaml"),
        (2, "crash", "check"),
        (1, "saving", "resume", "--kill-after", 15),
        (0, "plain", "seeds", "--seeds=3", "--slots=2", "--variant=b=wide"),
        (0, "plain", "diagnose", "--steps=5"),
        (1, "wide", "check", *named, "--baseline", "baseline.yaml"),
    ):
        done = project.run(*words, "--", "python", "train.py", f"--api-key={SECRET}", mode)
        assert done.returncode == code, done.stdout + done.stderr
    hanging = project.start("check", "--", "python", "train.py", "hang")
    wait_for((project.marks / "hanging").exists)
    hanging.send_signal(signal.SIGINT)
    assert hanging.wait(PATIENCE) == 2
