"""The jobs that an executor runs, and the state that a worker keeps between jobs."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from gcnsearch.data.splits import Folds, TrainingClips
from gcnsearch.runtime.device import derive_seed
from gcnsearch.search.trial import TrialResult
from gcnsearch.utils.errors import describe_exception

Heartbeat = Callable[[], None]
"""A job calls this at every step, which resets its worker's timeout."""


@dataclass
class WorkerContext:
    """The data, settings and cache that a job can access. It contains no test clips."""

    clips: TrainingClips
    validation_share: float
    seed: int
    device: str
    cache: dict[Any, Any] = field(default_factory=dict)

    def get_folds(self, fold_index: int = 0) -> Folds:
        """Return the cached training and validation split of fold `fold_index`."""
        cache_key = ("folds", fold_index)
        if cache_key not in self.cache:
            fold_seed = derive_seed(self.seed, "folds")
            self.cache[cache_key] = Folds.from_clips(self.clips, self.validation_share, fold_seed, fold_index)
        return self.cache[cache_key]

    def repeats_search_fold(self, fold_index: int) -> bool:
        """Return whether most validation clips of this fold are in fold 0, on which the trials are scored."""
        search_digests = {record.digest for record in self.get_folds().validation.records}
        records = self.get_folds(fold_index).validation.records
        return 2 * sum(record.digest in search_digests for record in records) > len(records)

    def select_unused_folds(self, count: int) -> list[int]:
        """Return `count` fold indices. They repeat each other rather than fold 0, unless it is the only fold."""
        indices = [0]
        while len(indices) <= count:
            index = indices[-1] + 1
            if self.repeats_search_fold(index) and not self.repeats_search_fold(index + 1):
                index += 1
            indices.append(index)
        return indices[1:]


class _TimeLimitError(Exception):
    """Raised from a heartbeat to cancel a job that has expired."""


class Job(ABC):
    """Scores `len(job)` candidates. A job must be picklable, and return the same results on any worker."""

    def __len__(self) -> int:
        return 1

    @abstractmethod
    def score(self, index: int, worker_context: WorkerContext, heartbeat: Heartbeat) -> TrialResult:
        """Score the candidate at `index`, and call `heartbeat` at every step."""

    def warm_up(self, worker_context: WorkerContext) -> None:  # noqa: B027
        """Do a process's one-time initialization, which must not count in any result's `seconds`."""

    def run(self, worker_context: WorkerContext, heartbeat: Heartbeat) -> list[TrialResult]:
        """Score every candidate. An exception or a non-finite loss fails only the candidate that caused it."""
        with suppress(Exception):  # `score` raises the same error, which is then reported
            self.warm_up(worker_context)
        results = []
        for index in range(len(self)):
            start_time = time.perf_counter()
            result = self._score_or_fail(index, worker_context, heartbeat)
            results.append(replace(result, seconds=time.perf_counter() - start_time))
            heartbeat()
        return results

    def _score_or_fail(self, index: int, worker_context: WorkerContext, heartbeat: Heartbeat) -> TrialResult:
        try:
            result = self.score(index, worker_context, heartbeat)
        except _TimeLimitError:
            return TrialResult(failure="cancelled at the end of the time budget", cancelled=True)
        except Exception as error:
            return TrialResult(failure=describe_exception(error))
        if not all(math.isfinite(loss) for loss in (result.loss or 0, *result.curve)):
            return TrialResult(failure="loss is NaN or infinite")
        return result


@dataclass(frozen=True, eq=False)
class _TimeLimitedJob(Job):
    job: Job
    expiry: float  # a `time.time` value, because a worker may be on another machine

    def __len__(self) -> int:
        return len(self.job)

    def warm_up(self, worker_context: WorkerContext) -> None:
        self._check_expiry()
        self.job.warm_up(worker_context)

    def score(self, index: int, worker_context: WorkerContext, heartbeat: Heartbeat) -> TrialResult:
        def send_heartbeat() -> None:
            heartbeat()
            self._check_expiry()

        self._check_expiry()
        return self.job.score(index, worker_context, send_heartbeat)

    def _check_expiry(self) -> None:
        if time.time() > self.expiry:
            raise _TimeLimitError


def limit_job_time(job: Job, seconds: float) -> Job:
    """Return `job`, with its candidates cancelled at their first heartbeat more than `seconds` from now."""
    return job if seconds == math.inf else _TimeLimitedJob(job, time.time() + seconds)
