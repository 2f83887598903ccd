"""A job of every kind, with markup wherever a user can put it."""

import signal

from support.project import PATIENCE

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

# Only the job whose cause is found needs torch.
NOISY = f"""
    import numpy as np
    print({MARKUP!r}, os.environ.get("API_TOKEN"), flush=True)
    model = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
    model.add_module({MARKUP!r}, nn.Linear(4, 1))
    for step in range(1, 31):
        batch = torch.rand(2, 4)
        if step >= 12:
            batch += np.random.default_rng().random()  # <script>alert(2)</script>
        train(1, model, batch=lambda step: batch)
"""

# Its checkpoint forgets where it was in the data.
OTHERS = f"""
    mode = sys.argv[-1]
    print({MARKUP!r}, os.environ.get("API_TOKEN"), flush=True)
    model = Line()
    done = model.load("last.pt")["done"] if os.path.exists("last.pt") else 0
    for position, step in enumerate(range(done + 1, 31)):
        model.step(position / (10 if mode == "wide" else 30))
        if mode == "saving" and step % 10 == 0:
            model.save("last.pt", done=step)
        assert mode != "crash" or step < 3, {MARKUP!r}
        if mode == "hang" and step == 3:
            wait_at("hanging")
"""


def run_every_kind(project):
    project.script(NOISY)
    project.tiny_script(OTHERS, "others.py")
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
        script = "train.py" if mode == "noisy" else "others.py"
        done = project.run(*words, "--", "python", script, f"--api-key={SECRET}", mode)
        assert done.returncode == code, done.stdout + done.stderr
    hanging = project.start("check", "--", "python", "others.py", "hang")
    project.reached("hanging")
    hanging.send_signal(signal.SIGINT)
    assert hanging.wait(PATIENCE) == 2
