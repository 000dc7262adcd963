"""Options that several commands share."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from gcnsearch.utils.errors import InputError


def _register_plugin_files(paths: list[Path] | None) -> list[Path] | None:
    from gcnsearch.utils.registry import use_plugin

    for path in paths or []:
        use_plugin(path)
    return paths


def _convert_to_lowercase(value: str | None) -> str | None:
    return None if value is None else value.lower()


def limit_thread_spinning(budget: str | None) -> str | None:
    """Make the speed of a budgeted command predictable when another program uses one of the cores.

    With GNU OpenMP's default spin count, steps then take five to ten times as long. The variable is read
    when torch loads, so the option must be eager.
    """
    if budget is not None and "torch" not in sys.modules and "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    return budget


Data = Annotated[
    str | None, typer.Option(metavar="D", help="A dataset, or anything that `import` reads without options.")
]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A new output directory. [default: under results/runs]")
]
Seed = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same result.")]
Preset = Annotated[
    str | None,
    typer.Option(metavar="P", help="quick, standard or paper. [default: quick for the demo, else standard]"),
]
Budget = Annotated[
    str | None,
    typer.Option(
        metavar="TIME",
        callback=limit_thread_spinning,
        is_eager=True,
        help="Fit the schedule to a wall-clock time, such as 10m.",
    ),
]
Device = Annotated[
    str | None, typer.Option(metavar="D", help="cpu, cuda or cuda:N. [default: CUDA when present]")
]
Workers = Annotated[
    int | None,
    typer.Option(
        metavar="N", help="Worker processes, spread over the GPUs or cores. [default: one per GPU, or 1]"
    ),
]
Executor = Annotated[
    str, typer.Option(metavar="E", help="Where trials run: local, ray, or inline for debugging.")
]
Address = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="A Ray cluster to use, or `auto`.")]
GpusPerTrial = Annotated[
    float | None, typer.Option(metavar="G", help="GPUs per trial on Ray. May be a fraction, such as 0.25.")
]
Layout = Annotated[str | None, typer.Option(metavar="L", help="A built-in layout or a layout file.")]
Channels = Annotated[
    str | None,
    typer.Option(
        metavar="C",
        callback=_convert_to_lowercase,
        help="xy, xyz, xys or xyzs, where s is a score; yxs for MoveNet's order.",
    ),
]
Coordinates = Annotated[
    str | None,
    typer.Option(
        metavar="SYSTEM",
        callback=_convert_to_lowercase,
        help="image or world: which to read if a file has both.",
    ),
]
People = Annotated[
    int | None, typer.Option(metavar="N", help="Keep the N most prominent people of each clip.")
]
EachPerson = Annotated[bool, typer.Option("--each-person", help="Create a separate clip for each person.")]
Axes = Annotated[str | None, typer.Option(metavar="A", help="The axes of a plain array, such as NCTVM.")]
Reader = Annotated[
    str | None, typer.Option(metavar="NAME", help="The file format. [default: detected from the content]")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a value, such as recipe.frames=32."),
]
PluginFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--plugin", metavar="FILE.py", callback=_register_plugin_files, help="Register the plugins in a file."
    ),
]


def parse_assignments(assignments: list[str] | None, flag: str = "--set") -> dict[str, Any]:
    """Convert the `key=value` arguments of `flag` to a dictionary. Each value is parsed as YAML."""
    from gcnsearch.utils import yaml_file

    values = {}
    for assignment in assignments or []:
        key, separator, value = assignment.partition("=")
        if not separator:
            raise InputError("no value is given", f"Write {flag} key=value.", f"{flag} {assignment}")
        values[key.strip()] = yaml_file.parse(value, f"{flag} {key}").unwrap()
    return values
