"""The `bench` command."""

from typing import Annotated, Any

import typer

import gcnsearch
from gcnsearch.cli import options, output

_TABLE_HEADER = (
    "", "ours, s", "baseline, s", "ratio", "range", "peak MB", "baseline MB", "of peak rate", "precision",
)  # fmt: skip


def run_benchmarks(
    only: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="train, infer, data or search; or words from a row's name."),
    ] = None,
    repeats: Annotated[int, typer.Option(metavar="N", help="Timed runs of each implementation.")] = 3,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Time gcnsearch against a plain PyTorch version of the same networks and search."""
    result = gcnsearch.bench(only, repeats=repeats, device=device)
    if as_json:
        output.print_json(result)
        return
    output.print_table(_TABLE_HEADER, map(_format_row, result["rows"]))
    peak_rate = f"{result['product_flops_per_s'] / 1e9:.0f} GFLOP/s in a large float32 product"
    typer.echo(f"\n{result['hardware']}, {result['threads']} threads, torch {result['torch']}; {peak_rate}.")
    for row in result["rows"]:
        if "scale" in row:
            typer.echo(f"The search is scaled down for {row['scale']}.")


def _format_row(row: dict[str, Any]) -> list[str]:
    min_ratio, max_ratio = row["ratio_range"]
    peak_memory_cells = [
        f"{row[key] / 1e6:.0f}" if key in row else "" for key in ("ours_peak_bytes", "baseline_peak_bytes")
    ]
    return [
        row["name"],
        f"{row['ours_s']:.3f}",
        f"{row['baseline_s']:.3f}",
        f"{row['ratio']:.2f}",
        f"{min_ratio:.2f} to {max_ratio:.2f}",
        *peak_memory_cells,
        f"{row['rate_share']:.0%}" if "rate_share" in row else "",
        row["precision"],
    ]
