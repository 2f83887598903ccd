"""Passes the saving functions of TensorFlow and tf_keras through `Saves`, which has Keras 3's."""

import sys
from types import ModuleType
from typing import Any

import tensorflow as tf

from twinrun_probe.frameworks.arrays.keras_names import METRIC
from twinrun_probe.steps.saves import Saves

from .steps import Steps
from .wrapping import wrap


def _by_name(steps: Steps, root: Any) -> dict[str, Any]:
    reached = tf.train.TrackableView(root).descendants()
    known = steps.variables.find(one for one in reached if isinstance(one, tf.Variable))
    return {one.name: one.variable() for one in known if one.component != METRIC}


def watch(steps: Steps) -> None:
    saving = steps.session.part(Saves).saving

    def checkpoint(root: Any, file_prefix: Any, *_: object, **__: object) -> tuple[object, object]:
        return file_prefix, _by_name(steps, root)

    def watch_tf_keras(keras: ModuleType) -> None:
        for name in ("save", "save_weights"):
            wrap(keras.Model, name, saving(lambda self, filepath, *_, **__: (filepath, self)))

    # `save` and a CheckpointManager both come down to this.
    owner = tf.train.Checkpoint
    wrap(owner, "_write" if hasattr(owner, "_write") else "write", saving(checkpoint))
    exported = saving(lambda obj, export_dir, *_, **__: (export_dir, _by_name(steps, obj)))
    wrap(sys.modules[tf.saved_model.__name__], "save", exported)
    steps.session.imports.when_imported("tf_keras", watch_tf_keras)
