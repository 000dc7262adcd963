"""The rows and the verdict of a comparison, and the schema of its `result.json`."""

from collections.abc import Mapping
from statistics import mean, stdev
from typing import Any, Literal

from pydantic import Field

from gcnsearch.evaluation.sampling_error import ValidationSets
from gcnsearch.search.constraints import CostCache
from gcnsearch.search.paired_difference import PairedDifference
from gcnsearch.search.repeated_training import RepeatedResults
from gcnsearch.space.architecture import Architecture
from gcnsearch.utils.schema import StoredModel

_BASELINE_NAME = "nearest neighbour"


class ComparisonRow(StoredModel):
    """A failed row has only a name, no accuracies and a failure. The baseline has no costs."""

    name: str
    accuracies: list[float]
    failure: str | None = None
    mean_without_leaks: float | None = None
    parameters: int | float | None = None
    flops: int | float | None = None
    latency: float | None = None
    training_seconds: float | None = None
    mean_accuracy: float | None = Field(None, alias="mean")
    deviation: float | None = None
    # The paired difference from the best row, for which these three are None.
    difference: float | None = None
    interval: tuple[float, float] | None = None
    is_significant: bool | None = Field(None, alias="clear")


class ComparisonSummary(StoredModel):
    data_name: str = Field(alias="data")
    is_synthetic: bool = Field(alias="synthetic")
    scored_on: Literal["test", "validation"]
    seed_count: int = Field(alias="seeds")
    epochs: int | float
    frame_count: int = Field(alias="frames")
    split_description: str = Field(alias="split")
    distinct_fold_count: int = Field(alias="distinct_folds")
    interval_coverage: str
    recipe: dict[str, Any]
    recipe_from: str
    rows: list[ComparisonRow]
    verdict: str
    subjects_in_training: list[str]


def rank_rows(
    architectures: Mapping[str, Architecture],
    results: list[RepeatedResults],
    baseline_results: RepeatedResults,
    validation_sets: ValidationSets,
    costs: CostCache,
) -> tuple[list[ComparisonRow], str]:
    """Return the rows and the verdict. The networks come first, best first, and the baseline last.

    `results` is in the order of `architectures`.
    """
    entries = [
        (_create_network_row(name, architecture, result, costs), result)
        for (name, architecture), result in zip(architectures.items(), results, strict=True)
    ]
    entries.sort(key=lambda entry: -mean(entry[0].accuracies or [-1]))
    entries.append(
        (ComparisonRow(name=_BASELINE_NAME, accuracies=baseline_results.accuracies), baseline_results)
    )
    (best_row, best_results), *others = [(row, result) for row, result in entries if row.accuracies]

    rows = []
    for row, result in entries:
        if row.accuracies:
            difference = (
                None
                if row is best_row
                else PairedDifference.from_results(result, best_results, validation_sets)
            )
            row = _add_statistics(row, difference)
        rows.append(row)
    if not others:
        return rows, f"Every architecture failed: {rows[0].failure}"
    second_row, second_results = others[0]
    lead = PairedDifference.from_results(best_results, second_results, validation_sets)
    verdict = lead.describe(best_row.name, second_row.name)
    if mean(baseline_results.accuracies) >= mean(best_row.accuracies):
        verdict += " No network beat the nearest neighbour."
    return rows, verdict


def _create_network_row(
    name: str, architecture: Architecture, results: RepeatedResults, costs: CostCache
) -> ComparisonRow:
    if results.failure:
        return ComparisonRow(name=name, accuracies=[], failure=results.failure)
    accuracies_without_leaks = [
        result.accuracy_without_leaks
        for result in results.repeats
        if result.accuracy_without_leaks is not None
    ]
    return ComparisonRow(
        name=name,
        accuracies=results.accuracies,
        mean_without_leaks=mean(accuracies_without_leaks) if accuracies_without_leaks else None,
        parameters=costs(architecture, "parameters"),
        flops=costs(architecture, "flops"),
        latency=costs(architecture, "latency"),
        training_seconds=mean(result.seconds for result in results.repeats),
    )


def _add_statistics(row: ComparisonRow, difference: PairedDifference | None) -> ComparisonRow:
    return row.replace(
        mean_accuracy=mean(row.accuracies),
        deviation=stdev(row.accuracies) if len(row.accuracies) > 1 else None,
        difference=difference.mean if difference else None,
        interval=difference.interval if difference else None,
        is_significant=difference.is_significant if difference else None,
    )
