"""Interrupts `fit` in several setups, and asserts that `ExactResume` ends as an unbroken run."""

import contextlib
import os

import keras
import numpy as np

from twinrun.checkpoint import CheckpointError
from twinrun.checkpoint.keras import ExactResume, load_weights

BACKEND = keras.backend.backend()
if BACKEND == "tensorflow":
    import tensorflow as tf

    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
X = np.random.default_rng(0).normal(size=(16, 3)).astype("float32")
Y = X.sum(1, keepdims=True) ** 2


class Interrupt(keras.callbacks.Callback):
    """Its count is one of the counters that must be restored."""

    def __init__(self, after):
        super().__init__()
        self.after, self.batches = after, 0

    def on_train_batch_begin(self, batch, logs=None):
        if self.batches == self.after:
            raise KeyboardInterrupt
        self.batches += 1


class Shuffled(keras.utils.PyDataset):
    def __init__(self):
        super().__init__()
        self.rng, self.order = np.random.default_rng(1), np.arange(16)

    def __len__(self):
        return 4

    def __getitem__(self, index):
        rows = self.order[4 * index : 4 * index + 4]
        return X[rows], Y[rows]

    def on_epoch_end(self):
        self.rng.shuffle(self.order)


def build(scope=contextlib.nullcontext, **options):
    keras.utils.set_random_seed(0)
    with scope():
        layers = [keras.layers.Dense(4), keras.layers.Dropout(0.3), keras.layers.Dense(1)]
        model = keras.Sequential([keras.Input((3,)), *layers])
        model.compile(keras.optimizers.Adam(0.1), "mse", **options)
    return model


def weights_of(model):
    return [weight.tobytes() for weight in model.get_weights()]


def fit(folder, after=-1, data=None, model=(), stop=False, **options):
    model = build(**dict(model))
    # With so large a min_delta no epoch is better, and only the counters decide.
    rules = {"monitor": "loss", "min_delta": 1e9}
    others = [keras.callbacks.ReduceLROnPlateau(patience=2, **rules), Interrupt(after)]
    others += [keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True, **rules)] * stop
    given = {"x": data()} if data else {"x": X, "y": Y, "batch_size": 4}
    with contextlib.suppress(KeyboardInterrupt):
        callbacks = [ExactResume(folder, **options), *others]
        history = model.fit(**given, epochs=4, callbacks=callbacks, verbose=0).history
        return weights_of(model), history.get("loss", [None])[-1], others[1].batches
    return None


def resumes(name, after, **options):
    whole = fit(f"{name} whole", **options)
    assert fit(name, after, **options) is None
    resumed = fit(name, **options)
    assert resumed == whole, (name, resumed[1:], whole[1:])
    return whole


def steps(folder):
    return [int(name[5:13]) for name in sorted(os.listdir(folder))]


resumes("period", 13, period=2)
assert steps("period") == [2, 4]
resumes("batches", 10, every=3, data=Shuffled)
stopped = resumes("early stopping", 9, stop=True)
assert fit("early stopping", stop=True)[0] == stopped[0]

fit("best", monitor="loss", mode="min", keep=1, weights_only=True)
assert len(steps("best")) == 1
fresh = build()
load_weights(fresh, "best")
assert weights_of(fresh) != weights_of(build())
with contextlib.suppress(CheckpointError):
    load_weights(fresh, "nowhere")
    raise AssertionError("a missing checkpoint was loaded")

if BACKEND != "torch":
    resumes("several steps at once", 5, every=1, model={"steps_per_execution": 2})
if BACKEND == "tensorflow":
    rows = lambda: tf.data.Dataset.from_tensor_slices((X, Y)).shuffle(16, seed=1).batch(4)  # noqa: E731
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    on_two = resumes("mirrored", 9, data=rows, model={"scope": strategy.scope})
    load_weights(fresh, "mirrored")
    assert weights_of(fresh) == on_two[0]
print("resumed exactly")
