"""The data and the compute resources that the stages of a search use."""

from dataclasses import dataclass

from gcnsearch.search.budget.planner import Planner
from gcnsearch.search.constraints import CostCache
from gcnsearch.search.executors import Executor
from gcnsearch.search.jobs import WorkerContext
from gcnsearch.training.distributed import DistributedGroup


@dataclass(frozen=True)
class SearchContext:
    """A search and its control search share one context."""

    worker_context: WorkerContext
    costs: CostCache
    planner: Planner
    executor: Executor
    # Inline if there is one worker, which would only duplicate the supernet that the driver holds.
    supernet_executor: Executor
    distributed_group: DistributedGroup

    def get_startup_seconds(self, executor: Executor) -> float:
        """Return the estimated delay before `executor` runs its next job."""
        return 0.0 if executor.has_started else self.planner.startup_seconds
