"""The files and the summary of a finished search."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

from gcnsearch.evaluation.metrics import compute_accuracy_interval
from gcnsearch.evaluation.sampling_error import ValidationSets
from gcnsearch.search.constraints import CostCache
from gcnsearch.search.context import SearchContext
from gcnsearch.search.evaluators.shared import SharedEvaluator
from gcnsearch.search.event_log import EventLog
from gcnsearch.search.paired_difference import PairedDifference
from gcnsearch.search.repeated_training import create_validation_sets
from gcnsearch.search.state import Candidate, SearchState, StageResult
from gcnsearch.search.summary import CandidateSummary, FrontEntry, SearchSummary
from gcnsearch.search.trial import find_pareto_front
from gcnsearch.space.architecture import SHARED_SLOTS, Architecture
from gcnsearch.space.decisions import Point
from gcnsearch.space.loading import BEST_FILE, load_architecture
from gcnsearch.space.settings import Cost
from gcnsearch.space.space import Space
from gcnsearch.storage.run_directory import PLAN_FILE
from gcnsearch.training.path_statistics import PathStatistics
from gcnsearch.utils import yaml_file
from gcnsearch.utils.files import write_text

_FRONT_DIRECTORY = "front"
_REPORTED_COSTS: tuple[Cost, ...] = ("parameters", "flops")


@dataclass(frozen=True)
class SearchResult:
    """A finished search.

    Attributes:
        run: The run directory.
        details: The content of its `result.json`.
    """

    run: Path
    details: dict[str, Any]

    @property
    def best(self) -> Path:
        """The winner's architecture file."""
        return self.run / BEST_FILE

    @property
    def architecture(self) -> Architecture:
        """The winner."""
        return load_architecture(self.best)

    @property
    def validation_accuracy(self) -> float:
        """The winner's mean accuracy on the validation clips that selected it."""
        return self.details["validation_accuracy"]

    def summary(self) -> dict[str, Any]:
        """Return the object that `gcnsearch run --json` prints."""
        front = [entry | {"file": str(self.run / entry["file"])} for entry in self.details["front"]]
        return {"run": str(self.run), "best": str(self.best), **self.details, "front": front}


def write_results(state: SearchState, context: SearchContext, event_log: EventLog) -> SearchSummary:
    """Write the winner, the fitted plan and the Pareto front, and return the summary."""
    directory = event_log.directory
    winner = state.require_winner()
    write_text(directory.path / PLAN_FILE, yaml_file.dump(state.space.to_data()))
    write_text(directory.path / BEST_FILE, state.resolve_architecture(winner.point).to_yaml())

    worker_context = context.worker_context
    folds = [worker_context.get_folds(index) for index in state.winner_fold_indices]
    validation_sets = create_validation_sets(worker_context, state.winner_fold_indices)
    accuracy = mean(winner.results.accuracies)
    sample_size = validation_sets.effective_clip_count
    trials = [trial for stage in state.stage_results for trial in stage.trials]
    last_stage = state.stage_results[-1]
    supernet = last_stage.evaluator if isinstance(last_stage.evaluator, SharedEvaluator) else None
    path_statistics = supernet.trainer.path_statistics if supernet else PathStatistics()
    return SearchSummary(
        data_name=directory.record.data.name,
        is_synthetic=directory.record.data.synthetic,
        trial_count=len(trials),
        failed_trial_count=sum(trial.loss is None and not trial.cancelled for trial in trials),
        pruned_trial_count=sum(trial.stopped for trial in trials),
        budget_truncations=list(state.truncations),
        supernet_step_count=path_statistics.step_count,
        failed_supernet_step_count=path_statistics.failure_counts.total(),
        supernet_failures=dict(path_statistics.failure_counts.most_common()),
        validation_accuracy=accuracy,
        validation_accuracy_interval=compute_accuracy_interval(round(accuracy * sample_size), sample_size),
        validation_loss=mean(winner.results.losses),
        validation_clip_count=len({record.digest for fold in folds for record in fold.validation.records}),
        validation_subjects=list(
            dict.fromkeys(subject for fold in folds for subject in fold.validation_subjects)
        ),
        scored_on_search_fold=any(map(worker_context.repeats_search_fold, state.winner_fold_indices)),
        on_shared_weights=supernet is not None and not state.finalists,
        finalists_inherited=state.finalists_inherited_weights,
        winner=_summarize_candidate(state, winner, context.costs),
        finalists=[_summarize_candidate(state, finalist, context.costs) for finalist in state.finalists],
        finalists_verdict=_compare_finalists(state, validation_sets),
        module_weights=compute_module_weights(last_stage.space, _list_final_points(last_stage)),
        front=_write_front(state, context.costs, directory.path) if state.space.search.minimise else [],
        first_comparable_trial=min(trial.number for trial in state.stage_results[0].comparable_trials),
        seconds=round(event_log.get_elapsed_seconds(), 1),
    )


