"""What this computer offers, and running independent work on its cores."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Set for a process that shares the computer with others of its kind.
CORES_VARIABLE = "MYOTOME_CORES"

_thread = threading.local()


def cores() -> int:
    """The cores that the calling code may use: one inside a worker, so that pools never nest."""
    if getattr(_thread, "is_worker", False):
        return 1
    if CORES_VARIABLE in os.environ:
        return int(os.environ[CORES_VARIABLE])
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def free_memory() -> int:
    import psutil

    return psutil.virtual_memory().available


@contextmanager
def worker_pool(workers: int) -> Iterator[ThreadPoolExecutor]:
    """Threads suffice because NumPy, SciPy and zlib release the interpreter lock.

    Each worker keeps the libraries that it calls to one thread, so that there are never more than cores.
    """
    libraries = _threaded_libraries(len(sys.modules))

    def begin() -> None:
        _thread.is_worker = True
        # OpenMP's limit is a thread's own, and BLAS's the whole process's.
        libraries.select(user_api="openmp").limit(limits=1)

    with libraries.select(user_api="blas").limit(limits=1):
        pool = ThreadPoolExecutor(workers, initializer=begin)
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


@lru_cache(maxsize=1)
def _threaded_libraries(_modules: int) -> Any:
    """Looking for them is slow, so it is done again only after an import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def parallel_map(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`work` on every item, on all cores, with the results in the items' order."""
    listed = list(items)
    workers = min(cores(), len(listed))
    if workers <= 1:
        return [work(item) for item in listed]
    with worker_pool(workers) as pool:
        return list(pool.map(work, listed))
