"""An order-preserving parallel map with bounded memory."""

import contextvars
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np

from gcnsearch.utils.errors import InputError

Job = TypeVar("Job")
Result = TypeVar("Result")

_MAX_WORKERS = 8  # the parent process stores every result, and is the bottleneck beyond this
_MIN_PARALLEL_JOBS = 3


def map_in_parallel(function: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result]:
    """Yield `function(job)` for each of `jobs`, in order, with about two jobs per worker in flight."""
    _raise_mmap_threshold()
    cpu_count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    worker_count = min(cpu_count, _MAX_WORKERS)
    if worker_count == 1 or len(jobs) < _MIN_PARALLEL_JOBS:
        yield from map(function, jobs)
        return
    pending: deque[Future[Result]] = deque()
    executor = _create_executor(worker_count)
    try:
        for job in jobs:
            pending.append(executor.submit(_run_in_empty_context, function, job))
            if len(pending) > 2 * worker_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenExecutor:
        raise InputError(
            "a worker process was terminated while reading it", "Check that there is enough memory."
        ) from None
    finally:
        executor.shutdown(cancel_futures=True)


@cache
def _raise_mmap_threshold() -> None:
    """Free one large block, after which glibc reuses smaller ones. Page faults otherwise halve the speed."""
    np.empty(16 << 20, np.uint8)


def _run_in_empty_context(function: Callable[[Job], Result], job: Job) -> Result:
    """Run without inherited context variables, so that a forked worker does not use the parent's progress bar."""
    return contextvars.Context().run(function, job)


def _create_executor(worker_count: int) -> Executor:
    # Start methods other than fork run the caller's script again, and a daemon process cannot have children.
    if sys.platform == "linux" and not multiprocessing.current_process().daemon:
        return ProcessPoolExecutor(worker_count, multiprocessing.get_context("fork"), _initialize_worker)
    return ThreadPoolExecutor(worker_count)


def _initialize_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(1)
