"""Saves and resumes a Keras model on any backend: `fit(callbacks=[ExactResume("ckpt")])`."""

from .callback import ExactResume, load_weights

__all__ = ["ExactResume", "load_weights"]
