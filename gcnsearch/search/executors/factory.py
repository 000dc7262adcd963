"""Creating the executor that `Resources` specifies."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from gcnsearch.data.shared_memory import share_clips
from gcnsearch.runtime.device import Placement
from gcnsearch.search.executors.base import Executor, InlineExecutor
from gcnsearch.search.executors.local import LocalPool
from gcnsearch.search.executors.ray import RayTunePool
from gcnsearch.search.executors.resources import Resources
from gcnsearch.search.jobs import WorkerContext


@contextmanager
def open_executor(
    resources: Resources,
    placements: Sequence[Placement],
    worker_context: WorkerContext,
    scratch: Path,
    timeout: float,
) -> Iterator[Executor]:
    """Yield an executor, and terminate its workers on exit. They start when the first job is submitted.

    Args:
        resources: The executor's name and options.
        placements: The device and thread count of each local worker.
        worker_context: The context that each worker receives a copy of, with an empty cache.
        scratch: A directory for temporary files, which every worker must be able to read.
        timeout: The seconds without a heartbeat after which a worker is terminated.
    """
    if resources.is_inline(len(placements)):
        yield InlineExecutor(worker_context)
        return
    remote_context = replace(worker_context, clips=share_clips(worker_context.clips, scratch), cache={})
    executor: Executor
    if resources.executor == "ray":
        executor = RayTunePool(remote_context, timeout, resources, placements, scratch)
    else:
        executor = LocalPool(remote_context, timeout, placements)
    with closing(executor):
        yield executor
