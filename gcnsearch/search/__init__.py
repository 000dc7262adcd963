"""Architecture search: strategies propose points, evaluators score them, and executors run the jobs."""

from gcnsearch.search.strategy import Strategy
from gcnsearch.search.trial import Trial, rank_trials

__all__ = ["Strategy", "Trial", "rank_trials"]
