"""Named decisions: the flat view of a space on which strategies operate."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from numpy.random import Generator

Point = Mapping[str, Any]
"""A value for each decision, by name. `Decision` describes the values."""

DecisionKind = Literal["one_of", "any_of", "mix_of", "range"]

# The standard deviation of a random mixture's logits: large enough that a few options dominate.
RANDOM_LOGIT_DEVIATION = 3.0


@dataclass(frozen=True)
class Decision:
    """One choice of a space.

    The value of a decision in a `Point` depends on its kind:

    - `one_of`: the index of an option.
    - `any_of`: one bool per option.
    - `mix_of`: one weight per option. The weights sum to 1, and a weight of 0 omits the option.
    - `range`: a number from `low` to `high`.

    Attributes:
        name: The choice's `name` in the space file, or else its key path.
        kind: One of the kinds above.
        options: The label of each option. Empty for a range.
        low: The inclusive lower bound of a range.
        high: The inclusive upper bound of a range.
        step: The grid spacing of a range, or None if the range is continuous.
        log: Whether a range has a logarithmic scale.
        default: The value that is used when a point omits this decision.
        favoured: Whether `default` was set explicitly, in which case a strategy should start from it.
        shared: Whether one supernet can contain all the options.
    """

    name: str
    kind: DecisionKind
    options: tuple[str, ...] = ()
    low: float = 0
    high: float = 0
    step: float | None = None
    log: bool = False
    default: Any = None
    has_explicit_default: bool = False
    shared: bool = False

    def position_to_value(self, position: float) -> float:
        """Return the value of a range at `position`, from 0 to 1.

        The values of a grid have equal bins. A continuous value is rounded to three significant digits.
        """
        if self.step:
            value_count = round((self.high - self.low) / self.step) + 1
            index = min(int(position * value_count), value_count - 1)
            return round(self.low + self.step * index, 12)
        if self.log:
            value = self.low * (self.high / self.low) ** position
        else:
            value = self.low + position * (self.high - self.low)
        return min(max(float(f"{value:.3g}"), self.low), self.high)

    def value_to_position(self, value: float) -> float:
        """Return the position of `value` in a range, from 0 to 1. On a grid, that is the centre of its bin."""
        if self.step:
            return (value - self.low + self.step / 2) / (self.high - self.low + self.step)
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def contains_value(self, value: Any) -> bool:
        """Return whether `value` is a number within the bounds of a range, and on its grid if it has one."""
        if type(value) not in (int, float) or not self.low <= value <= self.high:
            return False
        return not self.step or self.position_to_value(self.value_to_position(value)) == value

    def sample(self, rng: "Generator") -> Any:
        """Draw a random value from `rng`."""
        match self.kind:
            case "one_of":
                return int(rng.integers(len(self.options)))
            case "any_of":
                return (rng.random(len(self.options)) < 0.5).tolist()
            case "mix_of":
                return softmax(rng.normal(0, RANDOM_LOGIT_DEVIATION, len(self.options)).tolist())
            case "range":
                return self.position_to_value(rng.random())


Chooser = Callable[[Decision], Any]
"""Returns the value of a decision."""


def softmax(logits: Sequence[float]) -> list[float]:
    max_logit = max(logits)
    weights = [math.exp(logit - max_logit) for logit in logits]
    return [weight / sum(weights) for weight in weights]


def prune_mixture(weights: Sequence[float]) -> list[float]:
    """Zero the weights that do not exceed the uniform weight, except for the largest, and renormalise.

    This is the export rule of GCN-NAS.
    """
    largest_index = max(range(len(weights)), key=weights.__getitem__)
    threshold = sum(weights) / len(weights) + 1e-9
    pruned_weights = [
        weight if weight > threshold or index == largest_index else 0.0
        for index, weight in enumerate(weights)
    ]
    return [weight / sum(pruned_weights) for weight in pruned_weights]
