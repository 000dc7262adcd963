"""Scoring a strategy in seconds, against a table of losses from real trainings."""

import csv
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import mean
from typing import Any

from gcnsearch.runtime.device import derive_seed
from gcnsearch.search.strategy import Strategy, create_strategy
from gcnsearch.search.trial import Trial
from gcnsearch.space.decisions import Point
from gcnsearch.space.loading import Overrides, load_space
from gcnsearch.space.space import Space
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.files import StrPath

SPACE_FILE = "space.yaml"
SCORES_FILE = "scores.csv"
_MAX_PROPOSALS_PER_ARCHITECTURE = 8


def judge_strategy(
    strategy: str, table: StrPath, *, seeds: int = 100, best: int = 3, overrides: Overrides | None = None
) -> dict[str, Any]:
    """Count the distinct architectures that a strategy tries before it reaches one of the table's best.

    A seed on which the strategy only repeats itself counts as stalled. It is charged the number of
    architectures that random search would need for the rest.

    Args:
        strategy: The name of a strategy plugin.
        table: A directory with `space.yaml` and `scores.csv`, such as results/lookup of the source tree.
        seeds: The number of independent searches.
        best: The number of lowest-loss architectures that count as a success.
        overrides: Values that replace those of the table's space, by dotted key.

    Returns:
        `strategy`; `tried`, the count for each seed; `mean_tried`; and `stalled_seeds`.

    Raises:
        InputError: If `table` has no scores, or `strategy` is unknown.
    """
    losses = [mean(row) for row in read_losses(table)]
    space = load_space(Path(table, SPACE_FILE), overrides=overrides)
    space = space.with_search(population=space.search.trained_population)
    loss_by_key = {
        _format_key(space, point): loss for point, loss in zip(enumerate_points(space), losses, strict=True)
    }
    target_loss = sorted(losses)[best - 1]
    counts = []
    stalled_count = 0
    for seed in range(seeds):
        proposer = create_strategy(strategy, space, derive_seed(seed, "lookup"))
        tried_count, has_succeeded = _search_table(proposer, loss_by_key, target_loss)
        if has_succeeded:
            counts.append(float(tried_count))
        else:
            counts.append(tried_count + (len(losses) - tried_count + 1) / (best + 1))
            stalled_count += 1
    return {"strategy": strategy, "mean_tried": mean(counts), "tried": counts, "stalled_seeds": stalled_count}


def enumerate_points(space: Space) -> Iterator[Point]:
    """Yield every point of a space of `one_of` and `any_of` decisions, in the order of the table's rows."""
    names = [decision.name for decision in space.decisions]
    values = [
        range(len(decision.options))
        if decision.kind == "one_of"
        else map(list, product([False, True], repeat=len(decision.options)))
        for decision in space.decisions
    ]
    for row in product(*values):
        yield dict(zip(names, row, strict=True))


def read_losses(directory: StrPath) -> list[list[float]]:
    """Return each architecture's validation loss for each seed."""
    path = Path(directory, SCORES_FILE)
    if not path.is_file():
        raise InputError(
            f"the directory has no {SCORES_FILE}", "Give results/lookup of gcnsearch's source.", directory
        )
    with path.open(encoding="utf-8", newline="") as file:
        return [[float(row[key]) for key in row if key.startswith("loss")] for row in csv.DictReader(file)]


def _search_table(strategy: Strategy, loss_by_key: dict[str, float], target_loss: float) -> tuple[int, bool]:
    """Return the number of distinct points tried, and whether one of them reached `target_loss`."""
    tried_keys = set()
    for number in range(_MAX_PROPOSALS_PER_ARCHITECTURE * len(loss_by_key)):
        point = strategy.ask(number)
        assert point is not None
        key = _format_key(strategy.space, point)
        tried_keys.add(key)
        if loss_by_key[key] <= target_loss:
            return len(tried_keys), True
        strategy.tell(Trial(number=number, point=point, loss=loss_by_key[key]))
    return len(tried_keys), False


def _format_key(space: Space, point: Point) -> str:
    return str([point[decision.name] for decision in space.decisions])
