"""The contract of a stage."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from gcnsearch.runtime.device import derive_seed
from gcnsearch.search.budget.allocator import BudgetAllocator
from gcnsearch.search.context import SearchContext
from gcnsearch.search.evaluators.trained import TrainingJob, create_trial_recipe
from gcnsearch.search.event_log import EventLog
from gcnsearch.search.state import SearchState
from gcnsearch.space.architecture import Architecture
from gcnsearch.storage.records import SearchRecord


class Stage(ABC):
    """One step of a search. It logs each result and each timing-dependent value, so that a resume repeats it."""

    def __init__(self, context: SearchContext, event_log: EventLog, allocator: BudgetAllocator) -> None:
        self.context = context
        self.event_log = event_log
        self.allocator = allocator
        self.record = event_log.directory.require_record(SearchRecord)

    @abstractmethod
    def run(self, state: SearchState) -> SearchState:
        """Return `state`, updated with this stage's results."""

    def create_fold_jobs(
        self, architectures: Sequence[Architecture], epochs: float, fold_index: int
    ) -> list[TrainingJob]:
        """Return a job for each architecture, all with the same validation fold and seed."""
        seed = derive_seed(self.record.seed, "turn", fold_index)
        return [
            TrainingJob(
                architecture, create_trial_recipe(architecture, self.record.preset, epochs), seed, fold_index
            )
            for architecture in architectures
        ]
