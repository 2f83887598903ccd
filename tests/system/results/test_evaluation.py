"""Model calls that feed no backward pass, in scripts that train and in scripts that do not."""

import os

import pytest

from support.project import place

needs_frameworks = pytest.mark.skipif(
    "SCRIPTS_PYTHON" in os.environ, reason="that Python lacks them"
)


def test_a_difference_in_validation_is_named_with_its_call_and_its_line(project):
    project.script("""
        import random
        model = nn.Linear(4, 1)
        for epoch in range(2):
            train(3, model)
            with torch.no_grad():
                for batch in range(4):
                    jitter = random.Random().random() if (epoch, batch) == (1, 2) else batch
                    score = model(torch.full((2, 4), float(jitter)))
    """)
    report = project.explain("--as-is")
    found = report["divergence"]
    assert place(report) == (6, "EVALUATION", "args[0] of Linear") and found["call"] == 3
    assert found["called_at"] == f"train.py:{project.line_of('score =')}"
    assert report["coverage"]["training"] == "MATCH_SAME"
    assert [cause[::2] for cause in project.causes(report)] == [("ENTROPY", True)]
    assert project.run("compare", "1/twin-1", "1/twin-2").returncode == 1


def test_a_call_with_gradients_on_that_no_backward_pass_reaches_is_evaluation(project):
    project.script("""
        class Net(nn.Linear):
            noise = 0
            def forward(self, x): return super().forward(x) + self.noise
        model = train(3, Net(4, 1))
        model.noise = first_run()
        score = model(torch.ones(4))
    """)
    assert place(project.check("DIVERGED")) == (3, "EVALUATION", "output of Net")


def test_what_reaches_nothing_is_no_difference(project):
    project.script("""
        import concurrent.futures, random
        class Net(nn.Linear):
            def forward(self, batch):
                return super().forward(batch["x"])
        def batch(step):
            return {"x": torch.full((2, 4), float(step)), "load": torch.tensor(time.time() % 1)}
        with torch.no_grad():
            width = nn.Linear(4, 3)(torch.full((4,), random.random())).shape
        model = train(3, Net(4, 1), batch=batch)
        with torch.no_grad(), concurrent.futures.ThreadPoolExecutor(2) as pool:
            scores = [model(batch(1)) for _ in range(3 + first_run())]
            list(pool.map(lambda step: model(batch(step)), random.sample(range(4), 4)))
    """)
    report = project.check("IDENTICAL")
    assert report["coverage"]["evaluation"] == "MATCH_SAME" and report["warnings"] == []
    assert report["coverage"]["model_calls"] == 8


def test_dropout_in_a_script_that_only_evaluates_gets_its_own_advice(project):
    project.write(
        "train.py",
        """
        import torch
        class Net(torch.nn.Linear):
            def forward(self, x):
                return torch.nn.functional.dropout(super().forward(x), 0.5 * bool(x[0] > 149))
        model = Net(4, 64).eval()
        model.load_state_dict({"weight": torch.ones(64, 4), "bias": torch.ones(64)})
        with torch.no_grad():
            scores = [model(torch.full((4,), float(batch))) for batch in range(160)]
        """,
    )
    report = project.explain(enforce=False)
    assert report["headline"] == "DIVERGED at model call 151 (the script does not train)"
    ((kind, line, confirmed),) = project.causes(report)
    assert (kind, confirmed) == ("DROPOUT_IN_EVALUATION", True) and "dropout" in line
    assert (
        "training=self.training" in report["cause"]["fix"] and "seed" not in report["cause"]["fix"]
    )
    trial = report["profile"]["trial"]
    assert (trial["verdict"], trial["lines"]) == ("IDENTICAL", [])


def test_a_sound_script_that_only_evaluates_has_its_calls_as_steps(project):
    project.script("""
        model = nn.Linear(4, 1)
        scores = [model(torch.full((4,), float(batch))) for batch in range(30)]
    """)
    report = project.check("IDENTICAL", as_is=False)
    assert report["headline"] == "IDENTICAL: 2 runs match bit for bit for 30 model calls"
    trial = report["profile"]["trial"]
    assert (trial["verdict"], trial["steps_compared"], trial["stopped_early"]) == (
        "IDENTICAL",
        3,
        True,
    )


@needs_frameworks
def test_the_first_token_that_differs_is_named(project):
    project.script("""
        from transformers import GPT2Config, GPT2LMHeadModel
        model = GPT2LMHeadModel(GPT2Config(n_embd=4, n_layer=1, n_head=1, vocab_size=9)).eval()
        prompt, odd = torch.ones(1, 3, dtype=int), first_run()
        def allowed(_batch, tokens):
            return [2 + (odd and len(tokens) == 7)]
        model.generate(prompt, max_new_tokens=2, pad_token_id=0)
        model.generate(prompt, max_new_tokens=8, pad_token_id=0, prefix_allowed_tokens_fn=allowed)
    """)
    assert project.check("DIVERGED", "--parallel")["divergence"]["token"] == 5


def test_a_generate_of_the_users_own_that_samples_gets_that_advice(project):
    project.write(
        "train.py",
        """
        import torch
        model = torch.nn.Embedding.from_pretrained(torch.ones(999, 999))
        def generate(token):
            for _ in range(4):
                token = torch.multinomial(model(token)[0], 1)
        generate(torch.tensor([0]))
        """,
    )
    report = project.explain("--as-is")
    assert [cause[::2] for cause in project.causes(report)] == [("SAMPLING", True)]
    assert "do_sample=False" in report["cause"]["fix"]


@needs_frameworks
def test_a_metric_that_a_framework_logs_is_compared(project):
    project.env["KERAS_BACKEND"], project.env["KERAS_HOME"] = "torch", str(project.base / "keras")
    project.script("""
        import keras, random
        train(1)
        keras.callbacks.CallbackList().on_epoch_end(0, {"val_loss": random.random()})
    """)
    report = project.check("DIVERGED", "--parallel")
    assert place(report) == (1, "EVALUATION", "logged metric val_loss")


def test_the_calls_of_a_process_that_scores_the_model_afterwards_count(project):
    project.script("""
        if "score" in sys.argv:
            score = nn.Linear(4, 1)(torch.ones(4) * first_run())
        else:
            train(2)
    """)
    command = ("bash", "-c", "python train.py && python train.py score")
    assert place(project.check("DIVERGED", command=command))[1] == "EVALUATION"
