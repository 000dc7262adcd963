"""Representing a space's objectives and decisions in Optuna."""

from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from gcnsearch.space.decisions import Decision
from gcnsearch.space.space import Space


def create_study(
    space: Space, sampler: optuna.samplers.BaseSampler | None = None, name: str | None = None
) -> optuna.Study:
    """Create an in-memory study that minimises the loss and each cost in `space.search.minimise`."""
    optuna.logging.set_verbosity(max(optuna.logging.get_verbosity(), optuna.logging.WARNING))
    directions = [optuna.study.StudyDirection.MINIMIZE] * (1 + len(space.search.minimise))
    return optuna.create_study(sampler=sampler, study_name=name, directions=directions)


def create_distributions(decision: Decision) -> dict[str, BaseDistribution]:
    """Return one distribution for a single value, and one for each option of a subset or a mixture."""
    if decision.kind == "one_of":
        return {decision.name: CategoricalDistribution(_list_unique_labels(decision))}
    if decision.kind == "range":
        if all(type(number) is int for number in (decision.low, decision.high, decision.step)):
            return {
                decision.name: IntDistribution(
                    int(decision.low), int(decision.high), step=int(decision.step or 1)
                )
            }
        return {decision.name: FloatDistribution(decision.low, decision.high, decision.log, decision.step)}
    distribution = (
        CategoricalDistribution([False, True]) if decision.kind == "any_of" else FloatDistribution(0, 1)
    )
    return {f"{decision.name}.{label}": distribution for label in _list_unique_labels(decision)}


def encode_value(decision: Decision, value: Any) -> list[Any]:
    """Return the Optuna parameters of `value`, in the order of `create_distributions`."""
    if decision.kind == "one_of":
        return [_list_unique_labels(decision)[value]]
    return [value] if decision.kind == "range" else value


def decode_parameters(decision: Decision, parameters: Sequence[Any]) -> Any:
    """Invert `encode_value`."""
    match decision.kind:
        case "one_of":
            return _list_unique_labels(decision).index(parameters[0])
        case "range":
            return decision.position_to_value(decision.value_to_position(parameters[0]))
        case "any_of":
            return list(parameters)
        case "mix_of":
            weights = [weight + 1e-9 for weight in parameters]
            return [weight / sum(weights) for weight in weights]


def _list_unique_labels(decision: Decision) -> list[str]:
    options = decision.options
    return [
        f"{label} ({index})" if label in options[:index] else label for index, label in enumerate(options)
    ]
