"""The cross-entropy method with importance mixing (Peng, Hong, Chen and Zhao, AAAI 2020)."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat

from gcnsearch.search.strategy import Strategy
from gcnsearch.search.trial import Trial, rank_trials
from gcnsearch.space.decisions import Decision, Point, softmax
from gcnsearch.space.space import Space

Vectors = NDArray[np.float64]

_DEFAULT_LOGIT_BIAS = 2.0  # the initial advantage of a favoured option over the others


@dataclass(frozen=True)
class Gaussian:
    """A Gaussian with a diagonal covariance, over D logits."""

    mean: Vectors
    variance: Vectors

    def sample(self, rng: np.random.Generator, count: int) -> Vectors:
        """Return samples (count, D)."""
        return rng.normal(self.mean, np.sqrt(self.variance), (count, len(self.mean)))

    def compute_log_density(self, samples: Vectors) -> Vectors:
        """Return the log density of each sample, up to a constant that depends only on D."""
        return -0.5 * ((samples - self.mean) ** 2 / self.variance + np.log(self.variance)).sum(-1)

    def refit(self, ranked_samples: Vectors, variance_floor: float) -> "Gaussian":
        """Return the Gaussian fitted to samples (N, D), ordered from best to worst.

        The variance is taken around the old mean, which keeps it large along a direction of steady progress.
        """
        count = len(ranked_samples)
        weights = np.log((1 + count) / np.arange(1, count + 1))
        weights /= weights.sum()
        return Gaussian(
            weights @ ranked_samples, weights @ (ranked_samples - self.mean) ** 2 + variance_floor
        )


def mix_by_importance(samples: Vectors, old: Gaussian, new: Gaussian, rng: np.random.Generator) -> Vectors:
    """Convert a population drawn from `old` into one that follows `new`, reusing as many samples as possible."""

    def accept_samples(candidates: Vectors, numerator: Gaussian, denominator: Gaussian) -> NDArray[np.bool_]:
        """Return True for each candidate with probability min(1, numerator / denominator)."""
        log_ratio = numerator.compute_log_density(candidates) - denominator.compute_log_density(candidates)
        return -rng.exponential(size=len(candidates)) < log_ratio

    population = samples[accept_samples(samples, new, old)]
    while len(population) < len(samples):
        new_samples = new.sample(rng, len(samples))
        population = np.concatenate([population, new_samples[~accept_samples(new_samples, old, new)]])
    return population[: len(samples)]


class Ceim(Strategy):
    """Cross-entropy method with importance mixing, over a Gaussian of logits (Peng et al., 2020).

    Args:
        parents: The fraction of a population to which the Gaussian is refitted.
        variance: The initial variance of each logit.
        floor: The amount that each refit adds to the variance.
    """

    steers_training = True

    def __init__(
        self,
        space: Space,
        rng: np.random.Generator,
        *,
        parents: Annotated[float, Field(gt=0, le=1)] = 0.5,
        variance: PositiveFloat = 1.0,
        floor: Annotated[NonNegativeFloat, Field(ge=1e-12)] = 1e-3,
    ) -> None:
        super().__init__(space, rng)
        priors = [_create_prior(decision, variance) for decision in space.decisions]
        self.gaussian = Gaussian(
            np.concatenate([prior.mean for prior in priors]),
            np.concatenate([prior.variance for prior in priors]),
        )
        self._parent_fraction = parents
        self._variance_floor = floor
        self._decision_offsets = np.cumsum([len(prior.mean) for prior in priors])[:-1]
        self._population = self.gaussian.sample(rng, space.search.population)
        self._row_by_trial_number: dict[int, int] = {}
        self._finished_trials: list[Trial] = []  # of the current population
        self._has_refitted = False

    def ask(self, number: int) -> Point | None:
        row = len(self._row_by_trial_number)
        if row == len(self._population):
            return None
        self._row_by_trial_number[number] = row
        return self._decode_point(self._population[row])

    def tell(self, trial: Trial) -> None:
        self._finished_trials.append(trial)
        if len(self._finished_trials) < len(self._population):
            return
        parent_count = max(1, round(self._parent_fraction * len(self._population)))
        parents = rank_trials(self._finished_trials)[:parent_count]
        if parents:
            rows = [self._row_by_trial_number[parent.number] for parent in parents]
            previous = self.gaussian
            self.gaussian = previous.refit(self._population[rows], self._variance_floor)
            self._population = mix_by_importance(self._population, previous, self.gaussian, self.rng)
            self._has_refitted = True
        else:
            self._population = self.gaussian.sample(self.rng, len(self._population))
        self._row_by_trial_number = {}
        self._finished_trials = []

    def training_point(self, rng: np.random.Generator) -> Point:
        """Return the mean for mixtures, and a sample for the other decisions."""
        mean = self._decode_point(self.gaussian.mean)
        sample = self._decode_point(self.gaussian.sample(rng, 1)[0])
        return {
            decision.name: mean[decision.name] if decision.kind == "mix_of" else sample[decision.name]
            for decision in self.space.decisions
        }

    def recommend(self) -> Point | None:
        return self._decode_point(self.gaussian.mean) if self._has_refitted else None

    def _decode_point(self, logits: Vectors) -> Point:
        parts = np.split(logits, self._decision_offsets)
        return {
            decision.name: _decode_value(decision, part)
            for decision, part in zip(self.space.decisions, parts, strict=True)
        }


def _create_prior(decision: Decision, variance: float) -> Gaussian:
    """Return the initial distribution of a decision's logits: zero-mean, or biased towards a favoured default."""
    size = len(decision.options) or 1
    mean = np.zeros(size)
    if decision.has_explicit_default:
        match decision.kind:
            case "range":
                position = min(max(decision.value_to_position(decision.default), 0.05), 0.95)
                mean[0] = NormalDist().inv_cdf(position)
                variance /= _DEFAULT_LOGIT_BIAS**2
            case "one_of":
                mean[decision.default] = _DEFAULT_LOGIT_BIAS
            case "any_of":  # the bias grows with the size, so that a sample flips about one option at most
                bias = max(_DEFAULT_LOGIT_BIAS / 2, NormalDist().inv_cdf(1 - 1 / (size + 1)))
                mean = np.where(decision.default, bias, -bias)
            case "mix_of":
                mean = _DEFAULT_LOGIT_BIAS * (np.array(decision.default, dtype=bool) - 0.5)
    return Gaussian(mean, np.full(size, variance))


def _decode_value(decision: Decision, logits: Vectors) -> Any:
    match decision.kind:
        case "mix_of":
            return softmax(logits.tolist())
        case "one_of":
            return int(logits.argmax())
        case "any_of":
            return (logits > 0).tolist()
        case "range":
            return decision.position_to_value(NormalDist().cdf(logits[0]))
