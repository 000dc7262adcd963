"""The trained evaluator: each candidate trains from scratch, and median pruning stops weak ones early."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

import numpy as np
import torch
from safetensors.torch import load

from gcnsearch.data.splits import Clips, TrainingClips
from gcnsearch.evaluation import scoring
from gcnsearch.runtime.device import Runtime, derive_seed, import_lazy_modules
from gcnsearch.search.evaluators.base import Evaluator
from gcnsearch.search.jobs import Heartbeat, Job, WorkerContext
from gcnsearch.search.trial import Trial, TrialResult
from gcnsearch.space.architecture import Architecture
from gcnsearch.space.settings import Recipe
from gcnsearch.space.space import Space
from gcnsearch.training.trainer import Trainer, create_trainer

RUNG_FRACTIONS = (0.4, 0.7)  # of a training, at which it may be pruned
_MIN_PEER_COUNT = 3


@dataclass(frozen=True, eq=False)
class TrainingJob(Job):
    architecture: Architecture
    recipe: Recipe
    seed: int
    fold_index: int = 0
    pruning_thresholds: Sequence[float] = ()  # for each rung, the loss above which the training stops
    weights: bytes | None = None  # the serialised initial state dict
    held_out: Clips | None = None  # if given, it is scored instead of a fold, after training on every clip
    is_trial: bool = False  # a trial's result omits the per-clip scores, to keep the log small

    def warm_up(self, worker_context: WorkerContext) -> None:
        self.get_clips(worker_context)
        import_lazy_modules()

    def get_clips(self, worker_context: WorkerContext) -> tuple[TrainingClips, Clips]:
        """Return the clips to train on and the clips to score."""
        if self.held_out is not None:
            return worker_context.clips, self.held_out
        folds = worker_context.get_folds(self.fold_index)
        return folds.train, folds.validation

    def score(self, index: int, worker_context: WorkerContext, heartbeat: Heartbeat) -> TrialResult:
        train, validation = self.get_clips(worker_context)
        runtime = Runtime.choose(worker_context.device, self.recipe.precision)
        trainer = create_trainer(self.architecture, self.recipe, train, self.seed, runtime)
        if self.weights:
            trainer.model.network.load_state_dict(load(self.weights))
        curve = []
        for fraction, threshold in zip(RUNG_FRACTIONS, self.pruning_thresholds, strict=False):
            trainer.run(math.ceil(fraction * trainer.total_steps), lambda step_count: heartbeat())
            loss, accuracy = _score_rung(trainer, validation)
            heartbeat()
            curve.append(loss)
            if loss > threshold or math.isnan(loss):
                return TrialResult(loss=loss, accuracy=accuracy, curve=curve, stopped=True)
        trainer.run(trainer.total_steps, lambda step_count: heartbeat())
        scoring.recalibrate_batch_norm(trainer.model, trainer.select_calibration_clips())
        logits = scoring.compute_logits(trainer.model, validation, heartbeat)
        scores = scoring.compute_scores(logits, validation.labels)
        result = TrialResult(
            loss=scores.loss,
            accuracy=scores.accuracy,
            accuracy_without_leaks=_compute_accuracy_without_leaks(logits, validation, train),
            curve=curve,
        )
        return result if self.is_trial else _add_clip_scores(result, logits, validation)


def _score_rung(trainer: Trainer, validation: Clips) -> tuple[float, float]:
    """Return the loss and the accuracy on a sample of `validation`, without calibrating batch norm."""
    sample = scoring.sample_clips(validation, scoring.MAX_CALIBRATION_CLIPS)
    batches = list(scoring.iterate_preprocessed_batches(trainer.model, sample))
    network = trainer.model.network
    with scoring.use_batch_statistics(network, trainer.runtime):
        scores = scoring.compute_scores(torch.cat([network(batch) for batch in batches]), sample.labels)
    return scores.loss, scores.accuracy


def _compute_accuracy_without_leaks(logits: torch.Tensor, clips: Clips, train: TrainingClips) -> float | None:
    """Return None if no clip, or every clip, copies or overlaps a clip of `train`."""
    rows = np.flatnonzero(~clips.find_leaks(train))
    if len(rows) in (0, len(clips)):
        return None
    return scoring.compute_scores(logits[rows], clips.labels[rows]).accuracy


def _add_clip_scores(result: TrialResult, logits: torch.Tensor, clips: Clips) -> TrialResult:
    labels = torch.from_numpy(clips.labels)
    losses = torch.nn.functional.cross_entropy(logits.float(), labels, ignore_index=-1, reduction="none")
    return replace(
        result,
        clip_losses=[round(loss, 4) for loss in losses.tolist()],
        clip_accuracies=(logits.argmax(1) == labels).int().tolist(),
    )


def create_trial_recipe(architecture: Architecture, preset: str, epochs: float) -> Recipe:
    return architecture.resolve_recipe(preset).with_epochs(epochs)


class TrainedEvaluator(Evaluator):
    """Prunes a trial at a rung if its loss there exceeds the median of its peers.

    The peers are the trials of earlier populations that cost no more in any objective, so a cheap network is
    never pruned for being cheap.
    """

    name = "trained"

    def __init__(self, space: Space, seed: int) -> None:
        self.space = space
        self._seed = seed

    def create_job(self, trials: Sequence[Trial], finished_trials: Sequence[Trial]) -> TrainingJob:
        (trial,) = trials
        settings = self.space.search
        population_start = trial.number - trial.number % settings.population
        peer_curves = [
            peer.curve
            for peer in finished_trials
            if peer.number < population_start
            and all(peer_cost <= cost for peer_cost, cost in zip(peer.costs, trial.costs, strict=True))
        ]
        rung_count = len(RUNG_FRACTIONS) if settings.stop_early else 0
        architecture = self.resolve_candidate(trial.point)
        return TrainingJob(
            architecture,
            create_trial_recipe(architecture, self.space.preset, settings.trained_epochs),
            derive_seed(self._seed, "trial", trial.number),
            pruning_thresholds=[
                _compute_pruning_threshold(peer_curves, index) for index in range(rung_count)
            ],
            is_trial=True,
        )


def _compute_pruning_threshold(peer_curves: Sequence[Sequence[float]], rung_index: int) -> float:
    """Return the median peer loss at `rung_index`, or infinity with fewer than `_MIN_PEER_COUNT` peers."""
    losses = [curve[rung_index] for curve in peer_curves if rung_index < len(curve)]
    return median(losses) if len(losses) >= _MIN_PEER_COUNT else math.inf
