"""Training several architectures over the same seeds and folds."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, takewhile

from gcnsearch.evaluation.sampling_error import ValidationSets
from gcnsearch.search.evaluators.trained import TrainingJob
from gcnsearch.search.event_log import EventLog
from gcnsearch.search.executors import Executor
from gcnsearch.search.jobs import Job, WorkerContext, limit_job_time
from gcnsearch.search.trial import TrialResult
from gcnsearch.utils import progress


@dataclass(frozen=True)
class RepeatedResults:
    """The results of one architecture, one for each seed."""

    repeats: Sequence[TrialResult] = ()

    @property
    def failure(self) -> str | None:
        return next((result.failure for result in self.repeats if result.failure), None)

    @property
    def losses(self) -> list[float]:
        return [result.loss for result in self.repeats if result.loss is not None]

    @property
    def accuracies(self) -> list[float]:
        return [result.accuracy for result in self.repeats if result.accuracy is not None]


def run_repeats(
    title: str,
    jobs_by_repeat: Sequence[Sequence[TrainingJob]],
    executor: Executor,
    event_log: EventLog,
    cutoff: float = math.inf,
) -> list[RepeatedResults]:
    """Run `jobs_by_repeat[repeat][architecture]`, and return the results of each architecture.

    The repeats run in order. One with a job that `cutoff` cancelled is dropped for every architecture, so that
    the results stay paired.
    """
    results = run_training_jobs(title, list(chain.from_iterable(jobs_by_repeat)), executor, event_log, cutoff)
    architecture_count = len(jobs_by_repeat[0])
    finished = list(takewhile(lambda result: not result.cancelled, results))
    paired = finished[: len(finished) - len(finished) % architecture_count]
    return [RepeatedResults(paired[index::architecture_count]) for index in range(architecture_count)]


def run_training_jobs(
    title: str, jobs: Sequence[TrainingJob], executor: Executor, event_log: EventLog, cutoff: float = math.inf
) -> list[TrialResult]:
    """Return the result of each job, in order. A job whose result is in the log is not run again.

    Jobs that are unfinished at the elapsed time `cutoff` are cancelled, and are not logged.
    """
    keys = [_compute_job_key(job) for job in jobs]
    results = event_log.read_trainings()
    queued_jobs = {key: job for key, job in zip(keys, jobs, strict=True) if key not in results}
    running_keys: dict[Job, str] = {}
    unique_count = len(set(keys))
    with progress.track(title, unique_count, unique_count - len(queued_jobs)) as advance:
        while queued_jobs or running_keys:
            while queued_jobs and executor.has_capacity:
                key = next(iter(queued_jobs))
                job = limit_job_time(queued_jobs.pop(key), cutoff - event_log.get_elapsed_seconds())
                running_keys[job] = key
                executor.submit(job)
            job, (result,) = executor.collect()
            key = running_keys.pop(job)
            if not result.cancelled:
                event_log.record_training(key, result)
            results[key] = result
            advance(1)
    return [results[key] for key in keys]


def create_validation_sets(worker_context: WorkerContext, fold_indices: Sequence[int]) -> ValidationSets:
    return ValidationSets.from_clips([worker_context.get_folds(index).validation for index in fold_indices])


def _compute_job_key(job: TrainingJob) -> str:
    """Recipe defaults are excluded, so that a new recipe field leaves the keys in old logs valid."""
    recipe = job.recipe.model_dump_json(exclude_defaults=True)
    content = f"{job.architecture.key} {recipe} {job.seed} {job.fold_index}"
    return hashlib.sha256(content.encode()).hexdigest()[:16]
