"""What TensorFlow and JAX share, whose steps are compiled calls. It imports neither of them."""
