"""The shared-weight evaluator: candidates inherit their weights from one supernet."""

import copy
import math
from collections.abc import Callable, Sequence

import numpy as np
from safetensors.torch import save

from gcnsearch.evaluation import scoring
from gcnsearch.nn.network import Network
from gcnsearch.runtime.device import Runtime, derive_seed
from gcnsearch.search.evaluators.base import Evaluator
from gcnsearch.search.evaluators.coverage import generate_coverage_paths, list_supernet_modules
from gcnsearch.search.evaluators.scorer import ScoringJob
from gcnsearch.search.evaluators.trained import TrainingJob, create_trial_recipe
from gcnsearch.search.event_log import EventLog
from gcnsearch.search.jobs import WorkerContext
from gcnsearch.search.strategy import Strategy
from gcnsearch.search.trial import Trial, TrialResult, rank_trials
from gcnsearch.space.architecture import Architecture
from gcnsearch.space.decisions import Point
from gcnsearch.space.space import Space
from gcnsearch.training.distributed import DistributedGroup
from gcnsearch.training.timing import StepTimer
from gcnsearch.training.trainer import Trainer, create_trainer
from gcnsearch.utils import progress

_FINE_TUNING_RATE_FACTOR = 0.3
_STEP_LIMIT_KEY = "supernet step limit"


def create_supernet_trainer(space: Space, worker_context: WorkerContext) -> Trainer:
    recipe = create_trial_recipe(space.resolve({}), space.preset, space.search.shared_epochs)
    runtime = Runtime.choose(worker_context.device, recipe.precision)
    return create_trainer(space, recipe, worker_context.get_folds().train, worker_context.seed, runtime)


def sample_training_path(
    space: Space, sample_point: Callable[[np.random.Generator], Point], seed: int
) -> Architecture:
    """Return the path of one supernet step. In single-path mode, each mixture draws one module by its weights."""
    rng = np.random.default_rng(seed)
    point = dict(sample_point(rng))
    for decision in space.decisions:
        if decision.kind == "mix_of" and space.search.mode == "single_path":
            point[decision.name] = rng.multinomial(1, point[decision.name]).astype(float).tolist()
    return space.resolve(point)


def resolve_shared_candidate(space: Space, point: Point) -> Architecture:
    """Return the architecture to score. A single-path supernet scores a mixture as it would be exported."""
    return space.resolve(point) if space.search.mode == "mixture" else space.resolve_pruned(point)


