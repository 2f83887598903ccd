"""Makes the CPU's tensors look like a GPU's to the probe, for use with the stand-in driver.

Only the tensors that `.cpu()` returns are left on the host.
"""

import ctypes
import os
import types

import torch

driver = ctypes.CDLL("libcuda.so.1")
driver.stand_in_counts.restype = ctypes.POINTER(ctypes.c_int64 * 4)
capturing = False
copies = 0
protected = []


def counts():
    launches, waits, _, bytes_to_host = driver.stand_in_counts().contents
    return {"launches": launches, "waits": waits, "bytes": bytes_to_host, "copies": copies}


def _to_host(tensor):
    global copies
    copies += 1
    copy = tensor.clone()
    copy.on_host = True
    return copy


def _current_stream(_index, owner=os.getpid()):  # noqa: B008
    assert os.getpid() == owner, "Cannot re-initialize CUDA in forked subprocess"
    return types.SimpleNamespace(cuda_stream=0)


torch.Tensor.is_cpu = property(lambda tensor: "on_host" in vars(tensor))
torch.Tensor.is_cuda = property(lambda tensor: not tensor.is_cpu)
torch.Tensor.get_device = lambda _tensor: 0
torch.Tensor.cpu = _to_host
torch.Tensor.record_stream = lambda tensor, _stream: protected.append(tensor)
torch.cuda.is_initialized = lambda: True
torch.cuda.synchronize = lambda _index: None
torch.cuda.is_current_stream_capturing = lambda: capturing
torch.cuda.current_stream = _current_stream
torch.cuda.default_generators = (torch.Generator().manual_seed(7),)
torch.cuda.current_device = lambda: 0
