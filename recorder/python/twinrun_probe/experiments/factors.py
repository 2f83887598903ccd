"""Changes the twinrun.v1.Factor that only the process can, and reads changes back."""

from typing import Any

import torch
from torch.utils.data import DataLoader

from .. import patches, recording, run
from ..patches import Function

# Load counts once the main thread has spent this share of its time waiting for a core.
_LEAST_WAIT = 0.1


def _changing_workers(original: Function) -> Function:
    def iterate(self: Any) -> Any:
        from .. import torch_private

        if "_twinrun_workers" not in vars(self):
            before = self._twinrun_workers = self.num_workers
            self.num_workers = before - 1 if before > 1 else 2
            self.prefetch_factor = self.prefetch_factor or 2
        iterator = original(self)
        started = torch_private.started_workers(iterator)
        if started != self._twinrun_workers:
            run.observe("VARIED", detail=f"{started} instead of {self._twinrun_workers}")
        return iterator

    return iterate


def _report_load() -> None:
    try:
        with open("/proc/self/schedstat", encoding="ascii") as file:
            running, waiting = map(int, file.read().split()[:2])
    except OSError:
        return
    if waiting > 0 and (share := waiting / (running + waiting)) >= _LEAST_WAIT:
        run.observe("VARIED", detail=f"the script waited for a core {share:.0%} of the time")


def vary(factor: str) -> None:
    backends = torch.backends
    if factor == "LOADER_WORKERS":
        patches.wrap(DataLoader, "__iter__", _changing_workers)
    elif factor == "CPU_LOAD":
        recording.describe_listeners.append(_report_load)
    elif factor == "TF32":
        backends.cuda.matmul.allow_tf32 = not backends.cuda.matmul.allow_tf32
        backends.cudnn.allow_tf32 = not backends.cudnn.allow_tf32
    elif factor == "CUDNN_BENCHMARK":
        backends.cudnn.benchmark = True
