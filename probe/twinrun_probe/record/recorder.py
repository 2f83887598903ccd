"""The digests and the traces of the recorder's C ABI, recorder/twinrun_recorder.h."""

import ctypes
import os
from array import array
from collections.abc import Sequence
from ctypes import c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint32, c_void_p

# The trace format's record kinds, end reasons and stream flags.
STEP, SAVE, CLOSING = 1, 2, 3
FINISHED, STOPPED, FAILED = 1, 2, 3
POOLED, SHARDED, LIGHT, STAGE = 1, 2, 4, 8

DIGEST_SIZE = 16
_BLANK = array("B", bytes(DIGEST_SIZE))
# A twinrun_tensor is three 64-bit words: data, size and layout. A twinrun_entry is one more before
# them: the slot, plus a form unless it is to be digested, plus DEVICE times its device's number.
VERBATIM, EARLIER = 1 << 32, 2 << 32
DEVICE = 1 << 48
# The host's number. A GPU's is its index plus 1.
HOST = 0

# Where CPython keeps the contents of a bytes object, from its id.
BYTES_OFFSET = (ctypes.cast(c_char_p(_sample := b"sample"), c_void_p).value or 0) - id(_sample)

_ARGUMENTS = {
    "digest": [c_void_p, c_size_t, c_int, c_void_p],
    "stream_open": [c_char_p, c_char_p, c_int32, c_uint32, c_void_p],
    "stream_define": [c_void_p, c_uint32, c_uint32, c_char_p, c_char_p, c_void_p, c_size_t,
                      c_void_p],
    "stream_record": [c_void_p, c_uint32, c_int64, c_char_p, c_int64, c_void_p, c_size_t, c_int,
                      c_void_p],
    "read": [c_void_p, c_size_t, c_int, c_void_p, c_void_p],
    "reading_wait": [c_void_p, c_void_p],
    "reading_free": [c_void_p],
}  # fmt: skip


def _text(text: str) -> bytes:
    return text.replace("\0", "\\0").encode(errors="backslashreplace")


def address(words: "array[int]") -> int:
    return words.buffer_info()[0]


class Recorder:
    """A call that fails raises OSError."""

    def __init__(self, library: ctypes.CDLL) -> None:
        for name, types in _ARGUMENTS.items():
            getattr(library, f"twinrun_{name}").argtypes = types
        library.twinrun_gpu_error.restype = library.twinrun_library_version.restype = c_char_p
        self.library = library

    def check(self, error: int) -> None:
        if error:
            raise OSError(error, self.library.twinrun_gpu_error().decode() or os.strerror(error))

    def share_threads(self, library: str) -> None:
        """Digests on the library's OpenMP threads. If it has none, the recorder starts its own."""
        self.library.twinrun_share_threads(_text(library))

    def digest(self, tensors: "array[int]", threads: int) -> bytes:
        """The digests, end to end, of an array of twinrun_tensor."""
        start, length = tensors.buffer_info()
        digests = _BLANK * (count := length // 3)
        if error := self.library.twinrun_digest(start, count, threads, digests.buffer_info()[0]):
            self.check(error)
        return digests.tobytes()

    def digest_bytes(self, data: bytes) -> bytes:
        return self.digest(array("q", (id(data) + BYTES_OFFSET, len(data), 0)), 1)

    def library_version(self, name: str) -> str:
        """The version of one of NVIDIA's libraries, such as "cublas", if it is loaded."""
        return str(self.library.twinrun_library_version(_text(name)).decode())

    def gpu_problem(self, index: int) -> str:
        """Why tensors cannot be read on that GPU, or nothing."""
        failed = self.library.twinrun_gpu_check(index)
        return str(self.library.twinrun_gpu_error().decode()) if failed else ""


class Reading:
    """A twinrun_reading: values that may still be on their way from a GPU."""

    def __init__(
        self, recorder: Recorder, entries: "array[int]", threads: int, gpu_streams: "array[int]"
    ) -> None:
        self.handle, self._recorder = 0, recorder
        self._count, self._values = len(entries) // 4, b""
        handle = c_void_p()
        given = (address(entries), self._count, threads, address(gpu_streams))
        recorder.check(recorder.library.twinrun_read(*given, ctypes.byref(handle)))
        self.handle = handle.value or 0

    def wait(self) -> bytes:
        """The values, end to end."""
        if not self._values:
            values, recorder = _BLANK * self._count, self._recorder
            recorder.check(recorder.library.twinrun_reading_wait(self.handle, address(values)))
            self._values = values.tobytes()
        return self._values

    def __del__(self) -> None:
        self._recorder.library.twinrun_reading_free(self.handle)


class TraceFile:
    """A twinrun_stream."""

    def __init__(self, recorder: Recorder, path: str, key: str, rank: int, flags: int) -> None:
        self._handle, self._library, self._check = c_void_p(), recorder.library, recorder.check
        given = (os.fsencode(path), _text(key), rank, flags, ctypes.byref(self._handle))
        self._check(self._library.twinrun_stream_open(*given))

    def define(
        self, component: int, flags: int, name: str, dtype: str, shape: Sequence[int]
    ) -> int:
        slot, lengths = c_int32(), array("q", shape)
        given = (component, flags, _text(name), _text(dtype), address(lengths), len(lengths))
        self._check(self._library.twinrun_stream_define(self._handle, *given, ctypes.byref(slot)))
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
        if error := self._library.twinrun_stream_record(
            self._handle, kind, step, name, spent_ns, start, length // 4, threads, streams
        ):
            self._check(error)

    def close(self, reason: int) -> None:
        self._check(self._library.twinrun_stream_close(self._handle, reason))
