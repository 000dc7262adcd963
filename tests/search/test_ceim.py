from functools import cache

import numpy as np
import pytest
from scipy import stats

from gcnsearch import load_space
from gcnsearch.search import Trial
from gcnsearch.search.strategies.ceim import Ceim, Gaussian, mix_by_importance
from gcnsearch.search.strategies.random import RandomSearch


@cache
def load_paper_space(population):
    return load_space("nas_gcn.yaml", "paper", {"population": population})


def simulate_search(strategy, population, generations, noise, seed, **options):
    """Return the true score of the strategy's final point, where the uniform mixture has 0 and the optimum 1."""
    space = load_paper_space(population)
    rng = np.random.default_rng(seed)
    utility = rng.random((10, 8))
    uniform_score = utility.mean()
    optimum_gain = utility.max(1).mean() - uniform_score

    def compute_true_score(point):
        return (np.vdot(list(point.values()), utility) / len(utility) - uniform_score) / optimum_gain

    proposer = strategy(space, rng, **options)
    trials = []
    for number in range(population * generations):
        point = proposer.ask(number)
        trials.append(
            Trial(number=number, point=point, loss=-compute_true_score(point) - noise * rng.normal())
        )
        proposer.tell(trials[-1])
    return compute_true_score(proposer.recommend() or min(trials, key=lambda trial: trial.loss).point)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("strategy", "population", "generations", "options", "expected"),
    [
        (Ceim, 50, 40, {"parents": 1}, (0.92, 0.71)),
        (Ceim, 50, 40, {}, (0.95, 0.76)),
        (Ceim, 50, 40, {"variance": 1e-3}, (0.57, 0.04)),
        (Ceim, 16, 15, {}, (0.66, 0.47)),
        (RandomSearch, 50, 40, {}, (0.51, 0.42)),
    ],
)
@pytest.mark.parametrize("noisy", [False, True])
def test_simulation_matches_reference_scores(strategy, population, generations, options, expected, noisy):
    scores = [
        simulate_search(strategy, population, generations, 0.1 * noisy, seed, **options) for seed in range(10)
    ]
    print(f"mean {np.mean(scores):.3f}, standard error {stats.sem(scores):.3f}")
    # Both figures are means of ten seeds, and the expected one is rounded.
    assert abs(np.mean(scores) - expected[noisy]) < 3 * np.sqrt(2) * stats.sem(scores) + 0.005


def test_importance_mixing_follows_new_distribution():
    rng = np.random.default_rng(0)
    old = Gaussian(np.zeros(3), np.ones(3))
    new = Gaussian(np.array([0.5, -0.3, 0.0]), np.array([0.6, 1.5, 1.0]))
    samples = old.sample(rng, 20_000)
    mixed = mix_by_importance(samples, old, new, rng)
    standard = (mixed - new.mean) / np.sqrt(new.variance)
    assert min(stats.kstest(axis, "norm").pvalue for axis in standard.T) > 0.01
    assert stats.kstest((standard**2).sum(1), stats.chi2(3).cdf).pvalue > 0.01
    assert 0.5 < np.isin(mixed[:, 0], samples[:, 0]).mean() < 0.9


def test_refit_takes_variance_around_old_mean():
    refitted = Gaussian(np.zeros(1), np.ones(1)).refit(np.array([[2.0], [1.0]]), variance_floor=0.001)
    first = np.log(3) / (np.log(3) + np.log(1.5))
    assert refitted.mean == pytest.approx(2 * first + (1 - first))
    assert refitted.variance == pytest.approx(4 * first + (1 - first) + 0.001)
