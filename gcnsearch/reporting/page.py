"""Rendering the HTML report of a run."""

from pathlib import Path
from typing import Any

import jinja2

from gcnsearch.reporting import charts
from gcnsearch.reporting.comparison_table import format_caption, format_table
from gcnsearch.reporting.search_page import create_search_context
from gcnsearch.reporting.training_page import create_training_context
from gcnsearch.space.architecture import SLOTS
from gcnsearch.storage.run_directory import REPORT_FILE, RunDirectory
from gcnsearch.utils.files import StrPath, write_text


def report(run: StrPath) -> Path:
    """Write `report.html` in a run directory. The page needs no network access.

    Args:
        run: The directory of a search, training or comparison, finished or not.

    Returns:
        The path of the page.

    Raises:
        InputError: If `run` is not a run directory, or its files are corrupt.
    """
    directory = RunDirectory(run)
    kind = directory.record.kind
    if kind == "search":
        context = create_search_context(directory)
    elif kind == "training":
        context = create_training_context(directory)
    else:
        context = _create_comparison_context(directory)
    template = _create_environment().get_template(f"{kind}.html")
    html = template.render(
        name=directory.path.resolve().name, record=directory.record, result=directory.read_result(), **context
    )
    path = directory.path / REPORT_FILE
    write_text(path, html)
    return path


def _create_comparison_context(directory: RunDirectory) -> dict[str, Any]:
    result = directory.read_result()
    return {"table": format_table(result), "caption": format_caption(result)} if result else {}


def _create_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("template")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = _format_percent
    environment.globals.update(charts=charts, slots=SLOTS)
    return environment


def _format_percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{fraction:.1%}"
