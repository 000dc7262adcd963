"""The `import` command, and printing a dataset's statistics."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

import gcnsearch
from gcnsearch.cli import options, output
from gcnsearch.utils.text import escape_control_characters

_MAX_LISTED_ITEMS = 10
# The keys that `inspect` adds to a dataset's summary. They are printed separately.
_STATISTICS_KEYS = (
    "kind", "clips_by_class", "clips_by_subject", "duplicates", "duplicates_with_other_labels", "leaks",
    "missing_poses", "missing_joints", "picture",
)  # fmt: skip


def _create_option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False)


def import_dataset(
    source: Annotated[Path, typer.Argument(help="A file, directory or archive. It is never modified.")],
    out: Annotated[Path, typer.Option(metavar="D", help="A new directory for the dataset.")],
    layout: options.Layout = None,
    split: Annotated[
        str | None,
        _create_option(
            "S", "xsub, xview, xset or one in the file; subject; subjects=A,B to test on; train; test."
        ),
    ] = None,
    labels: Annotated[
        str | None,
        _create_option(
            "TABLE",
            "Labels and subjects of clips or intervals; a .npy of labels; `frames` for a label on each frame.",
        ),
    ] = None,
    pattern: Annotated[
        str | None,
        _create_option(
            "P", "A path pattern that contains labels and subjects, such as '{label}/{subject}/*.csv'."
        ),
    ] = None,
    channels: options.Channels = None,
    axes: options.Axes = None,
    coordinates: options.Coordinates = None,
    people: options.People = None,
    each_person: options.EachPerson = False,
    fps: Annotated[float | None, _create_option("N", "Frames per second, for intervals in seconds.")] = None,
    reader: options.Reader = None,
    plugin_files: options.PluginFiles = None,
    as_json: options.Json = False,
) -> None:
    """Convert recordings to a dataset that opens quickly."""
    dataset = gcnsearch.import_dataset(
        source,
        out,
        layout=layout,
        split=split,
        labels=labels,
        pattern=pattern,
        channels=channels,
        axes=axes,
        coordinates=coordinates,
        people=people,
        each_person=each_person,
        fps=fps,
        reader=reader,
    )
    summary = dataset.summary()
    if as_json:
        output.print_json(summary)
        return
    _print_summary(summary)
    typer.echo(f"`gcnsearch inspect {shlex.quote(str(out))}` draws some clips, to check the layout.")
    if dataset.classes:
        _print_list("Classes", list(dataset.classes))
        output.print_next_command("run", "--data", out)
    else:
        typer.echo("To train, give labels: a `label` column, a directory per class, --labels or --pattern.")


def print_dataset_statistics(description: dict[str, Any]) -> None:
    """Print the result of `gcnsearch.inspect` for a dataset."""
    _print_summary({key: value for key, value in description.items() if key not in _STATISTICS_KEYS})
    if class_counts := description["clips_by_class"]:
        typer.echo()
        rows = [
            (escape_control_characters(label), *counts.values()) for label, counts in class_counts.items()
        ]
        output.print_table(["class", "train", "validation", "test"], rows)
    typer.echo(f"\nA clip's person is absent from {description['missing_poses']:.1%} of its frames.")

    subject_counts = description["clips_by_subject"]
    _print_list("Clips by subject", [f"{subject} ({count})" for subject, count in subject_counts.items()])
    missing_fractions = sorted(description["missing_joints"].items(), key=lambda item: -item[1])
    _print_list("Missing joints", [f"{joint} {fraction:.2%}" for joint, fraction in missing_fractions])
    conflict_count = description["duplicates_with_other_labels"]
    _print_list(
        f"Duplicates ({conflict_count} with other labels)" if conflict_count else "Duplicates",
        [" = ".join(names[:_MAX_LISTED_ITEMS]) for names in description["duplicates"]],
    )
    _print_list("Test clips that copy or overlap a training clip", description["leaks"])
    for note in description["notes"]:
        typer.echo(escape_control_characters(f"At import: {note}"))
    typer.echo(f"\nSome clips with their bones: {description['picture']}")


def _print_summary(summary: dict[str, Any]) -> None:
    excluded_keys = ("skipped", "synthetic", "notes")
    output.print_fields(
        {key: value for key, value in summary.items() if key not in excluded_keys and value is not None}
    )
    lines = [f"Skipped {skipped['file']}: {skipped['reason']}" for skipped in summary["skipped"]]
    for line in _truncate_items(lines):
        typer.echo(escape_control_characters(line))


def _print_list(title: str, items: list[str]) -> None:
    typer.echo(escape_control_characters(f"{title}: {', '.join(_truncate_items(items)) or 'none'}"))


def _truncate_items(items: list[str]) -> list[str]:
    omitted_count = len(items) - _MAX_LISTED_ITEMS
    if omitted_count <= 0:
        return items
    return [*items[:_MAX_LISTED_ITEMS], f"and {omitted_count} more, which --json lists"]
