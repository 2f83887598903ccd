"""Stands in for the luck of timing: of two things, the other comes first in each next run.

A script imports it as a library, so that none of its lines is traced or blamed. A pin can leave a
pool with one worker, and the tasks then keep their order.
"""

import contextlib
import os
import socket
import tempfile
import threading
from multiprocessing.pool import ThreadPool
from pathlib import Path

with socket.socket(socket.AF_UNIX) as _link:
    _link.connect(os.environ["MARKS"] + ".sock")
    _link.send(b"turn turn ")
    FIRST = int(_link.recv(1))


def _taking_turns(workers, work):
    both_began, first_ended = threading.Barrier(workers), threading.Event()

    def task(number):
        both_began.wait()
        if workers > 1 and number != FIRST:
            first_ended.wait()
        result = work(number)
        first_ended.set()
        return result

    return task


def in_turns(executor, work):
    """Makes the work of tasks 0 and 1 for a ThreadPoolExecutor."""
    return _taking_turns(executor._max_workers, work)


def gather(work):
    """Calls `work(found, number)` twice in a pool of threads, and returns `found`."""
    pool, found = ThreadPool(2), []
    pool.map(_taking_turns(pool._processes, lambda number: work(found, number)), range(2), 1)
    return found


def submit_two(executor):
    """Futures that give 0 and 1. Neither finishes before someone waits for it."""
    futures, awaited = [], threading.Event()

    class Waiters(list):
        def append(self, waiter):
            super().append(waiter)
            awaited.set()

    def task(number):
        awaited.wait()
        if executor._max_workers > 1 and number != FIRST:
            futures[FIRST].result()
        return number

    futures += [executor.submit(task, number) for number in range(2)]
    futures[0]._waiters = Waiters()
    return futures


@contextlib.contextmanager
def two_files():
    """A folder with the files 0 and 1, in memory, where a listing follows the order of creation."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        for number in (FIRST, 1 - FIRST):
            Path(folder, str(number)).touch()
        yield folder
