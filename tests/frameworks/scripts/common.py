"""Runs a script's training loops one after another, each for four steps.

With the argument "flip", one bit of each loop's third batch is flipped.
"""

import hashlib
import sys

import numpy as np

STEPS, ROWS, FLIPPED_STEP = 4, 4, 3


def data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(STEPS, ROWS, 3)).astype("float32")
    if "flip" in sys.argv:
        x.view("uint32")[FLIPPED_STEP - 1, 0, 0] ^= 1 << 20
    return x, rng.normal(size=(STEPS, ROWS, 1)).astype("float32")


def run(loops):
    """Each loop returns its final weights, whose digest is printed."""
    named = [loop for loop in loops if loop.__name__ in sys.argv]
    for loop in named or loops:
        weights = b"".join(np.asarray(weight).tobytes() for weight in loop(*data()))
        print(loop.__name__, hashlib.sha256(weights).hexdigest())
