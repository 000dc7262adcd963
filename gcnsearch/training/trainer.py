"""The trainer, which advances a model through its schedule, and the factory that assembles its default parts."""

import math
import time
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from gcnsearch.data.splits import TrainingClips
from gcnsearch.evaluation import scoring
from gcnsearch.models.model import Model, Signature
from gcnsearch.runtime.device import Runtime, derive_seed
from gcnsearch.space.architecture import Architecture
from gcnsearch.space.settings import Recipe
from gcnsearch.space.space import Space
from gcnsearch.training.loaders import AugmentingLoader, BatchLoader, Replica
from gcnsearch.training.path_statistics import PathStatistics
from gcnsearch.training.schedulers import LearningRateScheduler, RecipeScheduler, compute_progress
from gcnsearch.training.step_runners import (
    EagerStepRunner,
    NonFiniteStepError,
    StepRunner,
    create_optimizer,
    create_pretraining_optimizer,
)
from gcnsearch.training.tasks import ClassificationTask, TrainingTask
from gcnsearch.utils.errors import describe_exception

_MIN_CALIBRATION_CLIPS = 32
_UNBOUNDED_EPOCHS = 10**9

StepCallback = Callable[[float], None]
"""Receives the number of steps completed since its last call."""


class Trainer:
    """Trains a model with the parts that it is given. `create_trainer` assembles the default ones.

    Every random draw derives from `seed` and the step index, so a resumed training equals an uninterrupted one.

    Args:
        model: The model, on `runtime.device`. Its recipe sets the step count.
        loader: Supplies each step's batch.
        task: Computes the loss with `model.network`.
        scheduler: Supplies each step's learning rate.
        step_runner: Executes each step, and owns the optimizer.
        source: The architecture that `model` was built from, or the space if it is a supernet.
        seed: The root of each step's seed.
        runtime: The device and precision.
    """

    def __init__(
        self,
        model: Model,
        loader: BatchLoader,
        task: TrainingTask,
        scheduler: LearningRateScheduler,
        step_runner: StepRunner,
        *,
        source: Architecture | Space,
        seed: int,
        runtime: Runtime,
    ) -> None:
        self.model = model
        self.loader = loader
        self.task: nn.Module = task
        self.scheduler = scheduler
        self.step_runner = step_runner
        self.source = source
        self.seed = seed
        self.runtime = runtime
        self.step = 0
        self.replica = Replica()
        self.path_statistics = PathStatistics()
        links = model.network.links
        self._pretraining_fraction = links.pretraining if links else 0

    @property
    def clips(self) -> TrainingClips:
        return self.loader.clips

    @property
    def steps_per_epoch(self) -> int:
        return self.loader.steps_per_epoch

    @property
    def total_steps(self) -> int:
        _, total_steps = self._list_schedule_segments()[-1]
        return total_steps

    @property
    def is_pretraining(self) -> bool:
        return self._compute_progress() < 0

    def run(
        self,
        end_step: int,
        on_step: StepCallback = lambda step_count: None,
        paths: Sequence[Architecture] = (),
    ) -> float:
        """Train until `step` reaches `end_step` or `total_steps`.

        Args:
            end_step: The index of the first step not to run.
            on_step: Called with 1 after each step.
            paths: For a supernet, the path of each step. A path that fails updates no weight, and is counted
                in `path_statistics`.

        Returns:
            The mean loss of these steps, or NaN if none ran.
        """
        self.model.train()
        losses = []
        start_step = self.step
        with self.runtime.use_seed(self.seed):
            while self.step < min(end_step, self.total_steps):
                loss = self._train_path(paths[self.step - start_step]) if paths else self._take_step()
                losses.append(loss)
                self.step += 1
                on_step(1)
        return torch.stack(losses).mean().item() if losses else math.nan

    def repeat_last_step(self, path: Architecture) -> None:
        """Train `path` on the last step's batch and learning rate, without advancing the schedule."""
        self.step -= 1
        self.run(self.step + 1, paths=[path])

    def _train_path(self, path: Architecture) -> Tensor:
        """Take one supernet step on `path`, and return its loss, or NaN if the step failed."""
        self.model.network.select(path)
        try:
            loss = self._take_step(check_finite=True)
        except NonFiniteStepError as error:
            failure = str(error)
        except Exception as error:
            if self.replica.count > 1:  # the other replicas would block on this step's gradients
                raise
            failure = describe_exception(error)
        else:
            self.path_statistics.record_step(path, None)
            return loss
        self.path_statistics.record_step(path, failure)
        self.model.zero_grad()
        return torch.tensor(math.nan, device=self.runtime.device)

    def _take_step(self, check_finite: bool = False) -> Tensor:
        step_seed = derive_seed(self.seed, "step", self.step, self.replica.rank)
        self.runtime.seed(step_seed)
        progress = self._compute_progress()
        batch = self.loader.load_batch(self.step, self.replica, step_seed, progress)
        learning_rate = self.scheduler.compute_learning_rate(max(0.0, progress))
        return self.step_runner.run_step(self.task, batch, progress, learning_rate, check_finite)

    def _list_schedule_segments(self) -> list[tuple[int, int]]:
        recipe = self.model.recipe
        initial_total_steps = max(1, round(recipe.epochs * self.steps_per_epoch))
        return [(0, initial_total_steps), *recipe.refits]

    def _compute_progress(self) -> float:
        """Return the completed fraction of the schedule that follows pretraining: negative until it starts."""
        progress = compute_progress(self.step, self._list_schedule_segments())
        return (progress - self._pretraining_fraction) / (1 - self._pretraining_fraction)

    def set_refits(self, refits: Sequence[tuple[int, int]]) -> None:
        """Lengthen or shorten the schedule with (start step, total steps) pairs. See `Recipe.refits`."""
        self.model.recipe = self.model.recipe.model_copy(update={"refits": tuple(refits)})

    def set_batch_size(self, batch_size: int) -> None:
        self.model.recipe = self.model.recipe.model_copy(update={"batch_size": batch_size})

    def join_process_group(self, replica: Replica, process_group: Any) -> None:
        """Train as `replica`, averaging each step's gradients over `process_group`."""
        self.replica = replica
        # DDP treats non-standard strides on axes of size 1 as a different memory layout, so normalize them.
        for parameter in self.model.parameters():
            parameter.register_hook(lambda gradient: gradient.flatten().view(gradient.shape))
        # A supernet step or a pretraining step leaves some parameters without a gradient.
        has_unused_parameters = isinstance(self.source, Space) or self.model.network.links is not None
        self.task = DistributedDataParallel(
            self.task, process_group=process_group, find_unused_parameters=has_unused_parameters
        )

    def select_calibration_clips(self) -> TrainingClips:
        """Return the clips for batch-norm recalibration: a subset if it would process more than the training did."""
        count = count_calibration_clips(self.clips, self.step / self.steps_per_epoch)
        if count == scoring.count_calibration_clips(self.clips):
            return self.clips
        # `recalibrate_batch_norm` makes two passes over a small set.
        return self.clips.select_rows(np.random.default_rng(0).permutation(len(self.clips))[: count // 2])

    def state_dict(self) -> dict[str, Any]:
        state = {"step": self.step, "model": self.model.state_dict(), **self.step_runner.state_dict()}
        if isinstance(self.source, Space):
            state["paths"] = self.path_statistics.state_dict()
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        self.model.load_state_dict(state["model"])
        self.step_runner.load_state_dict(state)
        if "paths" in state:  # only in a supernet's checkpoint, and not in one of release 0.1.0
            self.path_statistics.load_state_dict(state["paths"])

    def measure_epoch_seconds(
        self, seconds: float, paths: Sequence[Architecture] = (), min_step_count: int = 3
    ) -> float:
        """Train for about `seconds`, and return the estimated duration of an epoch.

        This overwrites the schedule and `step`, so the trainer cannot be used for a real training afterwards.
        """
        self.model.recipe = self.model.recipe.with_epochs(_UNBOUNDED_EPOCHS)
        path_cycle = cycle(paths)

        def run_one_step() -> None:
            self.run(self.step + 1, paths=list(islice(path_cycle, 1)))

        # Pretraining steps and regular steps differ in cost, so each phase is timed and weighted separately.
        pretraining_fraction = self._pretraining_fraction
        phases = [(0, pretraining_fraction), (pretraining_fraction, 1 - pretraining_fraction)]
        step_seconds = 0.0
        for start, fraction in phases:
            if fraction:
                self.step = math.ceil(start * self.total_steps)
                phase_seconds = measure_mean_seconds(run_one_step, fraction * seconds, min_step_count)
                step_seconds += fraction * phase_seconds
        return step_seconds * self.steps_per_epoch


def create_trainer(
    source: Architecture | Space, recipe: Recipe, clips: TrainingClips, seed: int, runtime: Runtime
) -> Trainer:
    """Create a new model, and a trainer with the default parts.

    Args:
        source: The architecture to build, or a space to build as a supernet.
        recipe: The preprocessing, augmentation, optimizer and schedule.
        clips: The training set.
        seed: The root seed of the initial weights, the clip order and each step.
        runtime: The device and precision.
    """
    with runtime.use_seed(derive_seed(seed, "weights")):
        model = Model(source, recipe, Signature.from_clips(clips)).to(runtime.device)
    optimizer = create_optimizer(model, recipe)
    return Trainer(
        model,
        AugmentingLoader(model, clips, seed),
        ClassificationTask(model.network, recipe.label_smoothing),
        RecipeScheduler(recipe),
        EagerStepRunner(model, optimizer, create_pretraining_optimizer(model), runtime),
        source=source,
        seed=seed,
        runtime=runtime,
    )


def count_calibration_clips(clips: TrainingClips, epochs: float) -> int:
    """Return the clip count that batch-norm recalibration processes after a training of `epochs`."""
    trained_clip_count = round(epochs * len(clips))
    return min(scoring.count_calibration_clips(clips), max(_MIN_CALIBRATION_CLIPS, trained_clip_count))


def measure_mean_seconds(action: Callable[[], object], seconds: float, min_count: int = 3) -> float:
    """Call `action` for about `seconds` and at least `min_count` times, and return its mean duration.

    The first third of the calls is excluded, because it includes building kernels.
    """
    durations: list[float] = []
    while len(durations) < min_count or sum(durations) < seconds:
        start_time = time.perf_counter()
        action()
        durations.append(time.perf_counter() - start_time)
    return float(np.mean(durations[max(1, len(durations) // 3) :]))
