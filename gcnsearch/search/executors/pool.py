"""The logic that all worker pools share: dispatching jobs, detecting a crash or a hang, and retrying once."""

import time
from abc import abstractmethod
from collections import Counter, deque
from collections.abc import Hashable
from typing import Any, NamedTuple

from gcnsearch.runtime.processes import Send
from gcnsearch.search.executors.base import Executor, FinishedJob
from gcnsearch.search.jobs import Job, WorkerContext
from gcnsearch.search.trial import TrialResult
from gcnsearch.utils.errors import WorkerError

_MAX_ATTEMPTS = 2
_MAX_FAILED_STARTS_PER_WORKER = 3
_HEARTBEATS_PER_TIMEOUT = 20


class WorkerMessage(NamedTuple):
    """A message to the pool. Its `kind` is one of:

    - "ready": the worker can accept a job.
    - "heartbeat": its job is making progress.
    - "done": its job has finished, and `payload` is the list of results.
    - "lost": the worker has exited, and `payload` is the reason.
    """

    worker: Hashable
    kind: str
    payload: Any


class Pool(Executor):
    """An executor over worker processes. A subclass starts them and transports their messages."""

    def __init__(self, worker_count: int, timeout: float) -> None:
        self.workers = worker_count
        self.timeout = timeout
        self.has_started = False
        self._queued_jobs: deque[Job] = deque()
        self._idle_workers: deque[Hashable] = deque()
        self._running_jobs: dict[Hashable, Job] = {}  # by worker
        self._last_message_times: dict[Hashable, float] = {}
        self._attempt_counts: Counter[Job] = Counter()
        self._failed_start_count = 0

    @abstractmethod
    def start_workers(self) -> None:
        """Start workers until the pool has `workers` of them."""

    @abstractmethod
    def send_job(self, worker: Any, job: Job) -> None:
        """Send `job` to an idle worker."""

    @abstractmethod
    def receive_message(self, timeout: float) -> WorkerMessage | None:
        """Return the next message from any worker, or None if none arrives within `timeout` seconds."""

    @abstractmethod
    def terminate_worker(self, worker: Any) -> None:
        """Kill `worker`, and discard any further message from it."""

    @property
    def has_capacity(self) -> bool:
        return len(self._queued_jobs) + len(self._running_jobs) < self.workers

    def submit(self, job: Job) -> None:
        self._queued_jobs.append(job)
        self._dispatch_jobs()

    def collect(self) -> FinishedJob:
        while True:
            self._dispatch_jobs()
            message = self.receive_message(min(1, self.timeout / _HEARTBEATS_PER_TIMEOUT))
            if message is None:
                finished_job = self._terminate_hung_worker(self.timeout)
            else:
                finished_job = self._handle_message(message)
            if finished_job is not None:
                return finished_job

    def _dispatch_jobs(self) -> None:
        self.start_workers()
        while self._queued_jobs and self._idle_workers:
            worker = self._idle_workers.popleft()
            job = self._queued_jobs.popleft()
            self._running_jobs[worker] = job
            self._last_message_times[worker] = time.monotonic()
            self._attempt_counts[job] += 1
            self.send_job(worker, job)

    def _handle_message(self, message: WorkerMessage) -> FinishedJob | None:
        worker, kind, payload = message
        if worker in self._running_jobs:
            self._last_message_times[worker] = time.monotonic()
        if kind == "ready":
            self._idle_workers.append(worker)
            self._failed_start_count = 0
            return None
        if kind == "done" and worker in self._running_jobs:
            job = self._running_jobs.pop(worker)
            del self._attempt_counts[job]
            self.has_started = True
            return job, payload
        if kind == "lost" and (failed_job := self._handle_lost_worker(worker, payload)):
            return failed_job
        # A worker's heartbeats may be queued behind this message, so the timeout is doubled.
        return self._terminate_hung_worker(2 * self.timeout)

    def _terminate_hung_worker(self, timeout: float) -> FinishedJob | None:
        """Terminate at most one busy worker that has sent no message for `timeout`, and handle it as lost."""
        cutoff_time = time.monotonic() - timeout
        for worker in self._running_jobs:
            if self._last_message_times[worker] < cutoff_time:
                self.terminate_worker(worker)
                reason = f"worker timed out: no heartbeat for {self.timeout:g} s"
                return self._handle_lost_worker(worker, reason)
        return None

    def _handle_lost_worker(self, worker: Hashable, reason: str) -> FinishedJob | None:
        """Requeue the worker's job, or return it with failed results if that was its last attempt.

        Raises:
            WorkerError: If too many workers in a row were lost without a job.
        """
        if worker in self._idle_workers:
            self._idle_workers.remove(worker)
        job = self._running_jobs.pop(worker, None)
        if job is None:
            self._failed_start_count += 1
            if self._failed_start_count > _MAX_FAILED_STARTS_PER_WORKER * self.workers:
                raise WorkerError(f"workers repeatedly failed to start: {reason}")
            return None
        if self._attempt_counts[job] < _MAX_ATTEMPTS:
            self._queued_jobs.appendleft(job)
            return None
        del self._attempt_counts[job]
        return job, [TrialResult(failure=reason, worker_lost=True)] * len(job)


def execute_job(job: Job, worker_context: WorkerContext, send: Send, timeout: float) -> list[TrialResult]:
    """Run `job` in a worker. Send rate-limited heartbeats and then its results, as (kind, payload) pairs."""
    last_heartbeat_time = time.monotonic()

    def send_heartbeat() -> None:
        nonlocal last_heartbeat_time
        if time.monotonic() - last_heartbeat_time > timeout / _HEARTBEATS_PER_TIMEOUT:
            last_heartbeat_time = time.monotonic()
            send(("heartbeat", None))

    results = job.run(worker_context, send_heartbeat)
    send(("done", results))
    return results
