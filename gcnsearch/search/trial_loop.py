"""The ask, score and tell loop of one strategy with one evaluator."""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gcnsearch.nn.slots import PLUGIN_CHECK_HINT
from gcnsearch.runtime.device import derive_seed
from gcnsearch.search.constraints import Constraints
from gcnsearch.search.evaluators.base import Evaluator
from gcnsearch.search.event_log import EventLog
from gcnsearch.search.events import get_result_fields
from gcnsearch.search.executors import Executor
from gcnsearch.search.jobs import Job, limit_job_time
from gcnsearch.search.strategy import Strategy
from gcnsearch.search.trial import Trial, TrialResult, rank_trials
from gcnsearch.space.decisions import Point
from gcnsearch.utils import progress
from gcnsearch.utils.errors import InputError, WorkerError

_MAX_INITIAL_FAILURES = 8
_CONVERGENCE_REPEAT_COUNT = 100


class _CacheKey(NamedTuple):
    """Trials with equal keys have equal results."""

    weights_version: int
    architecture_key: str


class TrialLoop:
    """Runs the trials of one stage. Construction replays the logged trials, which restores the strategy's state.

    Attributes:
        trials: The finished trials, in the order in which the strategy was told.
        proposal_count: The number of points that the strategy has proposed.
        first_trial_number: The number of this stage's first trial.
        cutoff: The elapsed time at which trials are cancelled, provided that one has succeeded.
    """

    def __init__(
        self,
        strategy: Strategy,
        evaluator: Evaluator,
        constraints: Constraints,
        event_log: EventLog,
        seed: int,
        first_trial_number: int,
    ) -> None:
        self.strategy = strategy
        self.evaluator = evaluator
        self.constraints = constraints
        self.first_trial_number = first_trial_number
        self.trials: list[Trial] = []
        self.proposal_count = 0
        self.cutoff = math.inf
        self._event_log = event_log
        self._seed = seed
        self._unsubmitted_points: dict[int, Point] = {}  # by trial number
        self._cached_results: dict[_CacheKey, TrialResult] = {}
        self._pending_trials: dict[_CacheKey, list[Trial]] = {}  # only the first of each list is in a job
        self._running_jobs: dict[Job, list[_CacheKey]] = {}
        self._replay_log()

    def run(
        self,
        executor: Executor,
        trial_count: float,
        should_continue: Callable[[], bool] = lambda: True,
        expected_seconds: float | None = None,
    ) -> None:
        """Propose points until there are `trial_count` or `should_continue` is false, and score all of them.

        With `expected_seconds`, the progress bar shows time instead of trials.
        """
        title = f"Searching ({self.evaluator.name})"
        completed = 0 if expected_seconds else len(self.trials)
        with progress.track(title, expected_seconds or trial_count, completed) as advance:
            while True:
                previous_count = len(self.trials)
                previous_seconds = self._event_log.get_elapsed_seconds()
                while executor.has_capacity and self._collect_proposals(trial_count, should_continue):
                    self._submit_job(executor)
                if self._running_jobs:
                    self._finish_job(*executor.collect())
                if expected_seconds:
                    advance(self._event_log.get_elapsed_seconds() - previous_seconds)
                else:
                    advance(len(self.trials) - previous_count)
                if len(self.trials) == previous_count:
                    break
        self._raise_if_all_failed(min(trial_count, sum(not trial.cancelled for trial in self.trials)))

    @property
    def has_converged(self) -> bool:
        """Whether the latest trials all repeated earlier candidates, which takes no time."""
        latest = self.trials[-_CONVERGENCE_REPEAT_COUNT:]
        return len(latest) == _CONVERGENCE_REPEAT_COUNT and not any(trial.seconds for trial in latest)

    def rank_comparable_trials(self) -> list[Trial]:
        """Return the trials that were scored with the final weights, best first and each architecture once."""
        final_version = self.evaluator.get_weights_version(self.proposal_count - 1)
        final_trials = [
            trial for trial in self.trials if self._get_key(trial).weights_version == final_version
        ]
        ranked = rank_trials(final_trials) or rank_trials(self.trials)
        return list({self._get_key(trial): trial for trial in reversed(ranked)}.values())[::-1]

    def _replay_log(self) -> None:
        for trial, proposal_count in self._event_log.list_trials(self.evaluator.name):
            while self.proposal_count < proposal_count:
                if not self._ask():
                    raise InputError(
                        "the strategy no longer proposes the points in the log",
                        "Restore the version of the strategy that started this run.",
                        self._event_log.directory.path,
                    )
            del self._unsubmitted_points[trial.number]
            self._tell(trial)

    def _collect_proposals(self, trial_count: float, should_continue: Callable[[], bool]) -> bool:
        """Ask for enough points to fill a job, and return whether there is any."""
        while (
            len(self._unsubmitted_points) < self.evaluator.max_job_size
            and self.proposal_count < trial_count
            and should_continue()
            and not self._is_past_cutoff()
        ):
            if self._must_wait_for_running_trials() or not self._ask():
                break
        return bool(self._unsubmitted_points)

    def _must_wait_for_running_trials(self) -> bool:
        """Return whether the next proposal would update weights that unfinished trials still need."""
        next_version = self.evaluator.get_weights_version(self.proposal_count)
        current_version = self.evaluator.get_weights_version(max(0, self.proposal_count - 1))
        return next_version != current_version and len(self.trials) < self.proposal_count

    def _ask(self) -> bool:
        """Ask the strategy for one point, and return whether it gave one."""
        self.evaluator.prepare(self.proposal_count)
        number = self.first_trial_number + self.proposal_count
        point = self.strategy.ask(number)
        if point is None:
            return False
        # The round trip converts NumPy values, so that the point equals the one that a resumed run reads.
        self._unsubmitted_points[number] = json.loads(json.dumps(point, default=lambda value: value.tolist()))
        self.proposal_count += 1
        return True

    def _submit_job(self, executor: Executor) -> None:
        new_trials = {}
        for number in list(self._unsubmitted_points)[: self.evaluator.max_job_size]:
            trial = self._create_trial(number, self._unsubmitted_points.pop(number))
            if trial.failure:
                self._finish_trial(trial, trial)
                continue
            key = self._get_key(trial)
            if key in self._cached_results:
                self._finish_trial(trial, self._cached_results[key])
            elif key in self._pending_trials:
                self._pending_trials[key].append(trial)
            else:
                self._pending_trials[key] = [trial]
                new_trials[key] = trial
        if not new_trials:
            return
        job = self.evaluator.create_job(list(new_trials.values()), self.trials)
        if self._running_jobs or self._has_success():  # a stage needs one result, even after its cutoff
            job = limit_job_time(job, self.cutoff - self._event_log.get_elapsed_seconds())
        self._running_jobs[job] = list(new_trials)
        executor.submit(job)

    def _create_trial(self, number: int, proposal: Point) -> Trial:
        """Return a trial within the cost limits. It has a `failure` if its costs cannot be measured."""
        space = self.strategy.space
        objectives = space.search.minimise
        rng = np.random.default_rng(derive_seed(self._seed, "shrink", number))
        point = {**space.fixed, **proposal}
        try:
            point |= self.constraints.shrink_to_limits(proposal, rng)
            costs = [
                self.constraints.costs(space.resolve_pruned(point), objective) for objective in objectives
            ]
        except InputError as error:
            return Trial(number=number, point=point, costs=[0.0] * len(objectives), failure=error.problem)
        return Trial(number=number, point=point, costs=costs)

    def _finish_job(self, job: Job, results: list[TrialResult]) -> None:
        for key, result in zip(self._running_jobs.pop(job), results, strict=True):
            scored_trial, *duplicates = self._pending_trials.pop(key)
            self._finish_trial(scored_trial, result)
            for trial in duplicates:
                self._finish_trial(trial, replace(result, seconds=0))

    def _finish_trial(self, trial: Trial, result: TrialResult) -> None:
        trial = replace(trial, **get_result_fields(result))
        self._event_log.record_trial(self.evaluator.name, trial, self.proposal_count)
        self._tell(trial)
        self._raise_if_all_failed(max(_MAX_INITIAL_FAILURES, self.evaluator.max_job_size))

    def _tell(self, trial: Trial) -> None:
        if not trial.cancelled:
            self._cached_results[self._get_key(trial)] = replace(trial, seconds=0)
        self.trials.append(trial)
        self.strategy.tell(trial)

    def _get_key(self, trial: Trial) -> _CacheKey:
        weights_version = self.evaluator.get_weights_version(trial.number - self.first_trial_number)
        return _CacheKey(weights_version, self.evaluator.resolve_candidate(trial.point).key)

    def _is_past_cutoff(self) -> bool:
        return self._event_log.get_elapsed_seconds() >= self.cutoff and self._has_success()

    def _has_success(self) -> bool:
        return any(trial.loss is not None for trial in self.trials)

    def _raise_if_all_failed(self, min_failure_count: float) -> None:
        if self._has_success():
            return
        failed = [trial for trial in self.trials if not trial.cancelled]
        if not 0 < min_failure_count <= len(failed):
            return
        problem = f"the first {len(failed)} trials all failed: {failed[0].failure}"
        if all(trial.worker_lost for trial in failed):
            raise WorkerError(problem)
        hint = f"{PLUGIN_CHECK_HINT} Every reason is in log.jsonl."
        raise InputError(problem, hint, self._event_log.directory.path)
