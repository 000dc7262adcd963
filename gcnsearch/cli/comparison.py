"""The `compare` and `report` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import gcnsearch
from gcnsearch.cli import options, output

if TYPE_CHECKING:
    from gcnsearch.workflows.compare import ComparisonResult


def compare_architectures(
    archs: Annotated[
        list[str], typer.Argument(help="Run directories, architecture files, model files or published names.")
    ],
    data: options.Data = None,
    out: options.Out = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="Training runs per architecture.")] = 3,
    test: Annotated[
        bool, typer.Option("--test", help="Score on the test split. Use it only once the design is final.")
    ] = False,
    preset: options.Preset = None,
    device: options.Device = None,
    workers: options.Workers = None,
    executor: options.Executor = "local",
    address: options.Address = None,
    gpus_per_trial: options.GpusPerTrial = None,
    plugin_files: options.PluginFiles = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Train architectures with the recipe of the first, on the same seeds and splits, and tabulate them."""
    comparison = gcnsearch.compare(
        *archs,
        data=data,
        out=out,
        seeds=seeds,
        test=test,
        preset=preset,
        overrides=options.parse_assignments(assignments),
        device=device,
        workers=workers,
        executor=executor,
        address=address,
        gpus_per_trial=gpus_per_trial,
    )
    print_comparison(comparison, as_json)


def print_comparison(comparison: "ComparisonResult", as_json: bool) -> None:
    from gcnsearch.reporting.comparison_table import format_caption, format_table

    if as_json:
        output.print_json(comparison.summary())
        return
    header, *rows = format_table(comparison.details)
    output.print_table(header, rows)
    typer.echo(f"\n{format_caption(comparison.details)}\n{comparison.details['verdict']}")
    typer.echo(f"The table is in {comparison.run} as table.md, table.csv and table.tex.")


def write_report(
    run: Annotated[Path, typer.Argument(help="The directory of a search, a training or a comparison.")],
    plugin_files: options.PluginFiles = None,
    as_json: options.Json = False,
) -> None:
    """Regenerate the offline HTML report of a finished or unfinished run."""
    from gcnsearch.cli.json_schemas import ReportOutput

    output.print_record(ReportOutput(report=str(gcnsearch.report(run))), as_json)
