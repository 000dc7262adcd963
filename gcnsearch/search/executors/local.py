"""A pool of worker processes on this machine."""

import os
import queue
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gcnsearch.runtime.device import Placement, import_lazy_modules
from gcnsearch.runtime.processes import Inbox, Receive, Send, Worker
from gcnsearch.search.executors.pool import Pool, WorkerMessage, execute_job
from gcnsearch.search.jobs import Job, WorkerContext
from gcnsearch.utils import registry


class LocalPool(Pool):
    """Keeps one worker process for each placement, and replaces any that is lost."""

    def __init__(
        self, worker_context: WorkerContext, timeout: float, placements: Sequence[Placement]
    ) -> None:
        super().__init__(len(placements), timeout)
        self._worker_context = worker_context
        self._plugins = registry.list_worker_plugins()
        self._free_placements = list(placements)
        self._worker_placements: dict[Worker, Placement] = {}
        self._inbox: Inbox = queue.Queue()

    def start_workers(self) -> None:
        while self._free_placements:
            placement = self._free_placements.pop()
            worker = Worker(
                self._inbox, _run_worker, self._worker_context, placement, self._plugins, self.timeout
            )
            self._worker_placements[worker] = placement

    def send_job(self, worker: Worker, job: Job) -> None:
        worker.send(job)

    def receive_message(self, timeout: float) -> WorkerMessage | None:
        try:
            worker, message = self._inbox.get(timeout=timeout)
        except queue.Empty:
            return None
        if worker not in self._worker_placements:  # it has been terminated
            return None
        if message is None:
            reason = f"worker process {worker.describe_exit()}"
            self.terminate_worker(worker)
            return WorkerMessage(worker, "lost", reason)
        return WorkerMessage(worker, *message)

    def terminate_worker(self, worker: Worker) -> None:
        worker.kill()
        self._free_placements.append(self._worker_placements.pop(worker))

    def close(self) -> None:
        for worker in list(self._worker_placements):
            self.terminate_worker(worker)


def _run_worker(
    receive: Receive,
    send: Send,
    worker_context: WorkerContext,
    placement: Placement,
    plugins: list[Any],
    timeout: float,
) -> None:
    placement.configure_process()
    for plugin in plugins:
        registry.use_plugin(plugin)
    worker_context = replace(worker_context, device=placement.device)
    import_lazy_modules()  # before the worker is ready, so that it does not count against a job's timeout
    while True:
        send(("ready", None))
        results = execute_job(receive(), worker_context, send, timeout)
        if any("CUDA error" in (result.failure or "") for result in results):
            os._exit(1)  # a CUDA error leaves the device unusable for the rest of this process
