"""TensorFlow. This module runs as Python starts, and all others only once TensorFlow has loaded."""

from twinrun_probe.session import Session


def prepare(session: Session) -> None:
    # Keras and TensorFlow each import the other half-way.
    session.imports.follow("keras", "tf_keras")
