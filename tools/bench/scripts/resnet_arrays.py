"""Times the steps of a ResNet-18 in Keras, on TensorFlow or JAX, with and without the recorder.

Both kinds take turns in one process. It prints each kind's seconds for a step, as JSON.
"""

import contextlib
import json
import random
import sys
import time
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from twinrun_probe.attach import current_session

TURNS, STEPS_PER_TURN = int(sys.argv[1]), 4
# The batches are those of the resnet18 in workloads.py.
BATCH = 128
layers = keras.layers


def convolved(x: Any, width: int, size: int, stride: int) -> Any:
    return layers.BatchNormalization()(
        layers.Conv2D(width, size, stride, "same", use_bias=False)(x)
    )


def resnet18() -> Any:
    images = keras.Input((32, 32, 3))
    x = layers.MaxPool2D(3, 2, "same")(layers.ReLU()(convolved(images, 64, 7, 2)))
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = 1 if width == x.shape[-1] else 2
        inner = convolved(layers.ReLU()(convolved(x, width, 3, stride)), width, 3, 1)
        x = layers.ReLU()(inner + (x if stride == 1 else convolved(x, width, 1, 2)))
    return keras.Model(images, layers.Dense(10)(layers.GlobalAveragePooling2D()(x)))


@contextlib.contextmanager
def unrecorded() -> Iterator[None]:
    """A probe that has failed passes each call straight on."""
    session.link.failed = True
    yield
    session.link.failed = False


class Turns(keras.callbacks.Callback):  # type: ignore[misc]
    """Notes when each step has ended."""

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        float(logs["loss"])
        ends.append(time.perf_counter())


session, order = current_session(), random.Random(0)
keras.utils.set_random_seed(0)
model = resnet18()
model.compile(keras.optimizers.SGD(0.01, 0.9), keras.losses.SparseCategoricalCrossentropy(True))
rows = BATCH * (STEPS_PER_TURN + 1)
x, y = np.random.rand(rows, 32, 32, 3).astype("float32"), np.random.randint(10, size=rows)
seconds: dict[str, list[float]] = {"recorded": [], "bare": []}
for turn in range(TURNS + 1):
    for kind in order.sample(list(seconds), 2):
        ends: list[float] = []
        with unrecorded() if kind == "bare" else contextlib.nullcontext():
            model.fit(x, y, batch_size=BATCH, callbacks=[Turns()], verbose=0)
        seconds[kind] += np.diff(ends).tolist() if turn else []
print(json.dumps(seconds))
