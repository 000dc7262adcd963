"""The `run` and `resume` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import gcnsearch
from gcnsearch.cli import options, output
from gcnsearch.cli.comparison import print_comparison
from gcnsearch.cli.training import print_training
from gcnsearch.utils.text import escape_lines

if TYPE_CHECKING:
    from gcnsearch.search.results import SearchResult

_MAX_MODULE_ROWS = 12


def run_search(
    space: Annotated[
        str, typer.Option(metavar="FILE", help="A space file, or the name of a bundled space.")
    ] = "nas_gcn.yaml",
    strategy: Annotated[
        str, typer.Option(metavar="NAME", help="ceim, tpe, nsga2, evolution, random...")
    ] = "ceim",
    data: options.Data = None,
    out: options.Out = None,
    seed: options.Seed = 0,
    preset: options.Preset = None,
    budget: options.Budget = None,
    trials: Annotated[
        int | None, typer.Option(metavar="N", help="The number of candidates to propose.")
    ] = None,
    evaluator: Annotated[
        str | None,
        typer.Option(metavar="E", help="shared or trained. [default: selected for each choice]"),
    ] = None,
    limit: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COST=VALUE", help="An upper bound, such as flops=100M, parameters=1M or latency=5ms."
        ),
    ] = None,
    minimise: Annotated[
        list[str] | None,
        typer.Option(metavar="COST", help="Trade accuracy against flops, parameters or latency."),
    ] = None,
    start_from: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ARCH", help="Start from the best of these architectures, such as ctrgcn,stgcnpp."
        ),
    ] = None,
    control: Annotated[
        bool, typer.Option("--control", help="Compare with random search at equal cost.")
    ] = False,
    device: options.Device = None,
    workers: options.Workers = None,
    executor: options.Executor = "local",
    address: options.Address = None,
    gpus_per_trial: options.GpusPerTrial = None,
    plugin_files: options.PluginFiles = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Search for an architecture. Without --data, use the synthetic demo."""
    overrides = options.parse_assignments(assignments)
    gcnsearch.load_space(space, preset or "standard", overrides)  # reports errors before torch is imported
    search = gcnsearch.run(
        space,
        strategy,
        data=data,
        out=out,
        seed=seed,
        preset=preset,
        budget=budget,
        trials=trials,
        evaluator=evaluator,
        limit=options.parse_assignments(limit, "--limit"),
        minimise=minimise or (),
        start_from=start_from or (),
        control=control,
        overrides=overrides,
        device=device,
        workers=workers,
        executor=executor,
        address=address,
        gpus_per_trial=gpus_per_trial,
    )
    _print_search_result(search, plugin_files, as_json)


def resume_run(
    run: Annotated[Path, typer.Argument(help="The directory of a search, a training or a comparison.")],
    trials: Annotated[
        int | None, typer.Option(metavar="N", help="Extend a search to this total trial count.")
    ] = None,
    budget: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            callback=options.limit_thread_spinning,
            is_eager=True,
            help="Additional time for a search.",
        ),
    ] = None,
    data: Annotated[
        str | None, typer.Option(metavar="D", help="The new path of the run's data, if it has moved.")
    ] = None,
    device: options.Device = None,
    workers: options.Workers = None,
    executor: options.Executor = "local",
    address: options.Address = None,
    gpus_per_trial: options.GpusPerTrial = None,
    plugin_files: options.PluginFiles = None,
    as_json: options.Json = False,
) -> None:
    """Finish a run that was stopped, or extend a search."""
    from gcnsearch.search.results import SearchResult
    from gcnsearch.workflows.compare import ComparisonResult

    result = gcnsearch.resume(
        run,
        trials=trials,
        budget=budget,
        data=data,
        device=device,
        workers=workers,
        executor=executor,
        address=address,
        gpus_per_trial=gpus_per_trial,
    )
    if isinstance(result, SearchResult):
        _print_search_result(result, plugin_files, as_json)
    elif isinstance(result, ComparisonResult):
        print_comparison(result, as_json)
    else:
        print_training(result, as_json)


def _print_search_result(search: "SearchResult", plugin_files: list[Path] | None, as_json: bool) -> None:
    if as_json:
        output.print_json(search.summary())
        return
    print_search_summary(search.summary(), search.architecture.to_data())
    typer.echo(f"Report: {search.run / 'report.html'}")
    plugin_arguments = [argument for path in plugin_files or [] for argument in ("--plugin", path)]
    output.print_next_command("retrain", search.run, *plugin_arguments)


