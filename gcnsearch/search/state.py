"""The immutable state that each stage of a search receives and returns."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from gcnsearch.search.evaluators.base import Evaluator
from gcnsearch.search.repeated_training import RepeatedResults
from gcnsearch.search.trial import Trial
from gcnsearch.space.architecture import Architecture
from gcnsearch.space.decisions import Point
from gcnsearch.space.space import Space


@dataclass(frozen=True)
class Candidate:
    """A point that could win the search, with its validation results so far."""

    name: str
    point: Point
    results: RepeatedResults = field(default_factory=RepeatedResults)


@dataclass(frozen=True)
class StageResult:
    """The output of a stage that ran a strategy."""

    space: Space  # with the other stages' decisions fixed
    evaluator: Evaluator
    proposal_count: int
    trials: tuple[Trial, ...]
    comparable_trials: tuple[Trial, ...]  # see `TrialLoop.rank_comparable_trials`
    top_candidates: tuple[Candidate, ...]  # best first
    recommendation: Point | None  # see `Strategy.recommend`


@dataclass(frozen=True)
class SearchState:
    """What the stages have decided so far. After the last stage, this is the result of the search."""

    space: Space  # its settings include those that were fitted to a budget
    starting_points: dict[str, Point] = field(default_factory=dict)
    base_point: Point = field(
        default_factory=dict
    )  # the values of the decisions that a stage does not search
    stage_results: tuple[StageResult, ...] = ()
    finalists: tuple[Candidate, ...] = ()
    finalists_inherited_weights: bool = False
    winner: Candidate | None = None
    winner_fold_indices: tuple[int, ...] = (0,)  # the validation fold of each of the winner's results
    truncations: tuple[str, ...] = ()  # the work that was omitted because the budget ran out

    @property
    def proposal_count(self) -> int:
        return sum(result.proposal_count for result in self.stage_results)

    def require_winner(self) -> Candidate:
        assert self.winner, "the last stage selects a winner"
        return self.winner

    def resolve_architecture(self, point: Point) -> Architecture:
        """Return the architecture at `point` as it is exported, with the frame count that the search used."""
        architecture = self.space.resolve_pruned(point)
        return architecture.with_recipe(frames=architecture.resolve_recipe(self.space.preset).frames)

    def with_settings(self, **settings: Any) -> Self:
        """Return a copy in which these fields of `SearchSettings` are replaced."""
        return replace(self, space=self.space.with_search(**settings))

    def with_truncations(self, *descriptions: str) -> Self:
        return replace(self, truncations=(*self.truncations, *descriptions))
