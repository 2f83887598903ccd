"""What TensorFlow and JAX share: their steps are calls of compiled functions. It imports neither."""
