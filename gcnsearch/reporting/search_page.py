"""The template variables of a search's report."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from gcnsearch.reporting.charts import Chart, Marker, create_step_line
from gcnsearch.reporting.importance import compute_importances
from gcnsearch.search.event_log import EventLog, load_recorded_space
from gcnsearch.search.results import compute_module_weights, list_warnings
from gcnsearch.search.trial import Trial
from gcnsearch.space.loading import BEST_FILE, load_architecture
from gcnsearch.space.space import Space
from gcnsearch.storage.run_directory import RunDirectory
from gcnsearch.utils.option_names import format_option

_MAX_GENERATION_COLUMNS = 12
_MAX_TRIALS_PER_COLUMN = 24
_MAX_IMPORTANCE_ROWS = 12
_MAX_FAILURE_ROWS = 12
_MIN_TRIALS_FOR_IMPORTANCE = 8
_LOSS_CLIP_PERCENTILE = 97
# The scale factor and the axis label of each cost.
_COST_AXES = {"latency": (1e3, "latency, ms"), "parameters": (1e-3, "thousands of parameters")}
_FLOP_AXIS = (1e-6, "MFLOP")


def create_search_context(directory: RunDirectory) -> dict[str, Any]:
    """Return the variables of `search.html`. The template omits a section whose variable is missing."""
    space = load_recorded_space(directory)
    event_log = EventLog(directory)
    result = directory.read_result()
    end_times = {event["number"]: event["elapsed"] for event in directory.read_events("trial")}
    # A budget may have changed the settings of the shared stage.
    settings = space.search.model_copy(update=event_log.get_recorded("shared") or {})
    population_sizes = {"trained": settings.trained_population, "shared": settings.population}

    scored_trials: dict[str, list[Trial]] = {}  # by stage, in the order in which the stages run
    failed_trials = []
    for stage in population_sizes:
        for trial, _ in event_log.list_trials(stage):
            if trial.loss is not None:
                scored_trials.setdefault(stage, []).append(trial)
            if trial.failure:
                failed_trials.append(trial)

    context: dict[str, Any] = {
        "progress_charts": {
            stage: _create_progress_chart(trials, end_times) for stage, trials in scored_trials.items()
        },
        "importances": {
            stage: _list_top_importances(space, trials, population_sizes[stage])
            for stage, trials in scored_trials.items()
        },
        "failed_trials": failed_trials[:_MAX_FAILURE_ROWS],
    }
    stages = list(scored_trials)
    if stages:
        context["weight_history"] = _compute_weight_history(
            space, scored_trials[stages[-1]], population_sizes[stages[-1]]
        )
    if result:
        context["verdict"] = _format_verdict(result)
        context["warnings"] = list_warnings(result)
        if result["front"]:
            context["pareto_chart"] = _create_pareto_chart(space, scored_trials[stages[0]], result)
    if (directory.path / BEST_FILE).exists():
        context["architecture"] = load_architecture(directory.path)
    return context


def _list_top_importances(
    space: Space, trials: Sequence[Trial], population_size: int
) -> list[tuple[str, float]]:
    if len(trials) < _MIN_TRIALS_FOR_IMPORTANCE:
        return []
    importances = compute_importances(space.decisions, trials, population_size)
    return list(importances.items())[:_MAX_IMPORTANCE_ROWS]


def _format_verdict(result: dict[str, Any]) -> str:
    if result.get("control"):
        return result["control"]["verdict"]
    hint = f"Run with {format_option('control', True)} to test whether the strategy beats random search."
    if finalists_verdict := result.get("finalists_verdict"):
        return f"{finalists_verdict} {hint}"
    if result["on_shared_weights"]:
        return f"No finalist was trained, so the accuracy is with the supernet's weights. {hint}"
    return hint


def _format_tooltip(trial: Trial) -> str:
    return f"trial {trial.number}: {trial.accuracy:.1%}"


def _create_progress_chart(trials: Sequence[Trial], end_times: dict[int, float]) -> Chart:
    """Plot each trial's loss and the running minimum against time. Outliers are clipped to keep the scale."""
    losses = [trial.values[0] for trial in trials]
    max_loss = float(np.percentile(losses, _LOSS_CLIP_PERCENTILE, method="higher"))
    markers = [
        Marker(
            x=end_times[trial.number],
            y=min(trial.values[0], max_loss),
            css_class="hollow" if trial.stopped else "",
            tooltip=_format_tooltip(trial),
        )
        for trial in trials
    ]
    running_minima = accumulate(markers, lambda best, marker: Marker(marker.x, min(best.y, marker.y)))
    return Chart("seconds", "validation loss", markers, create_step_line(list(running_minima)))


def _create_pareto_chart(space: Space, trials: Sequence[Trial], result: dict[str, Any]) -> Chart:
    """Plot loss against the first cost, and highlight the front. A front over one cost is joined by a line."""
    scale, label = _COST_AXES.get(space.search.minimise[0], _FLOP_AXIS)
    front_numbers = {entry["trial"] for entry in result["front"]}
    markers = [
        Marker(
            x=scale * trial.costs[0],
            y=trial.values[0],
            css_class="highlight" if trial.number in front_numbers else "",
            tooltip=_format_tooltip(trial),
        )
        for trial in trials
        if not trial.stopped and trial.number >= result["first_comparable_trial"]
    ]
    line = []
    if len(space.search.minimise) == 1:
        line = create_step_line(sorted(marker for marker in markers if marker.css_class))
    return Chart(label, "validation loss", markers, line)


def _compute_weight_history(
    space: Space, trials: Sequence[Trial], population_size: int
) -> dict[str, list[list[float]]]:
    """Return mean weights by module, then generation, then layer. A long search's generations are pooled."""
    column_count = min(_MAX_GENERATION_COLUMNS, math.ceil(len(trials) / population_size))
    point_by_number = {trial.number: trial.point for trial in trials}
    columns = [
        compute_module_weights(
            space, [point_by_number[number] for number in numbers[-_MAX_TRIALS_PER_COLUMN:]]
        )
        for numbers in np.array_split(sorted(point_by_number), column_count)
    ]
    layer_count = max((len(weights) for column in columns for weights in column.values()), default=0)
    modules = dict.fromkeys(module for column in reversed(columns) for module in column)
    return {
        module: [_pad_with_zeros(column.get(module, []), layer_count) for column in columns]
        for module in modules
    }


def _pad_with_zeros(values: list[float], length: int) -> list[float]:
    return values + [0.0] * (length - len(values))
