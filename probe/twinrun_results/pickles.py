"""Reads pickles, joblib's files and torch's checkpoints into plain values, `Instance`s and `Blob`s.

No class or function that a pickle names is loaded, but for Python's own containers.
"""

import codecs
import io
import math
import mmap
import pickle
import struct
import sys
import zipfile
from collections.abc import Callable
from typing import IO, Any

from . import generators, pickled_arrays
from .fields import LARGEST_TIMED_ARRAY, Blob, Instance, digest, has_negative

_TORCH_MAGIC = 0x1950A86A20F9469CFC6C
# Keys and the items of sets are examined to this depth.
_KEY_DEPTH = 7
_ELEMENT_BYTES = {"Double": 8, "Long": 8, "ComplexFloat": 8, "ComplexDouble": 16, "Float": 4}
_ELEMENT_BYTES |= {"Int": 4, "QInt32": 4, "Half": 2, "BFloat16": 2, "Short": 2}
_BUILT_IN: dict[str, Any] = {"set": set, "frozenset": frozenset, "bytearray": bytearray}
_BUILT_IN |= {"bytes": bytes, "complex": complex, "encode": codecs.encode}


class _Unknown:
    """Stands for whatever a class or a function that is not loaded would have made."""

    kind = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __new__(cls, *arguments: Any, **keywords: Any) -> "_Unknown":
        made = object.__new__(cls)
        made.arguments = (*arguments, keywords) if keywords else arguments
        made.__dict__.update(items=[], entries={})
        return made

    def __call__(self, *arguments: Any) -> "_Unknown":
        return type(self)(*self.arguments, *arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        vars(self)["entries"][key] = value

    def extend(self, items: Any) -> None:
        vars(self)["items"] += items

    def append(self, item: Any) -> None:
        self.extend([item])


class _Unpickler(pickle._Unpickler):
    """The one in C would fill gigabytes for one damaged index, and read past joblib's arrays."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._file = file
        self._classes: dict[str, type] = {}

    def persistent_load(self, saved: Any) -> Any:
        """Keeps torch's reference to a storage: ("storage", type, key, device, length)."""
        return saved

    def find_class(self, module: str, name: str) -> Any:
        is_numpys = module.partition(".")[0] == "numpy"
        if is_numpys and name in pickled_arrays.FUNCTIONS:
            return pickled_arrays.FUNCTIONS[name]
        if module in ("builtins", "__builtin__", "_codecs") and name in _BUILT_IN:
            return _BUILT_IN[name]
        kind = f"{module}.{name}"
        members: dict[str, Any] = {"kind": kind}
        build = pickled_arrays.FROM_STATE.get(name) if is_numpys else None
        if build := self._array if name == "NumpyArrayWrapper" else build:
            members["__setstate__"] = lambda made, state: setattr(made, "array", build(made, state))
        return self._classes.setdefault(kind, type("Unknown", (_Unknown,), members))

    def _array(self, _made: object, state: dict[str, Any]) -> Any:
        """joblib writes its bytes straight after the object that describes it."""
        dtype, shape = state["dtype"].array, state["shape"]
        if dtype.hasobject:
            return _Unpickler(self._file).load()
        if state.get("numpy_array_alignment_bytes") is not None:
            self._file.read(self._file.read(1)[0])
        data = self._file.read(math.prod(shape) * dtype.itemsize)
        return pickled_arrays.from_bytes(data, state["dtype"], shape, state["order"])


class _Converter:
    """Converts unpickled objects to plain values. `storage` maps a storage's key to its bytes."""

    def __init__(self, storage: Callable[[str], memoryview]) -> None:
        self._storage = storage
        self._done: dict[int, Any] = {}

    def convert(self, value: Any, name: str = "") -> Any:
        """`name` joins the keys above the value. It helps to recognize a GPU generator's state."""
        if id(value) in self._done:
            return self._done[id(value)]
        if isinstance(value, type):
            return getattr(value, "kind", value.__name__)
        if isinstance(value, _Unknown):
            return self._object(value, name)
        if isinstance(value, dict):
            return self._mapping(value, value, name)
        if isinstance(value, (set, frozenset)):
            return Blob(digest(repr(sorted(_sorting_text(item) for item in value))))
        if type(value).__module__.startswith("numpy"):
            if not hasattr(value, "dtype"):
                return str(value)
            if not value.dtype.hasobject:
                return None if generators.is_torchs(_small_bytes(value)) else value
            value = self._done.setdefault(-id(value), value.tolist())
            return self.convert(value, name)
        if callable(value):
            return str(value.__name__)
        if not isinstance(value, (list, tuple)):
            return value
        if len(value) >= 5 and type(value[0]) is str and value[0] == "storage" and value[2]:
            if isinstance(value[1], type):  # One that is saved by itself.
                return Blob(digest(self._storage(value[2])))
        elif generators.is_a_gpus(name, generators.as_bytes(value)):
            return None
        items: list[Any] = []
        self._done[id(value)] = items
        items += (self.convert(item, name) for item in value)
        return items

    def _mapping(self, owner: object, entries: dict[Any, Any], name: str) -> dict[Any, Any]:
        found: dict[Any, Any] = {}
        self._done[id(owner)] = found
        for key, item in entries.items():
            plain = key if type(key) in (str, int) else _sorting_text(key)
            # Two different keys may have the same text, as equal objects of one class do.
            plain = f"{plain} {len(found)}" if plain in found else plain
            found[plain] = self.convert(item, f"{name} {plain}")
        return found

    def _object(self, value: _Unknown, name: str) -> Any:
        kind, own = value.kind, vars(value)
        if "array" in own:
            return self.convert(own["array"], name)
        if kind.startswith(("numpy.random.", "random.Random")) or kind == "torch._C.Generator":
            return None
        if kind.startswith("torch._utils._rebuild_tensor"):
            return self._tensor(name, *value.arguments)
        if kind == "torch._utils._rebuild_qtensor":
            scales = self.convert(value.arguments[4], name)
            return [self._tensor(name, *value.arguments[:4]), scales]
        if kind.startswith("torch._tensor._rebuild_from_type"):
            # This is a subclass of Tensor, or a tensor with attributes.
            rebuild, _, arguments, attributes = value.arguments
            own["parts"] = [rebuild(*arguments), attributes]
            return self.convert(own["parts"], name)
        if kind.endswith("_mareconstruct"):
            own["parts"] = _unmasked(*value.state[1:6])
            return self.convert(own["parts"], name)
        if kind.startswith("torch._utils._rebuild_parameter"):
            return self.convert(value.arguments[0], name)
        if kind.startswith("pathlib"):
            return "/".join(map(str, value.arguments)).replace("//", "/")
        if kind.startswith("datetime.") and kind.endswith("datetime"):
            return _moment(value.arguments[0])
        if kind in ("collections.OrderedDict", "collections.defaultdict") and (
            own["entries"] or not value.arguments or not isinstance(value.arguments[0], list)
        ):
            return self._mapping(value, own["entries"], name)
        instance = self._done[id(value)] = Instance(kind, {})
        # An object with slots gives its state as a pair: its dict, and its slots.
        states = value.state if isinstance(value.state, tuple) else (value.state,)
        if all(isinstance(state, (dict, type(None))) for state in states):
            parts = {f".{key}": item for state in states for key, item in (state or {}).items()}
        else:
            parts = {".state": value.state}
        extras = {"(arguments)": value.arguments, "(items)": own["items"], "": own["entries"]}
        parts |= {key: item for key, item in extras.items() if item}
        for key, item in parts.items():
            if key in ("._modules", "._parameters", "._buffers"):
                # The members of a module that was saved whole are named as in its state_dict.
                members = self.convert(item, name)
                instance.attributes |= {f".{member}": part for member, part in members.items()}
            elif item is not None:
                instance.attributes[key] = self.convert(item, name + key)
        return instance

    def _tensor(
        self, name: str, saved: Any, offset: int, shape: Any, strides: Any, *rest: Any
    ) -> Any:
        dtype = saved[1].kind.rpartition(".")[2].removesuffix("Storage")
        size = _ELEMENT_BYTES.get(dtype, 1)
        if dtype == "Untyped":
            dtype = rest[2].kind.rpartition(".")[2]
            size = next((bits // 8 for bits in (16, 32, 64) if f"t{bits}" in dtype), 1)
        # The rest of the storage belongs to other tensors, or was never written.
        span = 1 + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
        data = self._storage(saved[2])[offset * size : (offset + span * (0 not in shape)) * size]
        is_small_bytes = dtype == "Byte" and len(data) <= generators.TORCH_STATE_BYTES
        if is_small_bytes and (
            generators.is_torchs(bytes(data)) or generators.is_a_gpus(name, bytes(data))
        ):
            return None
        found = digest(f"{dtype}{shape}{strides}{digest(data)}")
        negative = dtype in ("Half", "BFloat16", "Float", "Double") and has_negative(data, size)
        if dtype not in ("Float", "Double") or len(data) > LARGEST_TIMED_ARRAY * size:
            return Blob(found, negative=negative)
        values = memoryview(bytes(data)).cast("f" if size == 4 else "d")
        return Blob(found, values, 24 if size == 4 else 53, negative=negative)


def _small_bytes(array: Any) -> bytes:
    return bytes(array.tobytes()) if array.shape == (generators.TORCH_STATE_BYTES,) else b""


def _unmasked(shape: Any, dtype: Any, _fortran: bool, data: Any, mask: bytes) -> list[Any]:
    """The masked cells of an array may never have been written."""
    numpy, dtype = sys.modules["numpy"], dtype.array
    if dtype.hasobject or dtype.names:
        return [shape, data, mask]
    return [shape, numpy.frombuffer(data, dtype)[~numpy.frombuffer(mask, bool)], mask]


def _sorting_text(value: Any, depth: int = 0) -> str:
    """Returns text for a key or an item of a set that is the same in every run."""

    def inner(items: Any) -> list[str]:
        return [_sorting_text(item, depth + 1) for item in items] if depth < _KEY_DEPTH else []

    if isinstance(value, _Unknown):
        parts = (value.arguments, value.state, vars(value)["items"], vars(value)["entries"])
        return f"{value.kind} {digest(' '.join(inner(parts)))}"
    if isinstance(value, (set, frozenset, dict)):
        items = value.items() if isinstance(value, dict) else value
        return "{" + ", ".join(sorted(inner(items))) + "}"
    if isinstance(value, (tuple, list)):
        return f"({', '.join(inner(value))})"
    if hasattr(value, "tobytes") and not isinstance(value, type):
        return repr(value.tolist())
    return str(getattr(value, "kind", None) or repr(value))


def _moment(state: bytes) -> str:
    year, month, day, hour, minute, second = struct.unpack_from(">H5B", state)
    fraction = int.from_bytes(state[7:], "big")
    return f"{year:04}-{month & 127:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{fraction:06}"


def read_pickles(file: IO[bytes]) -> Any:
    """Reads all the pickles of a stream, which may be a checkpoint in torch's older format."""
    loaded = []
    while file.peek(1):  # type: ignore[attr-defined]
        loaded.append(_Unpickler(file).load())
        if type(loaded[0]) is int and loaded[0] == _TORCH_MAGIC:
            saved, storages = _older_parts(file)
            return _Converter(storages.__getitem__).convert(saved)
    return _NestedStorages().convert(loaded[0] if len(loaded) == 1 else loaded)


def _older_parts(file: IO[bytes]) -> tuple[Any, dict[str, memoryview]]:
    """Reads what follows the magic number: version, description, object, storage keys, bytes."""
    sizes: dict[str, int] = {}

    class Noting(_Unpickler):
        def persistent_load(self, saved: Any) -> Any:
            if saved[0] == "storage":
                kind = saved[1].kind.rpartition(".")[2].removesuffix("Storage")
                sizes[saved[2]] = _ELEMENT_BYTES.get(kind, 1)
            return saved

    _, _, saved, keys = (Noting(file).load() for _ in range(4))
    storages = {}
    for key in keys:
        (length,) = struct.unpack("<q", file.read(8))
        storages[key] = memoryview(file.read(length * sizes[key]))
    return saved, storages


class _NestedStorages(_Converter):
    """Outside a checkpoint, each tensor's storage is a small checkpoint of the older format."""

    def __init__(self) -> None:
        self._storages: dict[str, memoryview] = {}
        super().__init__(self._storages.__getitem__)

    def _tensor(self, name: str, saved: Any, *rest: Any) -> Any:
        inner = io.BytesIO(saved.arguments[0])
        _Unpickler(inner).load()
        storage, storages = _older_parts(inner)
        self._storages.update(storages)
        return super()._tensor(name, storage, *rest)


def read_checkpoint(archive: zipfile.ZipFile, top: str, path: str) -> Any:
    """`top` is the zip's only folder. Uncompressed storages are mapped rather than copied."""
    with open(path, "rb") as file:
        whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))

    def storage(key: str) -> memoryview:
        member = archive.getinfo(f"{top}/data/{key}")
        if member.compress_type != zipfile.ZIP_STORED:
            return memoryview(archive.read(member))
        # The data follows a header of 30 bytes, the member's name and an extra field.
        name_size, extra_size = struct.unpack_from("<HH", whole, member.header_offset + 26)
        start = member.header_offset + 30 + name_size + extra_size
        return whole[start : start + member.file_size]

    saved = _Unpickler(io.BytesIO(archive.read(f"{top}/data.pkl"))).load()
    return _Converter(storage).convert(saved)
