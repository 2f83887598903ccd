"""The audits of JAX scripts."""

import pytest

from support.project import MARKS, TESTONLY, lost, place

COMMAND = ("python-jax", "train.py")
START = f"""{MARKS}
import jax, jax.numpy as jnp, numpy as np, optax

x = np.random.default_rng(0).normal(size=(64, 8)).astype("float32")
key = jax.random.key(0)
params = {{"w": jax.random.normal(key, (8, 32)), "out": jnp.ones(32) / 9}}
adam = optax.adam(1e-2)
opt_state = adam.init(params)

def predict(params, inputs):
    return jnp.tanh(inputs @ params["w"]) @ params["out"]

@jax.jit
def train_step(params, opt_state, inputs):
    loss, gradients = jax.value_and_grad(lambda p: jnp.mean((predict(p, inputs) - 1) ** 2))(params)
    updates, opt_state = adam.update(gradients, opt_state)
    return optax.apply_updates(params, updates), opt_state, loss
"""
LOOP = """
for step in range(6):
    params, opt_state, loss = train_step(params, opt_state, x[step * 8 :][:8])
"""
WITH_ORBAX = """
import orbax.checkpoint as ocp

def contents():
    return {"params": params, "opt_state": opt_state}

with ocp.CheckpointManager(os.path.abspath("ckpt")) as manager:
    if done := manager.latest_step() or 0:
        saved = manager.restore(done, args=ocp.args.StandardRestore(contents()))
        params, opt_state = saved["params"], saved["opt_state"]
    for step in range(done, 6):
        key, noise = jax.random.split(key)
        inputs = x + jax.random.normal(noise, x.shape)
        params, opt_state, loss = train_step(params, opt_state, inputs)
        if step == 2:
            manager.save(3, args=ocp.args.StandardSave(contents()))
            manager.wait_until_finished()
"""


def explained(project, *flags):
    process = project.start("check", "--json", "--as-is", *flags, "--", *COMMAND)
    return project.report(process, "DIVERGED")


def test_a_sound_script_repeats_with_its_evaluation_and_orbaxs_files(project):
    project.write("train.py", START + WITH_ORBAX + "print(jax.jit(predict)(params, x).sum())")
    report = project.check("IDENTICAL", command=COMMAND, as_is=False)
    assert (report["coverage"]["model_calls"], report["coverage"]["files"]) == (1, "MATCH_SAME")
    software = report["runs"][0]["fingerprint"]["software"]
    assert software["jax"] and software["xla"] and not software["torch"]


def test_what_only_a_checkpoint_or_an_evaluation_holds_is_compared(project):
    ending = """
if "saves" in sys.argv:
    import orbax.checkpoint as ocp
    with ocp.StandardCheckpointer() as saver:
        saver.save(os.path.abspath("ckpt"), {"count": int(first_run()), "params": params})
else:
    scores = jax.jit(predict)(params, x + first_run())
"""
    project.write("train.py", START + LOOP + ending)
    found = project.check("DIVERGED", command=(*COMMAND, "saves"))["divergence"]
    assert found["file"] == "ckpt/manifest.ocdbt" and "count" in found["name"]
    (project.marks / "first").unlink()
    assert place(project.check("DIVERGED", command=COMMAND))[:2] == (6, "EVALUATION")


def test_the_probe_reads_a_steps_results_only_as_the_next_begins(project):
    watching = """
from twinrun_probe.attach import current_session
reader, read = current_session().frameworks[0].tensors, []
view = reader.view
reader.view = lambda array: read.append(array) or view(array)
losses = []
for step in range(3):
    params, opt_state, loss = train_step(params, opt_state, x)
    losses.append(loss)
    print([any(array is loss for array in read) for loss in losses])
"""
    project.write("train.py", START + watching)
    project.check("IDENTICAL", "--parallel", command=COMMAND)
    printed = project.run("logs", "1/twin-1").stdout.splitlines()
    assert printed == ["[False]", "[True, False]", "[True, True, False]"]


def test_a_buffer_that_is_filled_again_is_the_cause_and_gets_a_copy(project):
    project.write(
        "train.py",
        START
        + """
import ctypes, mmap
staging = np.frombuffer(mmap.mmap(-1, x.nbytes), "float32").reshape(x.shape)
for step in range(4):
    staging[:] = x + step
    inputs = jax.device_put(staging)
    # This stands for the next filling, which gets there at another moment in each run.
    ctypes.CDLL(None).getrandom(staging.ctypes, 2, 0)
    params, opt_state, loss = train_step(params, opt_state, inputs)
""",
    )
    report = explained(project, "--fix", "fix.patch")
    assert project.causes(report) == [("SHARED_BUFFER", "inputs = jax.device_put(staging)", True)]
    assert (
        "+    inputs = jax.device_put(staging.copy())" in (project.folder / "fix.patch").read_text()
    )


def test_resume_sees_orbaxs_checkpoint_and_names_a_lost_key(project):
    project.write("train.py", START + WITH_ORBAX)
    report = project.resume("DIVERGED", command=COMMAND, explain=True)
    (restart,) = report["restarts"]
    assert (restart["resumed_from"], restart["checkpoint"], lost(restart)) == (
        3,
        "ckpt/3",
        {"DATA"},
    )
    assert (report["cause"]["subject"], report["cause"]["confirmed"]) == ("key", True)


