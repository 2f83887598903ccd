"""Stands in for the luck of timing between two ranks: in each other run, rank 1 comes late."""

import os
import socket
import tempfile
import time
from pathlib import Path

import torch.distributed as dist

with socket.socket(socket.AF_UNIX) as _link:
    _link.connect(os.environ["MARKS"] + ".sock")
    _link.send(f"turn turn-{dist.get_rank()} ".encode())
    _IS_LATE = int(_link.recv(1))
_HAS_READ = Path(tempfile.gettempdir(), "rank-0-has-read")


def before_joining(rank):
    # A rank 0 that waits for the collective never reads first.
    for _ in range(300 * (rank == 1 and _IS_LATE)):
        if not _HAS_READ.exists():
            time.sleep(0.01)


def before_reading(work):
    if not _IS_LATE or dist.get_rank() == 1:
        work.get_future().wait()


def after_reading(rank):
    if rank == 0:
        _HAS_READ.touch()