class SharedEvaluator(Evaluator):
    """Trains the supernet before each population if the strategy steers its training, and otherwise once.

    Attributes:
        cutoff: The elapsed time at which the supernet stops training permanently.
        step_limit: The step at which the cutoff stopped it, or infinity.
    """

    name = "shared"

    def __init__(
        self,
        strategy: Strategy,
        worker_context: WorkerContext,
        event_log: EventLog,
        distributed_group: DistributedGroup,
        worker_count: int,
        first_trial_number: int,
    ) -> None:
        self.space = strategy.space
        self.max_job_size = (
            math.ceil(self.space.search.population / worker_count) if strategy.steers_training else 1
        )
        self.cutoff = math.inf
        self.step_limit: float = event_log.get_recorded(_STEP_LIMIT_KEY) or math.inf
        self.trainer = create_supernet_trainer(self.space, worker_context)
        self._strategy = strategy
        self._worker_context = worker_context
        self._event_log = event_log
        self._distributed_group = distributed_group
        self._first_trial_number = first_trial_number
        self._step_timer = StepTimer()
        self._serialized_weights: bytes | None = None
        self._restore_checkpoint()
        distributed_group.broadcast_trainer(self.trainer, event_log.directory.scratch)

    def resolve_candidate(self, point: Point) -> Architecture:
        return resolve_shared_candidate(self.space, point)

    def get_weights_version(self, proposal_index: int) -> int:
        """Return the step to which the supernet has trained when this proposal is scored."""
        settings = self.space.search
        warmup = settings.warmup if self._strategy.steers_training else 1
        generation_count = math.ceil(settings.shared_trials / settings.population)
        search_fraction = (proposal_index // settings.population + 1) / generation_count
        planned_step = math.ceil((warmup + (1 - warmup) * search_fraction) * self.trainer.total_steps)
        return int(min(self.trainer.total_steps, planned_step, self.step_limit))

    def prepare(self, proposal_index: int) -> None:
        trainer = self.trainer
        target_step = self.get_weights_version(proposal_index)
        if trainer.step >= target_step:
            return
        coverage_step = max(1, math.ceil(self.space.search.warmup * trainer.total_steps))
        with progress.track("Training the supernet", target_step - trainer.step) as advance:
            while trainer.step < min(target_step, self.step_limit):
                is_covered = trainer.step >= coverage_step
                self._train_steps(target_step if is_covered else min(target_step, coverage_step), advance)
                if (
                    self._event_log.get_elapsed_seconds() >= self.cutoff
                    and trainer.step < trainer.total_steps
                ):
                    self.step_limit = self._event_log.get_or_record(_STEP_LIMIT_KEY, lambda: trainer.step)
                if not is_covered and trainer.step in (coverage_step, self.step_limit):
                    self._train_unsampled_modules()
                is_last_step = trainer.step in (trainer.total_steps, self.step_limit)
                self._event_log.directory.save_checkpoint(trainer.state_dict, force=is_last_step)
        self._serialized_weights = None

    def describe_untrained_module(self, point: Point) -> str | None:
        return self.trainer.path_statistics.describe_untrained_module(self.resolve_candidate(point))

    def create_job(self, trials: Sequence[Trial], finished_trials: Sequence[Trial]) -> ScoringJob:
        self._serialized_weights = self._serialized_weights or save(self.trainer.model.network.state_dict())
        return ScoringJob(
            space=self.space,
            run_path=self._event_log.directory.path,
            weights_version=self.trainer.step,
            weights=self._serialized_weights,
            candidates=[self.resolve_candidate(trial.point) for trial in trials],
            reference=self._select_pruning_reference(trials[0].number, finished_trials),
            untrained_reasons=[self.describe_untrained_module(trial.point) for trial in trials],
        )

    def create_fine_tuning_job(self, architecture: Architecture, seed: int) -> TrainingJob:
        """Return a job that trains a candidate from its inherited weights, on the supernet's own fold."""
        recipe = create_trial_recipe(architecture, self.space.preset, self.space.search.inherited_epochs)
        recipe = recipe.model_copy(update={"learning_rate": _FINE_TUNING_RATE_FACTOR * recipe.learning_rate})
        return TrainingJob(
            architecture, recipe, seed, weights=save(self._extract_network(architecture).state_dict())
        )

    def score_standalone(self, architecture: Architecture) -> TrialResult:
        """Score an extracted candidate on every validation clip, with batch norm calibrated on training clips."""
        supernet = self.trainer.model
        folds = self._worker_context.get_folds()
        model = copy.deepcopy(supernet, memo={id(supernet.network): self._extract_network(architecture)})
        scoring.recalibrate_batch_norm(model, folds.train)
        scores = scoring.compute_scores(
            scoring.compute_logits(model, folds.validation), folds.validation.labels
        )
        if not math.isfinite(scores.loss):
            return TrialResult(failure="loss is NaN or infinite")
        return TrialResult(loss=scores.loss, accuracy=scores.accuracy)

    def _restore_checkpoint(self) -> None:
        state = self._event_log.directory.load_checkpoint()
        if not state:
            return
        self.trainer.load_state_dict(state)
        if "paths" not in state:  # release 0.1.0 did not record which modules its steps trained
            self.trainer.path_statistics.step_count = self.trainer.step
            self.trainer.path_statistics.trained_modules.update(list_supernet_modules(self.space))

    def _train_steps(self, target_step: int, advance: Callable[[float], None]) -> None:
        """Train towards `target_step`, but return in time to save a checkpoint and to meet the cutoff."""
        trainer = self.trainer
        started = self._event_log.get_elapsed_seconds()
        step_count = self._step_timer.count_steps_within((self.cutoff - started) / 4)
        steps = range(trainer.step, min(target_step, trainer.step + step_count))
        seeds = [derive_seed(trainer.seed, "path", step) for step in steps]
        paths = [sample_training_path(self.space, self._strategy.training_point, seed) for seed in seeds]
        self._distributed_group.run(trainer, steps.stop, advance, paths)
        self._step_timer.record_steps(len(steps), self._event_log.get_elapsed_seconds() - started)

    def _train_unsampled_modules(self) -> None:
        """Give each module a step before any candidate is scored, so that only a failing one stays untrained."""
        for path in generate_coverage_paths(self.space, self.trainer.path_statistics.trained_modules):
            self._distributed_group.repeat_last_step(self.trainer, path)

    def _select_pruning_reference(
        self, trial_number: int, finished_trials: Sequence[Trial]
    ) -> Architecture | None:
        """Return the best candidate of the previous population, or of all earlier ones if the weights are fixed.

        The trial's own population is excluded, since the number that have finished depends on the workers.
        """
        settings = self.space.search
        if not settings.drops_trailing_candidates:
            return None
        population_start = trial_number - (trial_number - self._first_trial_number) % settings.population
        first_number = population_start - settings.population if self._strategy.steers_training else 0
        ranked = rank_trials(
            trial for trial in finished_trials if first_number <= trial.number < population_start
        )
        return self.resolve_candidate(ranked[0].point) if ranked else None

    def _extract_network(self, architecture: Architecture) -> Network:
        """Return a standalone network with a copy of the candidate's weights."""
        self.trainer.model.network.select(architecture)
        return self.trainer.model.network.extract()
