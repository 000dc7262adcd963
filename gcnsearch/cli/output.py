"""Printing results. Text from the user is never interpreted as markup."""

import json
import shlex
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import typer

from gcnsearch.utils.text import escape_lines

if TYPE_CHECKING:
    from gcnsearch.utils.schema import StoredModel

_REDIRECTED_WIDTH = 160  # the table width, in columns, when stdout is not a terminal


def print_json(data: object) -> None:
    typer.echo(json.dumps(data, indent=2))


def print_record(record: "StoredModel", as_json: bool) -> None:
    """Print `record` as a JSON object, or as a table of its keys and values."""
    if as_json:
        print_json(record.model_dump())
    else:
        print_fields(record.model_dump())


def print_table(header: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False, show_header=header is not None)
    rows = list(rows)
    for column_name in header or [""] * len(rows[0]):
        table.add_column(column_name, overflow="fold")
    for row in rows:
        table.add_row(*(escape_lines(str(cell)) for cell in row))
    width = None if sys.stdout.isatty() else _REDIRECTED_WIDTH
    Console(markup=False, highlight=False, emoji=False, width=width).print(table)


def print_fields(fields: dict[str, Any]) -> None:
    """Print one row per key, with its value."""
    print_table(None, [(key.replace("_", " "), _format_field(value)) for key, value in fields.items()])


def print_architecture(data: dict[str, Any]) -> None:
    """Print `Architecture.to_data()`: one row per layer, then the values that all layers have in common."""
    from gcnsearch.space.architecture import Layer

    layers = [{"stride": 1} | layer for layer in data["layers"]]
    varying_columns = {}
    common_values = {}
    for key, field in Layer.model_fields.items():
        if not any(key in layer for layer in layers):
            continue
        cells = [_format_layer_value(layer.get(key, field.default)) for layer in layers]
        if key == "width" or len(set(cells)) > 1:
            varying_columns[key] = cells
        else:
            common_values[key] = cells[0]
    layer_numbers = range(1, len(layers) + 1)
    print_table(["layer", *varying_columns], zip(layer_numbers, *varying_columns.values(), strict=True))
    network_values = {key: value for key, value in data.items() if key not in ("version", "layers", "compat")}
    print_fields(common_values | network_values)


def print_next_command(*arguments: object) -> None:
    typer.echo(f"\nNext: {shlex.join(['gcnsearch', *map(str, arguments)])}")


def format_accuracy(accuracy: float, interval: Sequence[float] | None = None) -> str:
    if not interval:
        return f"{accuracy:.1%}"
    return f"{accuracy:.1%} (95% interval {interval[0]:.1%} to {interval[1]:.1%})"


def _format_layer_value(value: Any) -> str:
    from gcnsearch.space.architecture import format_value

    if value is None:
        return "-"
    if isinstance(value, list | tuple):
        return " + ".join(map(_format_layer_value, value)) or "-"
    if isinstance(value, dict) and "weight" in value:
        module = dict(value)
        weight = module.pop("weight")
        return f"{weight:.2f} {format_value(module)}"
    return format_value(value)


def _format_field(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_format_field(item)}" for key, item in value.items()) or "none"
    if isinstance(value, list | tuple):
        return ", ".join(map(_format_field, value)) or "none"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
