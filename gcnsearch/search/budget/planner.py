"""Converting between seconds and the epochs and trial counts of each stage."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import mean
from typing import Any

from gcnsearch.evaluation import scoring
from gcnsearch.runtime.budget import USABLE_FRACTION, round_epochs
from gcnsearch.search.budget.allocator import STAGE_FRACTIONS
from gcnsearch.search.budget.profiler import Profiler, SupernetSpeed
from gcnsearch.search.evaluators.coverage import group_modules, list_supernet_modules
from gcnsearch.search.evaluators.trained import RUNG_FRACTIONS
from gcnsearch.search.jobs import WorkerContext
from gcnsearch.search.partition import fit_population
from gcnsearch.space.architecture import Architecture
from gcnsearch.space.decisions import Point
from gcnsearch.space.space import Space
from gcnsearch.storage.records import BudgetPlan
from gcnsearch.training.timing import Speed
from gcnsearch.utils.errors import InputError

MAX_SCHEDULE_GROWTH = 8  # the factor by which a budget may lengthen a preset's schedule

_SUPERNET_FRACTION = 0.65  # of the shared stage; its trials get the rest
_TARGET_STEP_COUNT = 800  # a shorter training shows which network learns fastest, not which ends best
_TARGET_TRIAL_COUNT = 8  # the trial count is reduced as far as this to reach `_TARGET_STEP_COUNT`
_MIN_FINALIST_FRACTION = 0.25  # of their default length; shorter trainings would select a winner by noise

# Finalists may cost more than the starting point. If they then prove unaffordable, their time is left unused.
_FINALIST_HEADROOM = 1.6

# The shortest search that a budget must cover.
_MIN_STEP_COUNT = 4
_MIN_TRAINED_TRIALS = 2
_MIN_SHARED_TRIALS = 4


class Planner:
    """Estimates the minimum duration of each stage, and fits its settings to an allocation.

    Args:
        worker_context: Gives the sizes of the folds.
        preset: The preset that completes each recipe.
        profiler: Measures the networks.
        worker_count: The number of jobs that run at once.
        startup_seconds: The estimated time for the workers to start.
    """

    def __init__(
        self,
        worker_context: WorkerContext,
        preset: str,
        profiler: Profiler,
        worker_count: int,
        startup_seconds: float,
    ) -> None:
        self.worker_count = worker_count
        self.startup_seconds = startup_seconds
        self._worker_context = worker_context
        self._preset = preset
        self._profiler = profiler

    def estimate_minimums(
        self,
        space: Space,
        start: Point,
        stage_names: Sequence[str],
        budget_seconds: float,
        has_fixed_trial_count: bool,
    ) -> BudgetPlan:
        """Return the minimum seconds of each stage of a search that begins at `start`."""
        settings = space.search
        architecture = space.resolve_pruned(start)
        speed = self._profiler.measure_network(architecture, STAGE_FRACTIONS["trained"] * budget_seconds)
        plan = BudgetPlan(finalists=None)
        if len(settings.start_points) > 1:
            plan = plan.replace(
                starts=self.estimate_shortest_trainings(architecture, len(settings.start_points))
            )
        if "trained" in stage_names:
            trial_count = settings.trained_trials if has_fixed_trial_count else _MIN_TRAINED_TRIALS
            trial_seconds = speed.estimate_seconds(
                self.get_min_epochs(architecture), self._count_scored_clips(space)
            )
            plan = plan.replace(
                trained=self.startup_seconds + self._count_rounds(trial_count) * trial_seconds
            )
        # A shared stage with one worker runs inline, and starts no process.
        has_started_workers = "trained" in stage_names or self.worker_count > 1
        if "shared" in stage_names:
            fixed = {
                decision.name: start[decision.name] for decision in space.decisions if not decision.shared
            }
            supernet_space = space.with_fixed(fixed)
            supernet = self._profiler.measure_supernet(
                supernet_space, STAGE_FRACTIONS["shared"] * budget_seconds
            )
            trial_count = settings.shared_trials if has_fixed_trial_count else _MIN_SHARED_TRIALS
            scoring_seconds = trial_count * self._estimate_shared_trial(space, supernet, trial_count)
            confirmation_seconds = self._estimate_confirmation(supernet.training)
            seconds = (
                scoring_seconds
                + confirmation_seconds
                + self._estimate_supernet_setup(supernet_space, supernet)
            )
            seconds += _MIN_STEP_COUNT * supernet.training.step_seconds
            if "trained" in stage_names:  # that stage changes the supernet, which is then measured again
                seconds += supernet.probe_seconds
            elif has_started_workers:
                seconds += self.startup_seconds
            plan = plan.replace(shared=seconds, scoring=scoring_seconds, confirmation=confirmation_seconds)
        if settings.finalists:
            startup_seconds = 0 if has_started_workers else self.startup_seconds
            plan = plan.replace(
                finalists=startup_seconds + self._estimate_finalists(space, architecture, speed)
            )
        return plan

    def estimate_shortest_trainings(self, architecture: Architecture, training_count: int) -> float:
        speed = self._profiler.measure_network(architecture, 0)
        seconds = speed.estimate_seconds(self.get_min_epochs(architecture), self._count_scored_clips())
        return self._count_rounds(training_count) * seconds

    def get_min_epochs(self, architecture: Architecture) -> float:
        return self._get_target_epochs(architecture) * _MIN_STEP_COUNT / _TARGET_STEP_COUNT

    def fit_trial_epochs(
        self, space: Space, architecture: Architecture, seconds: float, has_fixed_trial_count: bool
    ) -> float:
        """Return the epochs of a trained trial, for a stage of `seconds` whose trials resemble `architecture`."""
        settings = space.search
        speed = self._profiler.measure_network(architecture, seconds)

        def fit_epochs(trial_count: int) -> float:
            return speed.fit_epochs(
                seconds / self._count_rounds(trial_count), self._count_scored_clips(space)
            )

        epochs = fit_epochs(settings.trained_trials)
        if not has_fixed_trial_count:  # a few long trials rank networks better than many short ones
            reduced_trial_count = max(_TARGET_TRIAL_COUNT, 2 * self.worker_count)
            epochs = max(epochs, min(self._get_target_epochs(architecture), fit_epochs(reduced_trial_count)))
        epochs = max(epochs, self.get_min_epochs(architecture))
        return round_epochs(min(epochs, MAX_SCHEDULE_GROWTH * settings.trained_epochs))

    def fit_shared_stage(
        self, space: Space, seconds: float, has_fixed_trial_count: bool, speedup: float
    ) -> dict[str, Any]:
        """Return the settings of a shared stage of `seconds`. Replicas train the supernet `speedup` times as fast."""
        settings = space.search
        started = time.perf_counter()
        supernet = self._profiler.measure_supernet(space, seconds)
        speed = supernet.training
        seconds -= time.perf_counter() - started
        seconds -= self._estimate_supernet_setup(space, supernet) + self._estimate_confirmation(speed)
        trial_count = settings.shared_trials
        if not has_fixed_trial_count:
            scoring_seconds = (1 - _SUPERNET_FRACTION) * seconds
            for _ in range(
                3
            ):  # the mean cost depends on the count, since the first population is never pruned
                trial_count = int(scoring_seconds / self._estimate_shared_trial(space, supernet, trial_count))
                trial_count = max(
                    _MIN_SHARED_TRIALS, min(MAX_SCHEDULE_GROWTH * settings.shared_trials, trial_count)
                )
        seconds -= trial_count * self._estimate_shared_trial(space, supernet, trial_count)
        epochs = max(seconds * speedup / speed.epoch_seconds, _MIN_STEP_COUNT / speed.steps_per_epoch)
        return {
            "shared_trials": trial_count,
            "population": fit_population(trial_count, settings.population),
            "shared_epochs": round_epochs(min(epochs, MAX_SCHEDULE_GROWTH * settings.shared_epochs)),
        }

    def fit_finalists(
        self, space: Space, architectures: Sequence[Architecture], seconds: float
    ) -> dict[str, Any]:
        """Return the settings with which training `architectures` takes `seconds`, or those that omit finalists."""
        settings = space.search
        fit_epochs = self._create_epoch_estimator(architectures, seconds)
        target_epochs = self._get_target_epochs(architectures[0])
        # Prefer longer trainings to more repeats, but keep the two that a standard error needs.
        repeat_count = settings.finalist_repeats
        while repeat_count > 2 and fit_epochs(repeat_count) < target_epochs:
            repeat_count -= 1
        epochs = fit_epochs(repeat_count)
        if epochs < _MIN_FINALIST_FRACTION * min(settings.finalist_epochs, target_epochs):
            return {"finalists": 0}
        return {
            "finalist_epochs": round_epochs(min(epochs, MAX_SCHEDULE_GROWTH * settings.finalist_epochs)),
            "finalist_repeats": repeat_count,
            "inherited_epochs": 0,  # trainings from scratch on unused folds are more informative
        }

    def fit_verdict_epochs(
        self, architectures: Sequence[Architecture], repeat_count: int, seconds: float
    ) -> float:
        """Return the epochs at which `repeat_count` trainings of each architecture on all clips take `seconds`."""
        epochs = self._create_epoch_estimator(architectures, seconds)(repeat_count)
        measured_fraction = len(self._worker_context.get_folds().train) / len(self._worker_context.clips)
        return round_epochs(measured_fraction * max(epochs, self.get_min_epochs(architectures[0])))

    def _create_epoch_estimator(
        self, architectures: Sequence[Architecture], seconds: float
    ) -> Callable[[int], float]:
        """Measure `architectures`, and return a function from the repeat count to the epochs that fit in `seconds`."""
        started = time.perf_counter()
        speeds = []
        for architecture in architectures:
            with suppress(InputError):  # its trainings fail immediately, with the reason
                speeds.append(self._profiler.measure_network(architecture, seconds / len(architectures)))
        if not speeds:
            return lambda repeat_count: 0.0
        seconds = USABLE_FRACTION * seconds - (time.perf_counter() - started)
        mean_speed = replace(
            speeds[0],
            epoch_seconds=mean(speed.epoch_seconds for speed in speeds),
            forward_seconds=mean(speed.forward_seconds for speed in speeds),
            setup_seconds=mean(speed.setup_seconds for speed in speeds),
        )
        return lambda repeat_count: mean_speed.fit_epochs(
            seconds / self._count_rounds(len(architectures) * repeat_count), self._count_scored_clips()
        )

    def _get_target_epochs(self, architecture: Architecture) -> float:
        clip_count = len(self._worker_context.get_folds().train)
        return _TARGET_STEP_COUNT / architecture.resolve_recipe(self._preset).count_steps_per_epoch(
            clip_count
        )

    def _count_rounds(self, job_count: int) -> int:
        return math.ceil(job_count / self.worker_count)

    def _count_scored_clips(self, trial_space: Space | None = None) -> int:
        """Return how many validation clips one training scores. A trial of `trial_space` may add its rungs."""
        clip_count = len(self._worker_context.get_folds().validation)
        rung_count = len(RUNG_FRACTIONS) if trial_space and trial_space.search.stop_early else 0
        return clip_count + rung_count * min(clip_count, scoring.MAX_CALIBRATION_CLIPS)

    def _estimate_finalists(self, space: Space, architecture: Architecture, speed: Speed) -> float:
        """Return the seconds to measure the finalists and to give them the shortest useful trainings."""
        settings = space.search
        has_defaults = any(decision.has_explicit_default for decision in space.decisions)
        candidate_count = settings.finalists + len(settings.start_points) + has_defaults
        round_count = self._count_rounds(candidate_count * min(2, settings.finalist_repeats))
        epochs = _MIN_FINALIST_FRACTION * min(settings.finalist_epochs, self._get_target_epochs(architecture))
        training_seconds = round_count * speed.estimate_seconds(epochs, self._count_scored_clips())
        probe_seconds = candidate_count * speed.estimate_seconds(self.get_min_epochs(architecture), 0)
        return _FINALIST_HEADROOM * training_seconds + probe_seconds

    def _estimate_confirmation(self, speed: Speed) -> float:
        """Return the seconds of `SharedEvaluator.score_standalone`."""
        return (
            scoring.count_calibration_clips(speed.clips) + self._count_scored_clips()
        ) * speed.forward_seconds

    def _estimate_shared_trial(self, space: Space, supernet: SupernetSpeed, trial_count: int) -> float:
        """Return the mean wall time of one of `trial_count` trials on shared weights."""
        fraction = 1.0
        if space.search.drops_trailing_candidates:
            population = fit_population(trial_count, space.search.population)
            # The first population is scored in full, and each worker scores the reference of each later one.
            unpruned_fraction = min(1, population / trial_count + self.worker_count / population)
            fraction = unpruned_fraction + (1 - unpruned_fraction) * supernet.pruned_trial_fraction
        return fraction * supernet.trial_seconds / self.worker_count

    def _estimate_supernet_setup(self, space: Space, supernet: SupernetSpeed) -> float:
        """Return the seconds to build the supernet and its scorer, and to give every module its first step."""
        coverage_step_count = len(group_modules(list_supernet_modules(space)))
        return supernet.training.setup_seconds + coverage_step_count * supernet.training.step_seconds
