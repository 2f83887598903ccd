"""Reads TensorFlow's tensors and variables, with each replica apart."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from twinrun_probe.frameworks.arrays.reader import ArrayReader, Part

_NO_NUMBERS = (tf.string, tf.resource, tf.variant)
_COMPOSITES = (tf.IndexedSlices, tf.SparseTensor, tf.RaggedTensor)
_DISTRIBUTED = tf.distribute.DistributedValues


def replicas(value: Any) -> list[Any]:
    """A variable of tf_keras may wrap the real one, for mixed precision."""
    value = vars(value).get("_variable", value) if isinstance(value, tf.Variable) else value
    return list(value.values) if isinstance(value, _DISTRIBUTED) else [value]


def leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The tensors in a nest of lists and dicts, each with its path."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(f"{path}.{key}", item)
    elif isinstance(value, (list, tuple)):
        for index, item in enumerate(value):
            yield from leaves(f"{path}[{index}]", item)
    elif isinstance(value, (tf.Tensor, np.ndarray, _DISTRIBUTED, *_COMPOSITES)):
        yield path, value


class TensorReader(ArrayReader):
    tensor_type = (tf.Tensor, tf.Variable, _DISTRIBUTED, *_COMPOSITES)
    weight_type = tf.Variable

    def parts(self, tensor: Any) -> Iterable[Part]:
        for number, replica in enumerate(replicas(tensor)):
            suffix = f" of replica {number}" if number else ""
            pieces = [replica]
            if isinstance(replica, _COMPOSITES):
                pieces = tf.nest.flatten(replica, expand_composites=True)
            elif isinstance(replica, tf.Variable) and tf.executing_eagerly():
                # This shares the variable's memory, and no tape takes it for the script's reading.
                pieces = [tf.raw_ops.ReadVariableOp(resource=replica.handle, dtype=replica.dtype)]
            for index, piece in enumerate(pieces):
                if (
                    isinstance(piece, tf.__internal__.EagerTensor)
                    and piece.dtype not in _NO_NUMBERS
                ):
                    device = piece.backing_device.rpartition("device:")[2]
                    name = f"[part {index}]" * bool(index) + suffix
                    yield Part(name, piece, "" if device.startswith("CPU") else device)

    def view(self, part: Any) -> Any:
        return np.asarray(part._numpy())

    def capsule(self, part: Any) -> object:
        tf.test.experimental.sync_devices()
        return tf.experimental.dlpack.to_dlpack(part)
