"""The recorder's C ABI (recorder/twinrun_recorder.h), and the trace format's numbers."""

import ctypes
import os
from array import array
from collections.abc import Callable, Sequence
from ctypes import c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint32, c_void_p

from . import run

# Components.
INPUT, RNG, LOSS, GRADIENT, PARAMETER, BUFFER, OPTIMIZER = range(1, 8)
LEARNING_RATE, SCHEDULER, SCALER, OUTPUT = range(8, 12)
# Slot flags.
CARRIED, SCALAR, OPTIONAL, AUXILIARY, CLUE = 1, 2, 4, 8, 16
# Record kinds.
STEP, SAVE, CLOSING = 1, 2, 3
# End reasons.
FINISHED, STOPPED, FAILED = 1, 2, 3
# Stream flags.
POOLED, SHARDED, LIGHT = 1, 2, 4

DIGEST_SIZE = 16
_BLANK = array("B", bytes(DIGEST_SIZE))
# A twinrun_tensor is three 64-bit words: data, size and layout. A twinrun_entry is one more before
# them: the slot, plus a form unless it is to be digested, plus PLACE times where it lies.
VERBATIM, EARLIER = 1 << 32, 2 << 32
PLACE = 1 << 48
# The host's place. A GPU's is its index plus 1.
HOST = 0

# Where CPython keeps the contents of a bytes object, from its id.
BYTES_OFFSET = (ctypes.cast(c_char_p(_sample := b"sample"), c_void_p).value or 0) - id(_sample)

_Visitor = ctypes.CFUNCTYPE(None, c_char_p, c_char_p)
_library = ctypes.CDLL(run.CONFIG["recorder"])
for _name, _types in {
    "share_threads": [c_char_p],
    "digest": [c_void_p, c_size_t, c_int, c_void_p],
    "stream_open": [c_char_p, c_char_p, c_int32, c_uint32, c_void_p],
    "stream_define": [c_void_p, c_uint32, c_uint32, c_char_p, c_char_p, c_void_p, c_size_t,
                      c_void_p],
    "stream_record": [c_void_p, c_uint32, c_int64, c_char_p, c_int64, c_void_p, c_size_t, c_int,
                      c_void_p],
    "gpu_check": [c_int],
    "read": [c_void_p, c_size_t, c_int, c_void_p, c_void_p],
    "reading_wait": [c_void_p, c_void_p],
    "reading_free": [c_void_p],
    "library_version": [c_char_p],
    "stream_close": [c_void_p, c_uint32],
    "visit_libraries": [_Visitor],
}.items():  # fmt: skip
    getattr(_library, f"twinrun_{_name}").argtypes = _types
_digest, _record = _library.twinrun_digest, _library.twinrun_stream_record
_library.twinrun_gpu_error.restype = _library.twinrun_library_version.restype = c_char_p


def _check(error: int) -> None:
    if error:
        raise OSError(error, _library.twinrun_gpu_error().decode() or os.strerror(error))


def _text(text: str) -> bytes:
    return text.replace("\0", "\\0").encode(errors="backslashreplace")


def address(words: "array[int]") -> int:
    return words.buffer_info()[0]


def share_threads(library: str) -> None:
    """Digests on the library's OpenMP threads. Where it has none, the recorder starts its own."""
    _library.twinrun_share_threads(_text(library))


def digest(tensors: "array[int]", threads: int) -> bytes:
    """The digests, end to end, of an array of twinrun_tensor."""
    count = len(tensors) // 3
    digests = _BLANK * count
    if error := _digest(tensors.buffer_info()[0], count, threads, digests.buffer_info()[0]):
        _check(error)
    return digests.tobytes()


def digest_bytes(data: bytes) -> bytes:
    return digest(array("q", (id(data) + BYTES_OFFSET, len(data), 0)), 1)


def loaded_libraries() -> dict[str, str]:
    """The build id of each loaded library, by path."""
    found: dict[str, str] = {}

    def visit(path: bytes, build_id: bytes) -> None:
        found[os.fsdecode(path)] = build_id.decode()

    _check(_library.twinrun_visit_libraries(_Visitor(visit)))
    return found


def library_version(name: str) -> str:
    """Of one of NVIDIA's libraries, such as "cublas". Empty unless it is loaded."""
    return str(_library.twinrun_library_version(_text(name)).decode())


def gpu_problem(index: int) -> str:
    """Why tensors cannot be read on that GPU, or nothing."""
    return str(_library.twinrun_gpu_error().decode()) if _library.twinrun_gpu_check(index) else ""


class Reading:
    """A twinrun_reading: values that may still be on their way from a GPU."""

    def __init__(self, entries: "array[int]", threads: int, gpu_streams: "array[int]") -> None:
        self.handle = 0
        self._count = len(entries) // 4
        self._values = b""
        handle = c_void_p()
        _check(
            _library.twinrun_read(
                address(entries), self._count, threads, address(gpu_streams), ctypes.byref(handle)
            )
        )
        self.handle = handle.value or 0

    def wait(self) -> bytes:
        """The values, end to end."""
        if not self._values:
            values = _BLANK * self._count
            _check(_library.twinrun_reading_wait(self.handle, address(values)))
            self._values = values.tobytes()
        return self._values

    def __del__(self, free: Callable[[int], object] = _library.twinrun_reading_free) -> None:
        free(self.handle)


class TraceFile:
    """A twinrun_stream."""

    def __init__(self, path: str, key: str, rank: int, flags: int) -> None:
        self._handle = c_void_p()
        handle = ctypes.byref(self._handle)
        _check(_library.twinrun_stream_open(os.fsencode(path), _text(key), rank, flags, handle))

    def define(
        self, component: int, flags: int, name: str, dtype: str, shape: Sequence[int]
    ) -> int:
        slot, lengths = c_int32(), array("q", shape)
        described = (_text(name), _text(dtype), address(lengths), len(lengths))
        _check(
            _library.twinrun_stream_define(
                self._handle, component, flags, *described, ctypes.byref(slot)
            )
        )
        return slot.value

    def record(
        self,
        kind: int,
        step: int,
        label: str,
        spent_ns: int,
        entries: "array[int]",
        threads: int,
        gpu_streams: "array[int]",
    ) -> None:
        start, length = entries.buffer_info()
        name, streams = _text(label) if label else b"", gpu_streams.buffer_info()[0]
        if error := _record(
            self._handle, kind, step, name, spent_ns, start, length // 4, threads, streams
        ):
            _check(error)

    def close(self, reason: int) -> None:
        _check(_library.twinrun_stream_close(self._handle, reason))
