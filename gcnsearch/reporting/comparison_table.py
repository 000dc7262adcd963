"""Formatting a comparison's result as a table, for the terminal, Markdown, LaTeX and CSV."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gcnsearch.models.model import MODEL_FILE
from gcnsearch.space.loading import ARCHITECTURE_FILE, BEST_FILE
from gcnsearch.storage.run_directory import is_run
from gcnsearch.utils import tables
from gcnsearch.utils.files import write_text


class _NumberColumn(NamedTuple):
    title: str
    key: str  # in a row of the result
    scale: float
    format_spec: str

    def format_cell(self, row: dict[str, Any]) -> str:
        value = row.get(self.key)
        return "" if value is None else format(self.scale * value, self.format_spec)


_LEAK_COLUMN = _NumberColumn("without leaks, %", "mean_without_leaks", 100, ".1f")
_COST_COLUMNS = (
    _NumberColumn("parameters", "parameters", 1, ",.0f"),
    _NumberColumn("MFLOP", "flops", 1e-6, ",.1f"),
    _NumberColumn("latency, ms", "latency", 1e3, ".2f"),
    _NumberColumn("training, s", "training_seconds", 1, ".0f"),
)
_CSV_KEYS = (
    "name",
    "mean",
    "deviation",
    "difference",
    "clear",
    "mean_without_leaks",
    "parameters",
    "flops",
    "latency",
    "training_seconds",
)


def create_row_names(references: Sequence[str]) -> list[str]:
    """Name each reference by its shortest unique path suffix, or in full if it has none."""
    candidate_lists = [[*_list_path_suffixes(Path(reference)), reference] for reference in references]
    counts = Counter(name for candidates in candidate_lists for name in set(candidates))
    return [
        next((name for name in candidates if counts[name] == 1), candidates[-1])
        for candidates in candidate_lists
    ]


def _list_path_suffixes(path: Path) -> list[str]:
    """Return the trailing parts of `path`, shortest first and without a file extension."""
    if path.name in (BEST_FILE, ARCHITECTURE_FILE, MODEL_FILE) and is_run(path.parent):
        path = path.parent  # these names are the same in every run
    if path.name in ("", ".."):
        path = path.resolve()
    parts = (path if path.is_dir() else path.with_suffix("")).parts
    return [Path(*parts[start:]).as_posix() for start in reversed(range(len(parts)))]


def format_table(result: dict[str, Any]) -> list[list[str]]:
    """Return the header and the rows of a comparison's `result`, as text cells."""
    rows = result["rows"]
    has_leaks = any(row.get("mean_without_leaks") for row in rows)
    columns = (_LEAK_COLUMN, *_COST_COLUMNS) if has_leaks else _COST_COLUMNS
    titles = [column.title for column in columns]
    table = [["architecture", f"{result['scored_on']} accuracy, %", "difference", *titles]]
    for index, row in enumerate(rows):
        if row["accuracies"]:
            scores = [_format_accuracy(row), "best network" if index == 0 else _format_difference(row)]
        else:
            scores = ["failed", row["failure"]]
        table.append([row["name"], *scores, *(column.format_cell(row) for column in columns)])
    return table


def _format_accuracy(row: dict[str, Any]) -> str:
    mean = f"{100 * row['mean']:.1f}"
    return mean if row["deviation"] is None else f"{mean} ± {100 * row['deviation']:.1f}"


def _format_difference(row: dict[str, Any]) -> str:
    if row["difference"] is None:  # the baseline has no difference if every network failed
        return ""
    text = f"{100 * row['difference']:+.1f}"
    if row["interval"]:
        low, high = row["interval"]
        text += f" ({100 * low:+.1f} to {100 * high:+.1f})"
        if not row["clear"]:
            text += ", no clear difference"
    return text


def format_caption(result: dict[str, Any]) -> str:
    """Return the caption of the table: the data, the recipe and the meaning of the intervals."""
    # The result of an earlier release has no `split`, `recipe`, `recipe_from` or `interval_coverage`.
    split = result.get("split", f"the {result['scored_on']} split")
    schedule = f"{result['epochs']:g} epochs of {result['frames']} frames"
    if recipe := result.get("recipe"):
        schedule += ", {optimiser}, learning rate {learning_rate:g}, batch size {batch_size}".format(**recipe)
    source = result.get("recipe_from", "the first architecture given")
    setup = f"{result['data']}, scored on {split}. All networks share the recipe of {source}: {schedule}."
    if result["seeds"] == 1:
        return f"{setup} With one seed, the error of each difference in points is unknown."
    coverage = result.get(
        "interval_coverage", "An interval counts every seed as independent, so it may be too narrow."
    )
    return (
        f"{setup} Mean ± standard deviation over {result['seeds']} seeds, and the paired difference from "
        f"the best network in points with its 95% interval. {coverage}"
    )


def write_tables(directory: Path, result: dict[str, Any]) -> None:
    """Write `table.md`, `table.tex` and `table.csv` in `directory`."""
    table = format_table(result)
    caption = format_caption(result)
    notes = [tables.escape_markdown(text) for text in (caption, result["verdict"])]
    write_text(directory / "table.md", "\n".join([tables.format_markdown(table), *notes, ""]))
    write_text(directory / "table.tex", tables.format_latex(table, caption))
    write_text(directory / "table.csv", tables.format_csv(_list_csv_rows(result)))


def _list_csv_rows(result: dict[str, Any]) -> list[list[Any]]:
    """Return the header and the rows, with unrounded values and one column for each seed."""
    seed_titles = [f"seed_{seed}" for seed in range(result["seeds"])]
    csv_rows: list[list[Any]] = [[*_CSV_KEYS, "interval_low", "interval_high", *seed_titles]]
    for row in result["rows"]:
        interval = row.get("interval") or [None, None]
        csv_rows.append([*map(row.get, _CSV_KEYS), *interval, *row["accuracies"]])
    return csv_rows
