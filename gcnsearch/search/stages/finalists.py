"""The stage that trains the best candidates of all stages on equal terms, and selects the winner."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from statistics import mean
from typing import Any

from gcnsearch.runtime.device import derive_seed
from gcnsearch.search.evaluators.shared import SharedEvaluator
from gcnsearch.search.paired_difference import PairedDifference
from gcnsearch.search.repeated_training import create_validation_sets, run_repeats
from gcnsearch.search.stages.base import Stage
from gcnsearch.search.state import Candidate, SearchState
from gcnsearch.space.architecture import Architecture

log = logging.getLogger(__name__)


class FinalistStage(Stage):
    """Leaves the state without a winner if no finalist could be trained."""

    name = "finalists"

    def run(self, state: SearchState) -> SearchState:
        finalists = _select_finalists(state)
        architectures = [state.resolve_architecture(finalist.point) for finalist in finalists]
        state = state.with_settings(**self._fit_settings(state, architectures))
        settings = state.space.search
        if not settings.finalists:
            log.info("The budget leaves no time to train finalists.")
            return state

        if supernet := _find_supernet_to_inherit(state):
            executor = self.context.supernet_executor
            fold_indices = [0] * settings.finalist_repeats  # the supernet has trained on every other fold
            seeds = [
                derive_seed(self.record.seed, "inherited", repeat) for repeat in range(len(fold_indices))
            ]
            jobs = [
                [supernet.create_fine_tuning_job(architecture, seed) for architecture in architectures]
                for seed in seeds
            ]
        else:
            executor = self.context.executor
            fold_indices = self.context.worker_context.select_unused_folds(settings.finalist_repeats)
            jobs = [
                self.create_fold_jobs(architectures, settings.finalist_epochs, index)
                for index in fold_indices
            ]
        results = run_repeats(
            "Training finalists", jobs, executor, self.event_log, self.allocator.get_cutoff()
        )

        repeat_count = len(results[0].repeats)
        if repeat_count < len(jobs):
            state = state.with_truncations(f"the finalists completed {repeat_count} of {len(jobs)} repeats")
            if not repeat_count:
                return state.with_settings(finalists=0)
            state = state.with_settings(finalist_repeats=repeat_count)
        if all(result.failure for result in results):
            log.warning("Every finalist failed: %s", results[0].failure)
            return state
        state = replace(
            state,
            finalists=tuple(
                replace(finalist, results=result) for finalist, result in zip(finalists, results, strict=True)
            ),
            finalists_inherited_weights=supernet is not None,
            winner_fold_indices=tuple(fold_indices[:repeat_count]),
        )
        return replace(state, winner=self._select_winner(state))

    def _fit_settings(self, state: SearchState, architectures: Sequence[Architecture]) -> dict[str, Any]:
        if not self.allocator.is_pending(self.name):
            return self.allocator.fit_settings(self.name, lambda: {"finalists": 0})
        seconds = self.allocator.allocate(self.name) - self.context.get_startup_seconds(self.context.executor)
        return self.allocator.fit_settings(
            self.name, lambda: self.context.planner.fit_finalists(state.space, architectures, seconds)
        )

    def _select_winner(self, state: SearchState) -> Candidate:
        """Return the finalist with the fewest FLOPs among those within a standard error of the lowest loss."""
        ranked = [finalist for finalist in state.finalists if not finalist.results.failure]
        ranked.sort(key=lambda finalist: mean(finalist.results.losses))  # so that loss breaks a tie in FLOPs
        validation_sets = create_validation_sets(self.context.worker_context, state.winner_fold_indices)

        def is_tied_with_best(finalist: Candidate) -> bool:
            difference = PairedDifference.from_results(
                finalist.results, ranked[0].results, validation_sets, "loss"
            )
            return difference.mean <= (difference.error if difference.pair_count > 1 else 0)

        return min(
            filter(is_tied_with_best, ranked),
            key=lambda finalist: self.context.costs(state.resolve_architecture(finalist.point), "flops"),
        )


def _select_finalists(state: SearchState) -> list[Candidate]:
    """Return the starting points, then the stages' top candidates taken alternately, last stage first."""
    rankings = [result.top_candidates for result in reversed(state.stage_results)]
    interleaved = filter(None, chain.from_iterable(zip_longest(*rankings)))
    top_candidates = _deduplicate(state, interleaved)[: state.space.search.finalists]
    starting_points = [Candidate(name, point) for name, point in state.starting_points.items()]
    return _deduplicate(state, [*starting_points, *top_candidates])


def _deduplicate(state: SearchState, candidates: Iterable[Candidate]) -> list[Candidate]:
    """Return the first candidate of each distinct architecture."""
    unique: dict[str, Candidate] = {}
    for candidate in candidates:
        unique.setdefault(state.resolve_architecture(candidate.point).key, candidate)
    return list(unique.values())


def _find_supernet_to_inherit(state: SearchState) -> SharedEvaluator | None:
    """Return the supernet if it covers every finalist, since only then is inheriting its weights fair."""
    settings = state.space.search
    evaluator = state.stage_results[0].evaluator
    if isinstance(evaluator, SharedEvaluator) and settings.inherited_epochs and not settings.start_points:
        return evaluator
    return None
