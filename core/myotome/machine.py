"""What this computer offers, and running independent work on its cores."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_thread = threading.local()


def cores() -> int:
    """The cores that the calling code may use: one inside a worker, so that pools never nest."""
    if getattr(_thread, "is_worker", False):
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def free_memory() -> int:
    import psutil

    return psutil.virtual_memory().available


def worker_pool(workers: int) -> ThreadPoolExecutor:
    """Threads suffice because NumPy, SciPy and zlib release the interpreter lock."""
    return ThreadPoolExecutor(workers, initializer=lambda: setattr(_thread, "is_worker", True))


def parallel_map(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`work` on every item, on all cores, with the results in the items' order."""
    listed = list(items)
    workers = min(cores(), len(listed))
    if workers <= 1:
        return [work(item) for item in listed]
    pool = worker_pool(workers)
    try:
        return list(pool.map(work, listed))
    finally:
        pool.shutdown(cancel_futures=True)
