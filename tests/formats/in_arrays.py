"""Trains Keras for one epoch in all, in the given folder of checkpoints, and prints its state."""

import sys

import keras
import numpy as np

from twinrun.checkpoint.keras import ExactResume

model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, dtype="bfloat16")])
model.compile("sgd", "mse")
model.fit(np.ones((2, 2)), np.ones(2), callbacks=[ExactResume(sys.argv[1])], verbose=0)
print([weight.tolist() for weight in model.get_weights()], int(model.optimizer.iterations))
