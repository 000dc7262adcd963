"""The contract of a search strategy."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from gcnsearch.search.trial import Trial
from gcnsearch.space.decisions import Point
from gcnsearch.space.space import Space
from gcnsearch.utils import registry
from gcnsearch.utils.option_names import format_option
from gcnsearch.utils.plugin_options import validate_options
from gcnsearch.utils.yaml_file import Node


class Strategy(registry.Plugin, ABC):
    """Proposes points of a space, and learns from their losses. It never sees data or weights.

    A subclass declares its options as typed keyword-only parameters of its constructor.

    Args:
        space: The space to search. `space.decisions` lists the open decisions.
        rng: The only source of randomness that a strategy may use. A search resumes by replaying its `ask`
            and `tell` calls, which must lead to the same state.
    """

    group = "strategies"
    steers_training: ClassVar[bool] = False
    """If true, the supernet trains on `training_point` between populations. If false, it trains on uniform
    samples before the first trial, so that all losses are comparable."""

    def __init__(self, space: Space, rng: np.random.Generator) -> None:
        self.space = space
        self.rng = rng

    @abstractmethod
    def ask(self, number: int) -> Point | None:
        """Return the point for trial `number`, or None if a running trial must be told first."""

    def tell(self, trial: Trial) -> None:
        """Receive a finished trial.

        This is called once for each proposal, in any order. `trial.loss` is None if the trial failed. If the
        proposal exceeded a cost limit, `trial.point` is the smaller point that was scored instead.
        """

    def training_point(self, rng: np.random.Generator) -> Point:
        """Return the point at which the supernet takes its next step. Draw from `rng`, and change no state."""
        return {
            decision.name: decision.default if decision.kind == "mix_of" else decision.sample(rng)
            for decision in self.space.decisions
        }

    def recommend(self) -> Point | None:
        """Return the point to export, or None for the trial with the lowest loss."""
        return None


def create_strategy(name: str, space: Space, seed: int) -> Strategy:
    """Create the strategy plugin `name`, with the options under the space's `strategy:` key."""
    plugin = registry.load_plugin(Strategy, name, format_option("strategy"))
    options = validate_options(plugin, space.document.value.get("strategy", Node({}, name)))
    return plugin(space, np.random.default_rng(seed), **options)
