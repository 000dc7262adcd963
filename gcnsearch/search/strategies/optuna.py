"""Strategies that use Optuna's samplers, on an in-memory study."""

from abc import abstractmethod
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from gcnsearch.search.optuna_encoding import create_distributions, create_study, decode_parameters
from gcnsearch.search.strategy import Strategy
from gcnsearch.search.trial import Trial
from gcnsearch.space.decisions import Decision, Point
from gcnsearch.space.space import Space


class _OptunaStrategy(Strategy):
    def __init__(self, space: Space, rng: np.random.Generator) -> None:
        super().__init__(space, rng)
        self.study = create_study(space, self.create_sampler(int(rng.integers(2**31))))
        self._running_trials: dict[int, optuna.Trial] = {}

    @abstractmethod
    def create_sampler(self, seed: int) -> optuna.samplers.BaseSampler: ...

    def ask(self, number: int) -> Point:
        trial = self._running_trials[number] = self.study.ask()
        point = dict(self.space.get_default_point())

        def choose_value(decision: Decision) -> Any:
            parameters = [_suggest_parameter(trial, *item) for item in create_distributions(decision).items()]
            point[decision.name] = decode_parameters(decision, parameters)
            return point[decision.name]

        self.space.build(choose_value)
        return point

    def tell(self, trial: Trial) -> None:
        optuna_trial = self._running_trials.pop(trial.number)
        if trial.loss is None:
            self.study.tell(optuna_trial, state=optuna.trial.TrialState.FAIL)
        else:
            self.study.tell(optuna_trial, trial.values)


class Tpe(_OptunaStrategy):
    """Optuna's tree-structured Parzen estimator (Bergstra et al., NeurIPS 2011). Its first population is random."""

    def create_sampler(self, seed: int) -> optuna.samplers.BaseSampler:
        startup_count = self.space.search.population
        return optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=startup_count, multivariate=True, constant_liar=True
        )


class Nsga2(_OptunaStrategy):
    """Optuna's NSGA-II, a genetic algorithm for several objectives (Deb et al., 2002)."""

    def create_sampler(self, seed: int) -> optuna.samplers.BaseSampler:
        return optuna.samplers.NSGAIISampler(seed=seed, population_size=self.space.search.population)


def _suggest_parameter(trial: optuna.Trial, name: str, distribution: BaseDistribution) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        return trial.suggest_categorical(name, distribution.choices)
    if isinstance(distribution, IntDistribution):
        return trial.suggest_int(name, distribution.low, distribution.high, step=distribution.step)
    assert isinstance(distribution, FloatDistribution)
    return trial.suggest_float(
        name, distribution.low, distribution.high, step=distribution.step, log=distribution.log
    )
