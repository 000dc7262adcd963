"""Running the stages of a search in order."""

from collections.abc import Sequence

from gcnsearch.search.stages.base import Stage
from gcnsearch.search.state import SearchState
from gcnsearch.space.space import Space


class SearchRunner:
    """Passes an immutable state through `stages`. Each stage skips the work that the event log already holds."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self._stages = stages

    def run(self, space: Space) -> SearchState:
        state = SearchState(space)
        for stage in self._stages:
            state = stage.run(state)
        return state
