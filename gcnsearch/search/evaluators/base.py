"""The contract of an evaluator."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from gcnsearch.search.jobs import Job
from gcnsearch.search.trial import Trial, TrialResult
from gcnsearch.space.architecture import Architecture
from gcnsearch.space.decisions import Point
from gcnsearch.space.space import Space


class Evaluator(ABC):
    """Turns proposals into jobs. It lives in the driver process, and its jobs run in any process."""

    name: str  # of its stage, as it is logged
    space: Space
    max_job_size = 1  # the number of candidates that one job may hold

    @abstractmethod
    def create_job(self, trials: Sequence[Trial], finished_trials: Sequence[Trial]) -> Job:
        """Return the job that scores `trials`."""

    def resolve_candidate(self, point: Point) -> Architecture:
        """Return the architecture that is scored for `point`."""
        return self.space.resolve_pruned(point)

    def get_weights_version(self, proposal_index: int) -> int:
        """Losses are comparable, and a repeated candidate reuses its loss, only within one version."""
        return 0

    def prepare(self, proposal_index: int) -> None:  # noqa: B027
        """Update the weights before the strategy is asked for this proposal."""

    def describe_untrained_module(self, point: Point) -> str | None:
        """Return why `point` must not be ranked with this evaluator's weights, or None."""
        return None

    def score_standalone(self, architecture: Architecture) -> TrialResult | None:
        """Return the score of a candidate as a model of its own, or None if its trial already gave that."""
        return None
