"""The audits of TensorFlow scripts."""

from support.project import MARKS, lost, place

COMMAND = ("python-tensorflow", "train.py")
START = f"""{MARKS}
import numpy as np
import tensorflow as tf
import keras

x = np.random.default_rng(0).normal(size=(32, 8)).astype("float32")
"""
MODEL = """
model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(16, "tanh"), keras.layers.Dense(1)])
"""
SEEDED = START + "keras.utils.set_random_seed(0)" + MODEL
STEP = """
slope = tf.Variable(tf.ones((8, 1)))

@tf.function
def train_step(inputs):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((inputs @ slope) ** 2)
    slope.assign_sub(0.01 * tape.gradient(loss, slope))
    return loss
"""


def explained(project, *flags):
    process = project.start("check", "--json", "--as-is", "--parallel", *flags, "--", *COMMAND)
    return project.report(process, "DIVERGED")


def test_saved_models_repeat_and_the_profile_says_when_it_drops_xla(project):
    saving = """
model.compile("adam", "mse", jit_compile=True)
model.fit(x, x[:, :1], batch_size=8, validation_split=0.25, verbose=0)
model.save("model.keras")
model.export("exported", verbose=False)
tf.train.Checkpoint(model=model).save("ckpt/model")
"""
    project.write("train.py", SEEDED + saving)
    report = project.check("IDENTICAL", "--enforce", "--parallel", command=COMMAND)
    assert (report["coverage"]["model_calls"], report["coverage"]["files"]) == (1, "MATCH_SAME")
    assert ["Keras does not compile with XLA" in warning for warning in report["warnings"]] == [
        True
    ]
    fingerprint = report["runs"][0]["fingerprint"]
    assert fingerprint["settings"]["tensorflow.op_determinism"] == "True"
    assert fingerprint["software"]["tensorflow"] and not fingerprint["software"]["torch"]


def test_an_unseeded_operator_is_the_cause_and_gets_a_seed(project):
    project.write(
        "train.py", START + STEP + "for _ in range(3):\n    train_step(x + tf.random.normal([8]))"
    )
    report = explained(project, "--fix", "fix.patch")
    assert project.causes(report) == [
        ("UNSEEDED_GENERATOR", "train_step(x + tf.random.normal([8]))", True)
    ]
    assert "+tf.random.set_seed(" in (project.folder / "fix.patch").read_text()


def test_a_parallel_map_is_the_cause(project):
    # An element's turn comes when its wait is over, which no seed or clock of Python's decides.
    loading = """
import ctypes
libc = ctypes.CDLL(None)

def wait(row):
    delay = ctypes.c_uint16()
    libc.getrandom(ctypes.byref(delay), 2, 0)
    libc.usleep(delay.value // 8)
    return row

rows = tf.data.Dataset.from_tensor_slices(x)
load = lambda row: tf.ensure_shape(tf.numpy_function(wait, [row], tf.float32), [8])
rows = rows.map(load, num_parallel_calls=2, deterministic=False)
for batch in rows.take(32).batch(16):
    train_step(batch)
"""
    project.write("train.py", START + STEP + loading)
    kind, line, confirmed = project.causes(explained(project))[0]
    assert (kind, line.startswith("rows = rows.map("), confirmed) == ("PARALLEL_DATA", True, True)


def test_resume_sees_a_checkpoint_of_tf_train_that_lacks_the_optimizer(project):
    training = """
optimizer, step = keras.optimizers.Adam(), tf.Variable(0, trainable=False)
manager = tf.train.CheckpointManager(tf.train.Checkpoint(model=model, step=step), "ckpt", 1)
manager.restore_or_initialize()
while step < 5:
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(x) ** 2)
    optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
    if step.assign_add(1) == 2:
        manager.save()
"""
    project.write("train.py", SEEDED + training)
    (restart,) = project.resume("DIVERGED", command=COMMAND)["restarts"]
    assert (restart["resumed_from"], restart["checkpoint"]) == (2, "ckpt/ckpt-1")
    assert lost(restart) == {"OPTIMIZER"}


def test_a_recheck_starts_from_kerass_checkpoint_with_the_callbacks_turns(project):
    training = """
model.compile("adam", "mse")
callbacks = [
    keras.callbacks.ModelCheckpoint("epoch{epoch}.keras"),
    keras.callbacks.EarlyStopping("val_loss", patience=0),
]
data = x, x[:, :1]
model.fit(*data, batch_size=1, epochs=4, validation_data=data, callbacks=callbacks, verbose=0)
"""
    project.write("train.py", SEEDED + training)
    assert project.run("record", "--", *COMMAND).returncode == 0
    (window,) = project.recheck("IDENTICAL", "--at", 120)["record"]["rechecks"][0]["windows"]
    assert (window["first_step"], window["last_step"]) == (97, 128)
    assert window["checkpoint"] == "epoch3.keras"


def test_other_flags_of_xla_are_another_stack(project):
    flags = "first_run() or os.environ.update(XLA_FLAGS='--xla_cpu_enable_fast_math=false')\n"
    project.write("train.py", START + flags + STEP + "train_step(x)")
    report = project.check("INCONCLUSIVE", "--parallel", command=COMMAND)
    assert "software.compiler_flags" in [one["field"] for one in report["fingerprint_diff"]]


def test_a_version_without_a_private_hook_is_inconclusive_and_the_script_runs_on(project):
    older = """
import importlib.machinery
run_module = importlib.machinery.SourceFileLoader.exec_module

def without_the_hook(loader, module):
    run_module(loader, module)
    if module.__name__ == "tensorflow":
        from tensorflow.python.eager.polymorphic_function import concrete_function
        del concrete_function.ConcreteFunction._call_flat

importlib.machinery.SourceFileLoader.exec_module = without_the_hook
import tensorflow as tf
print(int(tf.constant(2) * 3))
"""
    project.write("train.py", MARKS + older)
    report = project.check("INCONCLUSIVE", "--parallel", command=COMMAND)
    assert "has no tensorflow.python.eager" in report["headline"]
    assert project.run("logs", "1/twin-1").stdout == "6\n"


def test_a_diff_names_the_tensor_that_a_change_reaches(project):
    change = """
for step in range(3):
    train_step(x)
    sys.argv[1:] and slope.assign(slope * 1.001)
"""
    project.write("train.py", START + STEP + change)
    sides = "python-tensorflow train.py", "python-tensorflow train.py decays"
    assert place(project.diff("DIFFERENT", *sides))[0] == 2


def test_a_graph_that_only_updates_its_metrics_is_evaluation(project):
    testing = """
import tf_keras
unbuilt = tf_keras.Sequential([tf_keras.layers.Dense(1, kernel_initializer="ones")])
with tf.GradientTape():
    unbuilt(x)
mean = keras.metrics.Mean()

@tf.function
def test_step(inputs):
    mean(model(inputs))

test_step(x + first_run())
"""
    project.write("train.py", SEEDED + testing)
    report = project.check("DIVERGED", "--parallel", command=COMMAND)
    assert (place(report)[1], report["divergence"]["call"]) == ("EVALUATION", 2)
