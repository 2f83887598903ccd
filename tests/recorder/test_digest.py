"""The recorder's digest against the stock xxhash package, through the C ABI."""

import ctypes
import errno
import subprocess

import numpy as np
import pytest

from support.formats import CHUNK, digest
from support.project import PREFIX

LIBRARIES = PREFIX / "lib/twinrun"
RECORDER = ctypes.CDLL(str(LIBRARIES / "libtwinrun_recorder.so"))
BYTES = np.frombuffer(np.random.default_rng(0).bytes(2049 * CHUNK + 64), np.uint8)


def call(words, instruction_set="baseline", threads=1):
    tensors = np.array(words, np.int64)
    digests = ctypes.create_string_buffer(16 * len(words))
    pointer, count = ctypes.c_void_p(tensors.ctypes.data), ctypes.c_size_t(len(words))
    error = RECORDER.twinrun_digest_with(instruction_set.encode(), pointer, count, threads, digests)
    return error, [digests.raw[i : i + 16] for i in range(0, len(digests), 16)]


@pytest.mark.parametrize("threads", [1, 2, 3, 8])
@pytest.mark.parametrize("instruction_set", ["baseline", "avx2", "avx512"])
def test_digest_equals_the_reference(instruction_set, threads):
    # Each of XXH3's paths, the edges of a chunk, and the edge of a second level of chunks.
    edges = (1024, CHUNK, 2 * CHUNK, 9 * CHUNK, 2048 * CHUNK)
    sizes = [*range(260), *(edge + off for edge in edges for off in (-1, 0, 1))]
    pieces = [BYTES[size % 64 :][:size] for size in sizes]
    error, digests = call([(p.ctypes.data, p.nbytes, 0) for p in pieces], instruction_set, threads)
    if error == errno.ENOTSUP:
        pytest.skip(f"this CPU lacks {instruction_set}")
    assert digests == [digest(piece.data) for piece in pieces]


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8", "V16"])
def test_any_layout_gives_the_digest_of_the_row_major_bytes(dtype):
    random = np.random.default_rng(1)
    for _ in range(100):
        shape = random.integers(1, 24, random.integers(1, 5))
        whole = np.frombuffer(BYTES, dtype, shape.prod()).reshape(shape)
        cuts = tuple(slice(random.integers(2), None, random.integers(1, 3)) for _ in shape)
        view = whole[cuts].transpose(random.permutation(len(shape)))
        view = np.broadcast_to(view, (random.integers(1, 3), *view.shape))
        strides = [stride // view.itemsize for stride in view.strides]
        layout = np.array([view.itemsize, view.ndim, *view.shape, *strides], np.int64)
        found = call([(view.ctypes.data, view.nbytes, layout.ctypes.data)], threads=2)
        assert found == (0, [digest(view.tobytes())])


def test_a_malformed_tensor_is_refused_before_it_is_read():
    wrong_size = np.array([4, 1, 10, 1], np.int64)
    for tensor in [(0, 8, 0), (8, -1, 0), (8, 44, wrong_size.ctypes.data)]:
        assert call([tensor])[0] == errno.EINVAL


@pytest.mark.parametrize("name", ["libtwinrun_recorder.so", "libtwinrun_preload.so"])
def test_what_is_loaded_into_training_needs_only_libc(name):
    lines = subprocess.check_output(["ldd", LIBRARIES / name], text=True).splitlines()
    needed = {line.split()[0].rpartition("/")[2].partition(".")[0] for line in lines}
    assert needed <= {"linux-vdso", "ld-linux-x86-64", "libc", "libm", "libdl", "libpthread"}
