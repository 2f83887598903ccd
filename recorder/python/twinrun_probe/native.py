"""The recorder's C ABI (recorder/twinrun_recorder.h), and the trace format's numbers."""

import ctypes
import os
from array import array
from collections.abc import Sequence
from ctypes import c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint32, c_void_p

from . import run

# Components.
INPUT, RNG, LOSS, GRADIENT, PARAMETER, BUFFER, OPTIMIZER = range(1, 8)
LEARNING_RATE, SCHEDULER, SCALER, OUTPUT = range(8, 12)
# Slot flags.
CARRIED, SCALAR, OPTIONAL, AUXILIARY, WITNESS = 1, 2, 4, 8, 16
# Record kinds.
STEP, SAVE, CLOSING = 1, 2, 3
# End reasons.
FINISHED, STOPPED, FAILED = 1, 2, 3
# Stream flags.
POOLED, SHARDED = 1, 2

DIGEST_SIZE = 16
# A twinrun_tensor is three 64-bit words: data, size and layout. A twinrun_entry is one more before
# them: the slot, with this added if the bytes are to be stored as they are.
VERBATIM = 1 << 32

_Visitor = ctypes.CFUNCTYPE(None, c_char_p, c_char_p)
_library = ctypes.CDLL(run.CONFIG["recorder"])
for _name, _types in {
    "share_threads": [c_char_p],
    "digest": [c_void_p, c_size_t, c_int, c_void_p],
    "stream_open": [c_char_p, c_char_p, c_int32, c_uint32, c_void_p],
    "stream_define": [c_void_p, c_uint32, c_uint32, c_char_p, c_char_p, c_void_p, c_size_t,
                      c_void_p],
    "stream_record": [c_void_p, c_uint32, c_int64, c_char_p, c_int64, c_void_p, c_size_t, c_int],
    "stream_close": [c_void_p, c_uint32],
    "visit_libraries": [_Visitor],
}.items():  # fmt: skip
    getattr(_library, f"twinrun_{_name}").argtypes = _types


def _check(error: int) -> None:
    if error:
        raise OSError(error, os.strerror(error))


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
    digests = array("B", bytes(count * DIGEST_SIZE))
    _check(_library.twinrun_digest(address(tensors), count, threads, address(digests)))
    return digests.tobytes()


def digest_bytes(data: bytes) -> bytes:
    copy = array("B", data)
    return digest(array("q", (address(copy), len(data), 0)), 1)


def loaded_libraries() -> dict[str, str]:
    """The build id of each loaded library, by path."""
    found: dict[str, str] = {}

    def visit(path: bytes, build_id: bytes) -> None:
        found[os.fsdecode(path)] = build_id.decode()

    _check(_library.twinrun_visit_libraries(_Visitor(visit)))
    return found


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
        self, kind: int, step: int, label: str, spent_ns: int, entries: "array[int]", threads: int
    ) -> None:
        count = len(entries) // 4
        _check(
            _library.twinrun_stream_record(
                self._handle, kind, step, _text(label), spent_ns, address(entries), count, threads
            )
        )

    def close(self, reason: int) -> None:
        _check(_library.twinrun_stream_close(self._handle, reason))
