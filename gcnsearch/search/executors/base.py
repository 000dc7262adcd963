"""The executor contract, and its in-process implementation."""

from abc import ABC, abstractmethod

from gcnsearch.search.jobs import Job, WorkerContext
from gcnsearch.search.trial import TrialResult

FinishedJob = tuple[Job, list[TrialResult]]
"""A job, and one result for each of its candidates."""


class Executor(ABC):
    """Runs submitted jobs, and returns them in order of completion.

    Attributes:
        workers: The maximum number of concurrent jobs.
        has_started: False while worker startup may still delay a job, which is until the first one finishes.
    """

    workers: int
    has_started = True

    @property
    @abstractmethod
    def has_capacity(self) -> bool:
        """Whether a worker is free for another job."""

    @abstractmethod
    def submit(self, job: Job) -> None:
        """Queue `job`, without waiting for it to run."""

    @abstractmethod
    def collect(self) -> FinishedJob:
        """Wait for any submitted job to finish. A job whose worker was lost twice has failed results."""

    def close(self) -> None:  # noqa: B027
        """Terminate every worker."""


class InlineExecutor(Executor):
    """Runs jobs in this process, where a debugger can step into them. A crash or a hang stops the whole search."""

    workers = 1

    def __init__(self, worker_context: WorkerContext) -> None:
        self.worker_context = worker_context
        self._jobs: list[Job] = []

    @property
    def has_capacity(self) -> bool:
        return not self._jobs

    def submit(self, job: Job) -> None:
        self._jobs.append(job)

    def collect(self) -> FinishedJob:
        job = self._jobs.pop()
        return job, job.run(self.worker_context, lambda: None)
