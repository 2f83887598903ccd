"""Reads TensorFlow's tensors and variables, with each replica apart."""

from array import array
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from twinrun_probe.frameworks.arrays.dlpack import NotReadableError
from twinrun_probe.frameworks.arrays.reader import ArrayReader, Item, Part
from twinrun_probe.frameworks.arrays.versions import required
from twinrun_probe.record.entries import Entry
from twinrun_probe.record.recorder import DIGEST_SIZE

_EXECUTE = "tensorflow.python.eager.execute:execute"
_CONTEXT = "tensorflow.python.eager.context:context"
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
        # A capsule has the number of the logical device, which the kernel would take for CUDA's.
        visible, logical = (
            tf.config.get_visible_devices("GPU"),
            tf.config.list_logical_devices("GPU"),
        )
        if (
            len(logical) != len(visible)
            or visible != tf.config.list_physical_devices("GPU")[: len(visible)]
        ):
            raise NotReadableError("the script has chosen or split its GPUs through tf.config")
        tf.test.experimental.sync_devices()
        return tf.experimental.dlpack.to_dlpack(part)


class StateReader:
    """Reads the same variables at each step. On one CPU device, one operator fetches them all."""

    def __init__(self, reader: TensorReader, state: list[Item]) -> None:
        self._reader, self._execute = reader, required(tf, _EXECUTE).execute
        self._context = required(tf, _CONTEXT).context
        self._handles = [part.handle for item in state for part in replicas(item.value)]
        kinds = [part.dtype for item in state for part in replicas(item.value)]
        self._attributes = ("N", len(kinds), "dtypes", [kind.as_datatype_enum for kind in kinds])
        self._entries = reader.read(state)
        is_alike = all(item.value.shape.is_fully_defined() for item in state)
        is_alike &= len({handle.device for handle in self._handles}) == 1
        self.is_usable = is_alike and 0 < len(self._entries) == len(kinds) and not reader.devices

    def read(self) -> list[Entry]:
        context, count = self._context(), len(self._handles)
        tensors = self._execute(
            b"_ReadVariablesOp", count, self._handles, self._attributes, context
        )
        views, words = [np.asarray(tensor._numpy()) for tensor in tensors], array("q")
        for view in views:
            words.extend((view.__array_interface__["data"][0], view.nbytes, 0))
        digests = self._reader.recorder.digest(words, self._reader.threads())
        return [
            Entry(e.component, 0, e.name, e.dtype, e.shape, digests[at : at + DIGEST_SIZE])
            for e, at in zip(self._entries, range(0, len(digests), DIGEST_SIZE), strict=True)
        ]