def test_a_recheck_starts_from_the_scripts_own_checkpoint(project):
    project.write(
        "train.py",
        START
        + """
from flax import serialization
for step in range(1, 121):
    inputs = x[step % 8 * 8 :][:8] + float(loss if step > 1 else 0)
    params, opt_state, loss = train_step(params, opt_state, inputs)
    if step % 40 == 0:
        open(f"{step}.msgpack", "wb").write(serialization.to_bytes((params, opt_state)))
""",
    )
    assert project.run("record", "--", *COMMAND).returncode == 0
    report = project.recheck("IDENTICAL", "--at", 100)
    (window,) = report["record"]["rechecks"][0]["windows"]
    assert (window["first_step"], window["checkpoint"]) == (81, "80.msgpack")
    assert project.run("export", "-o", "evidence.zip").returncode == 0
    assert project.run("verify", "evidence.zip", "--weights", "120.msgpack").returncode == 0


def test_seeds_are_mixed_into_keys(project):
    project.write("train.py", START + LOOP)
    report = project.seeds("--seeds", 2, command=COMMAND)
    assert len({str(run["weights_sha256"]) for run in report["runs"]}) == 2


@pytest.mark.parametrize(
    ("change", "agreement"),
    [("(h * 3) @ out / 3", "ROUNDING"), ("h @ out * 1.001", "DIFFERENT")],
)
def test_a_diff_tells_rounding_from_a_change_by_named_tensor(project, change, agreement):
    other = f"""
if sys.argv[1:]:
    def predict(params, inputs):
        h, out = jnp.tanh(inputs @ params["w"]), params["out"]
        return {change}
"""
    project.write("train.py", START + other + LOOP)
    report = project.diff(agreement, "python-jax train.py", "python-jax train.py other")
    if agreement == "DIFFERENT":
        assert place(report) == (1, "LOSS", "loss")


def test_a_gpus_array_is_read_where_it_lies_by_dlpack(loops):
    loops.env |= {"LD_LIBRARY_PATH": str(TESTONLY), "STAND_IN_CUDA": "eager"}
    loops.write("train.py", START + "if first_run():\n    import pretend_dlpack" + LOOP)
    assert loops.check("IDENTICAL", command=COMMAND)["warnings"] == []
    assert loops.run("logs", "1/twin-1").stdout.startswith("capsules: ")


def test_validation_through_the_gradients_function_is_no_step(project):
    training = """
import pickle
gradient_of = jax.jit(jax.value_and_grad(lambda p, rows: jnp.mean(predict(p, rows) ** 2)))
done = 0
if os.path.exists("ckpt.pkl"):
    params, opt_state, done = pickle.load(open("ckpt.pkl", "rb"))
print(gradient_of(params, x * 2)[0])
for step in range(done, 4):
    updates, opt_state = adam.update(gradient_of(params, x)[1], opt_state)
    params = optax.apply_updates(params, updates)
    print(gradient_of(params, x * 2)[0])
    with open("ckpt.pkl", "wb") as file:
        pickle.dump((params, opt_state, step + 1), file)
"""
    project.write("train.py", START + training)
    assert project.resume("IDENTICAL", "--kill-after", 3, command=COMMAND)["steps_compared"] == 4


def test_an_output_in_the_form_of_its_input_is_compared(project):
    project.env["KERAS_BACKEND"] = "jax"
    predicting = """
import keras
keras.utils.set_random_seed(0)
autoencoder = keras.Sequential([keras.Input((8,)), keras.layers.Dense(8)])
scores = autoencoder.predict(x + first_run(), batch_size=64, verbose=0)
"""
    project.write("train.py", START + predicting)
    assert place(project.check("DIVERGED", command=COMMAND))[1] == "EVALUATION"


def test_compiled_functions_behave_as_jaxs_own(project):
    using = """
import pickle

class Model:
    @jax.jit
    def double(self):
        return 2

jax.tree_util.register_pytree_node(Model, lambda _: ((), None), lambda *_: Model())
model = Model()
assert model.double == model.double and model.double.__name__ == "double" and model.double() == 2
compiled = train_step.lower(params, opt_state, x).compile()
assert isinstance(compiled, jax.stages.Compiled) and isinstance(train_step, jax.stages.Wrapped)
assert pickle.loads(pickle.dumps(train_step)) is train_step

@jax.jit
def epoch(state):
    return jax.lax.fori_loop(0, 2, lambda _, state: train_step(*state, x)[:2], state)

epoch((params, opt_state))
jax.export.export(epoch)((params, opt_state))
jax.jit(jax.tree_util.Partial(train_step.__wrapped__, params))(opt_state, x)
state = params, opt_state
jax.lax.while_loop(lambda s: s[1][0].count < 3, lambda s: train_step(*s, x)[:2], state)
"""
    project.write("train.py", START + using)
    assert project.check("IDENTICAL", "--parallel", command=COMMAND)["steps_compared"] == 6


def test_a_diff_does_not_pass_other_whole_numbers_as_rounding(project):
    choosing = """
pick = jnp.argmin if sys.argv[1:] else jnp.argmax
print(jax.jit(lambda p: pick(predict(p, x)))(params))
"""
    project.write("train.py", START + LOOP + choosing)
    report = project.diff(None, "python-jax train.py", "python-jax train.py other")
    assert "whole numbers" in report["headline"]


def test_a_baseline_holds_until_the_script_changes(project):
    project.write("train.py", START + LOOP)
    project.check("IDENTICAL", "--parallel", "--save-baseline", "b.yaml", command=COMMAND)
    project.write("train.py", START + LOOP.replace("[:8]", "[: 8 - (step == 3)]"))
    report = project.check("DIVERGED", "--baseline", "b.yaml", command=COMMAND)
    assert "step 4" in report["headline"]
