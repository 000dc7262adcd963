"""The `predict` and `export` commands."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import gcnsearch
from gcnsearch.cli import options, output
from gcnsearch.utils import tables

ModelPath = Annotated[Path, typer.Argument(help="A model file, or a training's directory.")]

_Row = dict[str, Any]
_PREDICTION_COLUMNS = ("file", "clip", "label", "probability", "note")
_SEGMENT_COLUMNS = ("file", "person", "start", "end", "start_time", "end_time", "label", "probability")


def predict_labels(
    model: ModelPath,
    files: Annotated[
        list[Path], typer.Argument(help="Files or directories in any format that `import` reads.")
    ],
    segments: Annotated[
        bool, typer.Option("--segments", help="Find each person's actions in long recordings.")
    ] = False,
    layout: options.Layout = None,
    channels: options.Channels = None,
    axes: options.Axes = None,
    coordinates: options.Coordinates = None,
    people: options.People = None,
    each_person: options.EachPerson = False,
    fps: Annotated[
        float | None, typer.Option(metavar="N", help="Frames per second, to give segment times in seconds.")
    ] = None,
    reader: options.Reader = None,
    device: options.Device = None,
    plugin_files: options.PluginFiles = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, with every class's probability.")] = False,
    as_json: options.Json = False,
) -> None:
    """Label recordings."""
    from gcnsearch.cli.json_schemas import PredictionRow, PredictOutput, SegmentRow

    read_options = {
        "layout": layout,
        "channels": channels,
        "axes": axes,
        "coordinates": coordinates,
        "people": people,
        "each_person": each_person or segments,
        "fps": fps,
        "reader": reader,
    }
    if segments:
        actions = gcnsearch.find_segments(model, *files, device=device, **read_options)
        result = PredictOutput(predictions=[SegmentRow.model_validate(action) for action in actions])
    else:
        predictions = gcnsearch.predict(model, *files, device=device, **read_options)
        result = PredictOutput(predictions=[PredictionRow.model_validate(row) for row in predictions])

    rows = [row.model_dump() for row in result.predictions]
    if as_json:
        output.print_json(result.model_dump())
    elif segments and as_csv:
        _print_csv(rows, _SEGMENT_COLUMNS)
    elif segments:
        _print_table(rows, _SEGMENT_COLUMNS)
    elif as_csv:
        rows = [_flatten_probabilities(row) for row in rows]
        widest_row = max(rows, key=len)  # a clip without a label has no probability columns
        _print_csv(rows, list(widest_row))
    else:
        _print_table([_mark_unreliable(row) for row in rows], _PREDICTION_COLUMNS)


def _flatten_probabilities(row: _Row) -> _Row:
    """Return `row` with one `p(CLASS)` column per class instead of `probabilities`."""
    row = dict(row)
    probabilities = row.pop("probabilities")
    return row | {f"p({name})": probability for name, probability in probabilities.items()}


def _mark_unreliable(row: _Row) -> _Row:
    if row["label"] and row["note"]:
        return row | {"note": f"unreliable: {row['note']}"}
    return row


def _print_csv(rows: list[_Row], columns: Sequence[str]) -> None:
    cells = [[row.get(column) for column in columns] for row in rows]
    typer.echo(tables.format_csv([columns, *cells]), nl=False)


def _print_table(rows: list[_Row], columns: Sequence[str]) -> None:
    """Print `rows`, without the columns that are None in every row."""
    if not rows:
        typer.echo("No action was found.")
        return
    columns = [column for column in columns if any(row[column] is not None for row in rows)]
    cells = [[_format_cell(row[column]) for column in columns] for row in rows]
    output.print_table([column.replace("_", " ") for column in columns], cells)


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.2f}" if isinstance(value, float) else str(value)


def export_model(
    model: ModelPath,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="A new output file.")],
    plugin_files: options.PluginFiles = None,
    as_json: options.Json = False,
) -> None:
    """Write a model and its preprocessing as one ONNX file, checked against ONNX Runtime."""
    from gcnsearch.cli.json_schemas import ExportOutput

    output.print_record(ExportOutput.model_validate(gcnsearch.export(model, out)), as_json)
