"""The `inspect` command."""

import os
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

import gcnsearch
from gcnsearch.cli import options, output
from gcnsearch.cli.data import print_dataset_statistics
from gcnsearch.cli.search import print_search_summary


def inspect_target(
    target: Annotated[str, typer.Argument(help="A dataset, space, architecture, run or model.")],
    preset: Annotated[
        str | None,
        typer.Option(
            metavar="P", help="The preset of a space or architecture. [default: its run's, else standard]"
        ),
    ] = None,
    picture: Annotated[
        Path | None,
        typer.Option(metavar="FILE.png", help="Where to draw a dataset's clips. [default: a temporary file]"),
    ] = None,
    plugin_files: options.PluginFiles = None,
    as_json: options.Json = False,
) -> None:
    """Describe a dataset, space, architecture, run or model."""
    if picture is None and not as_json:
        picture = Path(tempfile.gettempdir(), f"gcnsearch-clips-{os.urandom(4).hex()}.png")
    description = gcnsearch.inspect(target, preset=preset, picture=picture)
    if as_json:
        output.print_json(description)
    elif description["kind"] == "dataset":
        print_dataset_statistics(description)
    elif description["kind"] == "search" and description["finished"]:
        print_search_summary(description, description["architecture"])
    else:
        _print_description(description)


def _print_description(description: dict[str, Any]) -> None:
    fields = dict(description)
    architecture = fields.pop("architecture", None)
    decisions = fields.pop("decisions", None)
    output.print_fields(fields)
    if architecture:
        output.print_architecture(architecture)
    if decisions:
        rows = [
            (decision["name"], decision["kind"], ", ".join(map(str, decision["values"])))
            for decision in decisions
        ]
        output.print_table(["decision", "kind", "values"], rows)
