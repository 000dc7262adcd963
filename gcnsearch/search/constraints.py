"""Measuring the costs of candidates, and keeping candidates within the cost limits."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from gcnsearch.models.model import Model, Signature
from gcnsearch.nn.cost import count_flops, count_parameters, measure_latency
from gcnsearch.nn.slots import PLUGIN_CHECK_HINT
from gcnsearch.space.architecture import Architecture
from gcnsearch.space.decisions import Decision, Point
from gcnsearch.space.settings import Cost
from gcnsearch.space.space import Space
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option

_SHRINK_STEP_COUNT = 6


class CostCache:
    """Call it with an architecture and a cost name. Each cost is counted or measured once."""

    def __init__(self, signature: Signature, preset: str, device: str) -> None:
        self._signature = signature
        self._preset = preset
        self._device = device
        self._values: dict[tuple[str, Cost], float] = {}

    def __call__(self, architecture: Architecture, cost: Cost) -> float:
        if cost == "flops_per_person":
            return self(architecture, "flops") / self._signature.people
        key = (architecture.key, cost)
        if key not in self._values:
            with torch.random.fork_rng(devices=[]):
                model = Model(architecture, architecture.resolve_recipe(self._preset), self._signature)
                try:
                    self._values[key] = self._measure_cost(model, cost)
                except Exception as error:
                    raise InputError(f"the network cannot run: {error!r}", PLUGIN_CHECK_HINT) from error
        return self._values[key]

    def _measure_cost(self, model: Model, cost: Cost) -> float:
        if cost == "parameters":
            return count_parameters(model)
        if cost == "flops":
            return count_flops(model.network, model.recipe.frames)
        signature = self._signature
        clip = torch.rand(
            1, len(signature.channels), model.recipe.frames, len(signature.layout), signature.people
        )
        return measure_latency(model.to(self._device), clip.to(self._device))


class Constraints:
    """Shrinks a point that exceeds a cost limit, so that every trial is spent on a candidate that could win.

    Args:
        space: The space, whose `search.limit` holds the limits.
        costs: Measures the costs.
        start: The point from which to look for one within the limits. By default, the space's defaults.

    Raises:
        InputError: If no point within the limits is found.
    """

    def __init__(self, space: Space, costs: CostCache, start: Point | None = None) -> None:
        self.space = space
        self.costs = costs
        self._limits = space.search.limit
        self._feasible_point = self._find_feasible_point({**space.get_default_point(), **(start or {})})

    def shrink_to_limits(self, point: Point, rng: np.random.Generator) -> Point:
        """Replace values of `point` by those of a feasible point, a few at a time, until it meets the limits."""
        if not self._limits:
            return point
        feasible_point = self._feasible_point
        names = rng.permutation(
            [name for name, value in point.items() if value != feasible_point[name]]
        ).tolist()
        for replaced_count in np.unique(np.linspace(0, len(names), _SHRINK_STEP_COUNT + 1).astype(int)):
            shrunk_point = {**point, **{name: feasible_point[name] for name in names[:replaced_count]}}
            if self._compute_cost_ratio(shrunk_point) <= 1:
                break
        return shrunk_point

    def _compute_cost_ratio(self, point: Point) -> float:
        """Return the largest ratio of a cost to its limit."""
        architecture = self.space.resolve_pruned(point)
        return max(self.costs(architecture, cost) / limit for cost, limit in self._limits.items())

    def _find_feasible_point(self, point: dict[str, Any]) -> Point:
        """Return the first point within the limits that coordinate descent from `point` reaches."""
        if not self._limits:
            return point
        # Ranges come first: widths and depths remove most of a cost in a few steps.
        decisions = sorted(self.space.decisions, key=lambda decision: decision.kind != "range")
        ratio = self._compute_cost_ratio(point)
        while ratio > 1:
            previous_ratio = ratio
            for decision in decisions:
                if ratio <= 1:
                    break
                for value in _generate_cheap_values(decision):
                    new_ratio = self._compute_cost_ratio(point | {decision.name: value})
                    if new_ratio < ratio:
                        point[decision.name] = value
                        ratio = new_ratio
            if ratio == previous_ratio:
                raise self._create_infeasible_error(point)
        return point

    def _create_infeasible_error(self, cheapest_point: Point) -> InputError:
        architecture = self.space.resolve_pruned(cheapest_point)
        costs = {cost: self.costs(architecture, cost) for cost in self._limits}
        return InputError(
            f"no network of {self.space.name} meets the limit: {_format_costs(self._limits)}",
            f"The cheapest found has {_format_costs(costs)}. Raise the limit, or search a smaller space.",
            format_option("limit"),
        )


def _generate_cheap_values(decision: Decision) -> Iterator[Any]:
    """Yield the values among which the decision's cheapest is likely to be."""
    option_count = len(decision.options)
    match decision.kind:
        case "range":
            yield from (decision.low, decision.high)
        case "one_of":
            yield from range(option_count)
        case "any_of":
            yield [False] * option_count
        case "mix_of":
            yield from np.eye(option_count).tolist()


def _format_costs(costs: Mapping[Cost, float]) -> str:
    return ", ".join(
        f"latency {1e3 * value:.3g} ms" if cost == "latency" else f"{value:,.0f} {cost.replace('_', ' ')}"
        for cost, value in costs.items()
    )
