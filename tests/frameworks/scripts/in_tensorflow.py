"""Each kind of training loop that TensorFlow has."""

import functools

import common
import keras
import tensorflow as tf
import tf_keras

(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)


def build(library=keras, **options):
    library.utils.set_random_seed(0)
    layers = library.layers
    hidden = [layers.Dense(5, "tanh", name="hidden"), layers.Dropout(0.2, name="drop")]
    model = library.Sequential([library.Input((3,)), *hidden, layers.Dense(1, name="out")])
    model.compile(library.optimizers.SGD(0.1, momentum=0.9), "mse", **options)
    return model


def fitted(model, x, y):
    rows = x.reshape(-1, 3), y.reshape(-1, 1)
    model.fit(*rows, batch_size=common.ROWS, shuffle=False, verbose=0)
    return model.get_weights()


def fit(x, y):
    return fitted(build(), x, y)


def fit_with_xla(x, y):
    return fitted(build(jit_compile=True), x, y)


def steps_per_execution(x, y):
    return fitted(build(steps_per_execution=4), x, y)


def mirrored(x, y):
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        model = build()
    return fitted(model, x, y)


def legacy_keras(x, y):
    return fitted(build(tf_keras), x, y)


def taped(compile_step, x, y):
    model = build()

    @compile_step
    def train_step(inputs, targets):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(inputs, training=True) - targets) ** 2)
        model.optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return loss

    for batch in tf.data.Dataset.from_tensor_slices((x, y)):
        train_step(*batch)
    return model.get_weights()


def eager_tape(x, y):
    return taped(lambda step: step, x, y)


def graph_tape(x, y):
    return taped(tf.function, x, y)


def xla_tape(x, y):
    return taped(functools.partial(tf.function, jit_compile=True), x, y)


def by_hand(x, y, compile_step=lambda step: step):
    slope = tf.Variable(tf.ones((3, 1)))

    @compile_step
    def train_step(inputs, targets):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((inputs @ slope - targets) ** 2)
        slope.assign_sub(0.1 * tape.gradient(loss, slope))
        return loss

    for batch in zip(x, y, strict=True):
        train_step(*batch)
    return [slope]


def graph_by_hand(x, y):
    return by_hand(x, y, tf.function)


FITS = [fit, fit_with_xla, steps_per_execution, mirrored, legacy_keras]
common.run([*FITS, eager_tape, graph_tape, xla_tape, by_hand, graph_by_hand])
