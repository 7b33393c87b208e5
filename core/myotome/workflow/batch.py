"""Doing the same work for many cases, of which any may fail."""

import logging
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import TypeVar

from myotome import machine
from myotome.errors import Cancelled, MyotomeError, describe
from myotome.progress import Progress

T = TypeVar("T")
R = TypeVar("R")

log = logging.getLogger(__name__)


def for_each(
    items: Mapping[str, T],
    work: Callable[[T], R],
    progress: Progress,
    doing: str,
    *,
    bytes_each: int = 0,
    parallel: bool = True,
) -> tuple[dict[str, R], dict[str, str]]:
    """Run `work` on every named item. Return the results, and the reason for each failure, by name.

    As many run at once as there are cores and as fit in half the free memory at `bytes_each`.
    Turn `parallel` off for work that fills the cores by itself.
    """
    fit = machine.free_memory() // (2 * bytes_each) if bytes_each else len(items)
    workers = min(machine.cores(), len(items), fit) if parallel else 1
    results: dict[str, R] = {}
    failures: dict[str, str] = {}

    def attempt(name: str) -> None:
        try:
            results[name] = work(items[name])
        except Cancelled:
            raise
        except (MyotomeError, OSError) as error:
            failures[name] = describe(error)
        except MemoryError:
            failures[name] = "There is not enough memory. Close other programs and try again."
        except Exception as error:
            log.exception("%s failed", doing)
            failures[name] = f"Unexpected {type(error).__name__}: {error}"

    def begin(name: str) -> None:
        progress.check()
        progress.update((len(results) + len(failures)) / len(items), f"{doing} {name}")

    if workers <= 1:
        for name in items:
            begin(name)
            attempt(name)
    else:
        with machine.worker_pool(workers) as pool:
            running: set[Future[None]] = set()
            for name in items:
                # Handing out work only as it can start keeps progress true and stopping quick.
                if len(running) == workers:
                    finished, running = wait(running, return_when=FIRST_COMPLETED)
                    for future in finished:
                        future.result()
                begin(name)
                running.add(pool.submit(attempt, name))
            for future in running:
                future.result()
    progress.update(1.0)
    return (
        {name: results[name] for name in items if name in results},
        {name: failures[name] for name in items if name in failures},
    )