def list_warnings(details: dict[str, Any]) -> list[str]:
    """Return the caveats of a search's `result.json`. A result of release 0.1.0 lacks most of these keys."""
    warnings = []
    control = details.get("control") or {}
    if control and "reserved_clips" not in control:
        warnings.append(
            "This verdict is from a release that reserved no clips for it, so it may rest on the folds that chose "
            "the winners. Start a new run to get an independent one."
        )
    if failed_count := details.get("failed_supernet_steps"):
        reasons = "; ".join(f"{count} × {reason}" for reason, count in details["supernet_failures"].items())
        warnings.append(
            f"{failed_count} of {details['supernet_steps']} supernet steps failed and were skipped ({reasons}). "
            "Candidates with a module that was never trained are not ranked."
        )
    if truncations := details.get("budget_truncations"):
        warnings.append(
            f"The budget ran out: {'; '.join(truncations)}. plan.yaml may not repeat this search exactly."
        )
    if truncations := control.get("budget_truncations"):
        warnings.append(
            f"Random search ran out of time before the end of the same plan: {'; '.join(truncations)}."
        )
    return warnings


def compute_module_weights(space: Space, points: Sequence[Point]) -> dict[str, list[float]]:
    """Return each module's mean weight over `points` in each layer, largest total first.

    A module whose weight is 1 everywhere is omitted.
    """
    architectures = [space.resolve(point) for point in points]
    layer_count = max(len(architecture.layers) for architecture in architectures)
    weights: dict[str, list[float]] = defaultdict(lambda: [0.0] * layer_count)
    for architecture in architectures:
        for key_path, slot, spec in architecture.iter_modules():
            if slot in SHARED_SLOTS:
                weights[str(spec)][int(key_path[1])] += spec.weight / len(points)
    rows = sorted(weights.items(), key=lambda item: -sum(item[1]))
    return {name: row for name, row in rows if any(abs(weight - 1) > 1e-9 for weight in row)}


def _summarize_candidate(state: SearchState, candidate: Candidate, costs: CostCache) -> CandidateSummary:
    results = candidate.results
    architecture = state.resolve_architecture(candidate.point)
    cost_names = [*_REPORTED_COSTS, *state.space.search.limit, *state.space.search.minimise]
    cost_values: dict[str, Any] = {
        name: None if results.failure else costs(architecture, name) for name in cost_names
    }
    return CandidateSummary(
        name=candidate.name,
        is_winner=candidate is state.winner,
        accuracies=results.accuracies,
        losses=results.losses,
        failure=results.failure,
        **cost_values,
    )


def _compare_finalists(state: SearchState, validation_sets: ValidationSets) -> str | None:
    """Describe the winner's paired difference from the most accurate other finalist, if there is one."""
    winner = state.require_winner()
    others = [
        finalist for finalist in state.finalists if finalist is not winner and not finalist.results.failure
    ]
    if not others:
        return None
    runner_up = max(others, key=lambda finalist: sum(finalist.results.accuracies))
    difference = PairedDifference.from_results(winner.results, runner_up.results, validation_sets)
    coverage = f" {validation_sets.describe_coverage()}" if difference.interval else ""
    return (
        f"{difference.describe('the winner', runner_up.name)}{coverage} These scores also chose the winner."
    )


def _list_final_points(stage: StageResult) -> list[Point]:
    """Return the strategy's recommendation if every decision is a mixture, or else its best population."""
    space = stage.space
    if stage.recommendation is not None and all(decision.kind == "mix_of" for decision in space.decisions):
        return [stage.recommendation]
    return [space.prune_point(trial.point) for trial in stage.comparable_trials[: space.search.population]]


def _write_front(state: SearchState, costs: CostCache, run_path: Path) -> list[FrontEntry]:
    """Write the first stage's front. Losses are comparable only within a stage, and a trained stage comes first."""
    shutil.rmtree(run_path / _FRONT_DIRECTORY, ignore_errors=True)
    (run_path / _FRONT_DIRECTORY).mkdir()
    front = find_pareto_front(
        [trial for trial in state.stage_results[0].comparable_trials if not trial.stopped]
    )
    entries = []
    for trial in sorted(front, key=lambda trial: list(trial.costs)):
        architecture = state.resolve_architecture(trial.point)
        file = f"{_FRONT_DIRECTORY}/trial-{trial.number}.yaml"
        write_text(run_path / file, architecture.to_yaml())
        cost_values: dict[str, Any] = {name: costs(architecture, name) for name in _REPORTED_COSTS}
        cost_values.update(zip(state.space.search.minimise, trial.costs, strict=True))
        entries.append(
            FrontEntry(
                trial_number=trial.number, file=file, loss=trial.loss, accuracy=trial.accuracy, **cost_values
            )
        )
    return entries