def print_search_summary(summary: dict[str, Any], architecture: dict[str, Any]) -> None:
    """Print `SearchResult.summary()` and the `to_data()` of the exported architecture."""
    from gcnsearch.search.results import list_warnings

    if summary["shares"]:
        _print_module_shares(summary["shares"])
    if summary["finalists"]:
        _print_finalists(summary["finalists"])
    if summary["front"]:
        _print_pareto_front(summary["front"])
    typer.echo("Exported architecture")
    output.print_architecture(architecture)
    _print_validation_accuracy(summary)
    _print_trial_counts(summary)
    if summary.get("control"):
        typer.echo(summary["control"]["verdict"])
    for warning in list_warnings(summary):
        typer.echo(escape_lines(warning))


def _print_module_shares(fractions_by_module: dict[str, list[float]]) -> None:
    layer_count = len(next(iter(fractions_by_module.values())))
    header = ["Module shares, by layer", *map(str, range(1, layer_count + 1))]
    rows = [
        [name, *(f"{fraction:.2f}" for fraction in fractions)]
        for name, fractions in fractions_by_module.items()
    ]
    output.print_table(header, rows[:_MAX_MODULE_ROWS])
    typer.echo()


def _print_finalists(finalists: list[dict[str, Any]]) -> None:
    rows = [
        [
            finalist["name"],
            *_format_scores(finalist),
            *_format_costs(finalist),
            "winner" if finalist["won"] else "",
        ]
        for finalist in finalists
    ]
    output.print_table(["Finalists", "accuracy", "loss", "parameters", "MFLOP", ""], rows)
    typer.echo()


def _print_pareto_front(front: list[dict[str, Any]]) -> None:
    header = ["Pareto front", "accuracy", "loss", "parameters", "MFLOP"]
    has_latency = "latency" in front[0]
    if has_latency:
        header.append("ms")
    rows = []
    for candidate in front:
        accuracy = output.format_accuracy(candidate["accuracy"])
        row = [candidate["file"], accuracy, f"{candidate['loss']:.3f}", *_format_costs(candidate)]
        if has_latency:
            row.append(f"{1e3 * candidate['latency']:.2f}")
        rows.append(row)
    output.print_table(header, rows)
    typer.echo()


def _print_validation_accuracy(summary: dict[str, Any]) -> None:
    clips = f"{summary['validation_clips']} clips"
    if subjects := summary["validation_subjects"]:
        noun = "subjects" if len(subjects) > 1 else "subject"
        clips += f" of {noun} {', '.join(subjects)}"
    accuracy = output.format_accuracy(summary["validation_accuracy"], summary["validation_accuracy_interval"])
    typer.echo(f"\nValidation accuracy on {summary['data']}: {accuracy}, over {clips}.")
    if summary["on_shared_weights"]:
        typer.echo(
            "That is with the supernet's weights, since no finalist was trained. Retraining usually does better."
        )
    if summary.get("scored_on_search_fold", summary["finalists_inherited"]):
        typer.echo(
            "The search also selected on those clips, so the estimate is optimistic. "
            "`retrain` gives the test accuracy."
        )


def _print_trial_counts(summary: dict[str, Any]) -> None:
    counts = [f"{summary['trials']} trials"]
    for state in ("stopped", "failed"):
        if count := summary[f"{state}_trials"]:
            counts.append(f"{count} {state}")
    typer.echo(f"{', '.join(counts)}, in {summary['seconds']:.0f} s.")


def _format_scores(finalist: dict[str, Any]) -> list[str]:
    """Return the accuracy and loss cells of a finalist, averaged over its repeats."""
    from statistics import mean

    if finalist["failure"]:
        return ["failed", finalist["failure"]]
    return [output.format_accuracy(mean(finalist["accuracies"])), f"{mean(finalist['losses']):.3f}"]


def _format_costs(candidate: dict[str, Any]) -> list[str]:
    """Return the parameter count and MFLOP cells of a candidate."""
    if candidate["flops"] is None:
        return ["", ""]
    return [f"{candidate['parameters']:,}", f"{candidate['flops'] / 1e6:,.1f}"]
