"""The last stage: selecting a winner if the finalists gave none."""

from dataclasses import replace

from gcnsearch.search.repeated_training import RepeatedResults
from gcnsearch.search.stages.base import Stage
from gcnsearch.search.state import SearchState
from gcnsearch.utils.errors import InputError


class FallbackStage(Stage):
    """Selects the best candidate of the last strategy stage that also works as a standalone network."""

    def run(self, state: SearchState) -> SearchState:
        if state.winner:
            return state
        last_stage = state.stage_results[-1]
        failures = []
        for candidate in last_stage.top_candidates:
            if result := last_stage.evaluator.score_standalone(state.resolve_architecture(candidate.point)):
                candidate = replace(candidate, results=RepeatedResults((result,)))
            if candidate.results.losses:
                return replace(state, winner=candidate)
            failures.append(candidate.results.failure)
        raise InputError(f"every candidate failed: {failures[0]}", location=self.event_log.directory.path)
