"""Each kind of loop in TensorFlow and JAX: its bits stay as they are, and its steps are seen."""

import subprocess

import numpy as np
import pytest

from support.formats import digest, read_trace
from support.project import MARKS

STEPS, FLIPPED_STEP = 4, 3

# For each loop, some of the names that a step must have.
KERAS = ["Sequential.out.kernel", "Sequential.drop.seed_generator_state"]
IN_TENSORFLOW = {
    "fit": [*KERAS, "data", "loss", "Sequential.out.kernel.momentums", "SGD.learning_rate"],
    "fit_with_xla": ["Sequential#2.out.kernel"],
    "steps_per_execution": ["data[0]", "loss", "Sequential#3.out.kernel"],
    "mirrored": ["Sequential#4.out.kernel", "Sequential#4.out.kernel of replica 1"],
    "legacy_keras": ["loss", "Sequential#5.out.kernel"],
    "eager_tape": ["args[0]", "loss", "Sequential#6.out.kernel.momentums"],
    "graph_tape": ["inputs", "targets", "loss", "Sequential#7.out.kernel"],
    "xla_tape": ["inputs", "Sequential#8.out.kernel"],
    "by_hand": ["loss", "slope"],
    "graph_by_hand": ["inputs", "slope#2"],
}
OPTAX = ["inputs", "targets", "loss", "params.w", "opt_state[0].mu.w"]
IN_JAX = {
    "with_optax": OPTAX,
    "donated": OPTAX,
    "compiled_ahead": OPTAX,
    "without_jit": ["inputs", "loss", "params.w"],
    "by_hand": ["params.w"],
    "by_hand_outside_jit": ["inputs", "params.w"],
    "scanned": ["batch[0]", "loss", "params.w", "opt_state[0].mu.w"],
    "scanned_by_hand": ["batch[0]", "loss", "params.w"],
    "linen": ["state.params.layers_0.kernel", "state.step"],
    "with_nnx": ["loss", "model.layers[0].kernel", "model.layers[1].rngs.count"],
    "equinox": ["model.layers[0].weight"],
    "keras_fit": [*KERAS, "loss", "Sequential.out.kernel.momentums"],
    "steps_per_execution": [*KERAS, "loss"],
}
ON_DEVICES = {
    "sharded": ["params.w[:, 0:1]", "params.w[:, 1:2]", "opt_state[0].count of replica 1"],
    "mapped": ["params.w[0:1, :, :]", "params.w[1:2, :, :]"],
}


def steps_of(project, run):
    (trace,) = project.traces(run)
    steps = [record for record in read_trace(trace) if record.kind == "step" and record.step]
    return [[entry for entry in step.entries if entry.component != "RNG"] for step in steps]


@pytest.mark.parametrize(
    ("framework", "arguments", "expected"),
    [("tensorflow", [], IN_TENSORFLOW), ("jax", [], IN_JAX), ("jax", ["devices"], ON_DEVICES)],
    ids=["tensorflow", "jax", "jax on two devices"],
)
def test_weights_are_a_plain_runs_and_a_flipped_bit_shows_at_its_step(
    loops, framework, arguments, expected
):
    loops.env["KERAS_BACKEND"] = framework
    loops.write(
        "train.py", f"{MARKS}\nfirst_run() or sys.argv.append('flip')\nimport in_{framework}"
    )
    plain = subprocess.check_output(
        [f"python-{framework}", f"in_{framework}.py", *arguments],
        cwd=loops.folder,
        env=loops.env,
        text=True,
    )
    command = (f"python-{framework}", "train.py", *arguments)
    report = loops.check("DIVERGED", command=command)
    assert (report["divergence"]["step"], report["divergence"]["component"]) == (3, "INPUT")
    assert loops.run("logs", "1/twin-1").stdout == plain
    assert [line.split()[0] for line in plain.splitlines()] == list(expected)

    first, flipped = steps_of(loops, "twin-1.1"), steps_of(loops, "twin-2.1")
    assert len(first) == len(flipped) == STEPS * len(expected)
    for number, (loop, names) in enumerate(expected.items()):
        own = slice(STEPS * number, STEPS * (number + 1))
        # An epoch's metrics go with the step after it, which is the next loop's.
        pairs = [
            [[entry for entry in step if not entry.flags & 16] for step in run[own]]
            for run in (first, flipped)
        ]
        differs = [one != other for one, other in zip(*pairs, strict=True)]
        assert differs.index(True) + 1 == FLIPPED_STEP, loop
        assert set(names) <= {entry.name for entry in first[own][1]}, loop

    # A digest is that of the array's bytes, whichever framework holds it.
    rng = np.random.default_rng(0)
    batch = rng.normal(size=(STEPS, 4, 3)).astype("float32")[0]
    assert digest(batch.tobytes()) in [entry.value for entry in first[0]]
