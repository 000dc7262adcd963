"""Timing short trainings on temporary models, with the thread count of one worker."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gcnsearch.nn.slots import PLUGIN_CHECK_HINT
from gcnsearch.runtime.device import Runtime, use_thread_count
from gcnsearch.search.evaluators.scorer import Scorer
from gcnsearch.search.evaluators.shared import (
    create_supernet_trainer,
    resolve_shared_candidate,
    sample_training_path,
)
from gcnsearch.search.evaluators.trained import create_trial_recipe
from gcnsearch.search.jobs import WorkerContext
from gcnsearch.space.architecture import Architecture
from gcnsearch.space.space import Space
from gcnsearch.training.timing import Speed, measure_speed
from gcnsearch.training.trainer import create_trainer, measure_mean_seconds
from gcnsearch.utils.errors import InputError, describe_exception
from gcnsearch.utils.option_names import format_option

_PROBE_FRACTION = 0.03  # of the time that is being planned
_MAX_PROBE_SECONDS = 3
_PROBE_PATH_COUNT = 16


class SupernetSpeed(NamedTuple):
    training: Speed
    trial_seconds: float  # to score one candidate on all validation batches
    pruned_trial_fraction: float  # of `trial_seconds`, on average, when trailing candidates are pruned
    probe_seconds: float  # the duration of this measurement


class Profiler:
    """Measures each network once. `planned_seconds` is the time being planned, which sizes the measurement."""

    def __init__(self, worker_context: WorkerContext, preset: str, thread_count: int) -> None:
        self._worker_context = worker_context
        self._preset = preset
        self._thread_count = thread_count
        self._speeds: dict[str, Speed] = {}
        self._supernet_speeds: dict[str, SupernetSpeed] = {}

    def measure_network(self, architecture: Architecture, planned_seconds: float) -> Speed:
        """Return the training speed of `architecture` on fold 0.

        Raises:
            InputError: If a training step fails.
        """
        recipe = create_trial_recipe(architecture, self._preset, 1)
        key = architecture.with_recipe(frames=recipe.frames).key
        if key in self._speeds:
            return self._speeds[key]
        runtime = Runtime.choose(self._worker_context.device, recipe.precision)
        with use_thread_count(self._thread_count):
            started = time.perf_counter()
            trainer = create_trainer(architecture, recipe, self._worker_context.get_folds().train, 0, runtime)
            build_seconds = time.perf_counter() - started
            try:
                speed = measure_speed(trainer, _get_probe_seconds(planned_seconds))
            except Exception as error:
                problem = f"the network cannot be timed, since training it fails: {describe_exception(error)}"
                raise InputError(problem, PLUGIN_CHECK_HINT, format_option("budget")) from error
        # The first step takes about twice as long as the others.
        self._speeds[key] = replace(speed, setup_seconds=build_seconds + speed.step_seconds)
        return self._speeds[key]

    def measure_supernet(self, space: Space, planned_seconds: float) -> SupernetSpeed:
        key = space.resolve({}).key
        if key in self._supernet_speeds:
            return self._supernet_speeds[key]
        probe_seconds = _get_probe_seconds(planned_seconds)
        started = time.perf_counter()
        trainer = create_supernet_trainer(space, self._worker_context)
        scorer = Scorer(space, self._worker_context.get_folds(), self._worker_context.device)
        setup_seconds = time.perf_counter() - started
        paths = [sample_training_path(space, space.sample, seed) for seed in range(_PROBE_PATH_COUNT)]
        training = replace(measure_speed(trainer, probe_seconds, paths), setup_seconds=setup_seconds)
        rng = np.random.default_rng(0)

        def score_first_batch() -> None:
            with suppress(Exception):  # such a candidate fails later as a trial, with its reason
                scorer.run_first_batch(resolve_shared_candidate(space, space.sample(rng)))

        with use_thread_count(self._thread_count):
            batch_seconds = measure_mean_seconds(score_first_batch, probe_seconds / 2, min_count=5)
        self._supernet_speeds[key] = SupernetSpeed(
            training=training,
            trial_seconds=batch_seconds * scorer.batch_count,
            pruned_trial_fraction=scorer.pruned_trial_fraction,
            probe_seconds=time.perf_counter() - started,
        )
        return self._supernet_speeds[key]


def _get_probe_seconds(planned_seconds: float) -> float:
    return min(_MAX_PROBE_SECONDS, _PROBE_FRACTION * planned_seconds)
