"""Scoring candidates with a supernet's weights, and pruning those that clearly trail a reference."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load
from torch import Tensor
from torch.nn.functional import cross_entropy

from gcnsearch.data.splits import Folds
from gcnsearch.evaluation import scoring
from gcnsearch.models.model import Model, Signature
from gcnsearch.runtime.device import Runtime
from gcnsearch.search.jobs import Heartbeat, Job, WorkerContext
from gcnsearch.search.trial import TrialResult
from gcnsearch.space.architecture import Architecture
from gcnsearch.space.space import Space

_MIN_BATCH_SIZE = 16
_TARGET_BATCH_COUNT = 8  # a candidate can be pruned after each batch
_PRUNING_MARGIN = 1.0  # in standard errors of the paired loss difference


class Scorer:
    """Scores candidates by their loss, all on the same validation batches.

    Each batch is normalised by the statistics that the candidate itself produces on it. So no candidate
    is scored with another's batch-norm statistics, and none needs a second pass.
    """

    def __init__(self, space: Space, folds: Folds, device: str) -> None:
        recipe = space.resolve({}).resolve_recipe(space.preset)
        self.runtime = Runtime.choose(device, recipe.precision)
        with self.runtime.use_seed(0):
            self.model = Model(space, recipe, Signature.from_clips(folds.train)).to(self.runtime.device)
        clips = scoring.sample_clips(folds.validation, space.search.validation_clips)
        batch_size = int(
            np.clip(math.ceil(len(clips) / _TARGET_BATCH_COUNT), _MIN_BATCH_SIZE, scoring.BATCH_SIZE)
        )
        self._batches = list(scoring.iterate_preprocessed_batches(self.model, clips, batch_size))
        self._labels = torch.from_numpy(clips.labels)
        self._weights_version: object = None
        self._reference: Architecture | None = None
        self._reference_losses: Tensor | None = None

    @property
    def batch_count(self) -> int:
        return len(self._batches)

    @property
    def pruned_trial_fraction(self) -> float:
        """A rough estimate of the mean fraction of the batches that a candidate runs when pruning is on."""
        return (1 + 0.4 * (self.batch_count - 1)) / self.batch_count

    def run_first_batch(self, candidate: Architecture) -> None:
        """Do one of the `batch_count` equal parts of scoring `candidate`, to time it."""
        with scoring.use_batch_statistics(self.model.network, self.runtime):
            next(self._accumulate_logits(candidate))

    def load_weights(self, version: object, weights: bytes) -> None:
        """Load a serialised state dict, unless `version` is already loaded."""
        if version != self._weights_version:
            self.model.network.load_state_dict(load(weights))
            self._weights_version = version
            self._reference_losses = None

    def score(self, candidate: Architecture, reference: Architecture | None = None) -> TrialResult:
        """Score `candidate`, pruning it if it trails `reference` after a batch.

        A pruned candidate's loss is the reference's loss on all clips, plus their difference on the clips so far.
        """
        with scoring.use_batch_statistics(self.model.network, self.runtime):
            reference_losses = self._get_reference_losses(reference) if reference else None
            for logits in self._accumulate_logits(candidate):
                if reference_losses is None or len(logits) >= len(reference_losses):
                    continue
                differences = self._compute_losses(logits) - reference_losses[: len(logits)]
                if differences.mean() > _PRUNING_MARGIN * differences.std() / math.sqrt(len(differences)):
                    loss = float(reference_losses.mean() + differences.mean())
                    return replace(self._create_result(logits), loss=loss, stopped=True)
        return self._create_result(logits)

    def _create_result(self, logits: Tensor) -> TrialResult:
        scores = scoring.compute_scores(logits, self._labels[: len(logits)].numpy())
        return TrialResult(loss=scores.loss, accuracy=scores.accuracy)

    def _get_reference_losses(self, reference: Architecture) -> Tensor | None:
        if self._reference_losses is None or self._reference != reference:
            self._reference = reference
            self._reference_losses = None
            with suppress(Exception):  # a reference that fails with these weights only disables pruning
                *_, logits = self._accumulate_logits(reference)
                self._reference_losses = self._compute_losses(logits)
        return self._reference_losses

    def _compute_losses(self, logits: Tensor) -> Tensor:
        return cross_entropy(logits, self._labels[: len(logits)], reduction="none")

    def _accumulate_logits(self, candidate: Architecture) -> Iterator[Tensor]:
        """After each batch, yield the logits (clips so far, classes)."""
        self.model.network.select(candidate)
        logits = []
        for batch in self._batches:
            logits.append(self.model.network(batch).float().cpu())
            yield torch.cat(logits)


@dataclass(frozen=True, eq=False)
class ScoringJob(Job):
    space: Space
    run_path: Path
    weights_version: int
    weights: bytes
    candidates: Sequence[Architecture]
    reference: Architecture | None  # see `Scorer.score`
    untrained_reasons: Sequence[str | None]  # for each candidate, why it must not be ranked

    def __len__(self) -> int:
        return len(self.candidates)

    def score(self, index: int, worker_context: WorkerContext, heartbeat: Heartbeat) -> TrialResult:
        cache_key = ("scorer", self.run_path)
        if cache_key not in worker_context.cache:
            worker_context.cache[cache_key] = Scorer(
                self.space, worker_context.get_folds(), worker_context.device
            )
        scorer: Scorer = worker_context.cache[cache_key]
        scorer.load_weights(self.weights_version, self.weights)
        # An untrained candidate is scored too, since an error of its own is the more direct reason.
        result = scorer.score(self.candidates[index], self.reference)
        reason = self.untrained_reasons[index]
        return TrialResult(failure=reason) if reason and math.isfinite(result.loss or 0) else result
