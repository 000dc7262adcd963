"""The `retrain`, `evaluate` and `convert` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import gcnsearch
from gcnsearch.cli import options, output
from gcnsearch.utils.errors import InputError

if TYPE_CHECKING:
    from gcnsearch.evaluation.metrics import Evaluation
    from gcnsearch.workflows.retrain import TrainingResult


def retrain_architecture(
    arch: Annotated[
        str,
        typer.Argument(help="A search directory, an architecture file, a model file or a published name."),
    ],
    data: options.Data = None,
    out: options.Out = None,
    seed: options.Seed = 0,
    preset: options.Preset = None,
    budget: options.Budget = None,
    stream: Annotated[
        str | None,
        typer.Option(
            metavar="S", help="joint, bone, joint_motion or bone_motion; or a comma-separated list."
        ),
    ] = None,
    init: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Initialise from this model's compatible weights.")
    ] = None,
    device: options.Device = None,
    workers: options.Workers = None,
    plugin_files: options.PluginFiles = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Train an architecture from scratch, and score it on the test clips."""
    if Path(arch).suffix.lower() in (".yaml", ".yml"):
        gcnsearch.load_space(arch)  # reports errors before torch is imported
    training = gcnsearch.retrain(
        arch,
        data=data,
        out=out,
        seed=seed,
        preset=preset,
        budget=budget,
        overrides=options.parse_assignments(assignments),
        stream=stream,
        init=init,
        device=device,
        workers=workers,
    )
    print_training(training, as_json)


def print_training(training: "TrainingResult", as_json: bool) -> None:
    from gcnsearch.cli.json_schemas import RetrainOutput

    if as_json:
        result = RetrainOutput(model=str(training.model), run=str(training.run), **training.summary())
        output.print_json(result.model_dump())
        return
    if training.init:
        output.print_fields(training.init)
    if training.evaluation:
        _print_evaluation(training.evaluation)
    else:
        typer.echo(f"{training.data} has no labelled test clips, so the model was not scored.")
    typer.echo(f"{training.parameters:,} parameters, {training.flops / 1e6:,.1f} MFLOP per clip.")
    typer.echo(
        f"Trained for {training.recipe.epochs:g} epochs in {training.seconds:.0f} s. Model: {training.model}"
    )
    typer.echo(f"Report: {training.run / 'report.html'}")
    output.print_next_command("predict", training.run, "RECORDING")


def evaluate_models(
    models: Annotated[
        list[Path], typer.Argument(help="Model files or training directories. Several are fused.")
    ],
    data: options.Data = None,
    weights: Annotated[
        str | None, typer.Option(metavar="W,W...", help="Each model's fusion weight. [default: as published]")
    ] = None,
    scores: Annotated[
        Path | None, typer.Option(metavar="FILE.pkl", help="Also write a score file for fusion scripts.")
    ] = None,
    scores_for: Annotated[
        str, typer.Option(metavar="CODE", help="The score file's format: agcn, ctrgcn, pyskl or mmaction2.")
    ] = "agcn",
    device: options.Device = None,
    plugin_files: options.PluginFiles = None,
    as_json: options.Json = False,
) -> None:
    """Score a model on test clips, by default those of the data that it was trained on."""

    model_weights = None if weights is None else _parse_weights(weights)
    evaluation = gcnsearch.evaluate(*models, data=data, weights=model_weights, device=device)
    if scores:
        gcnsearch.write_scores(evaluation, scores, scores_for)
    if as_json:
        output.print_json(evaluation.to_json_data())
    else:
        _print_evaluation(evaluation)


def convert_checkpoint(
    name: Annotated[str, typer.Argument(help="A published model, such as ctrgcn.")],
    weights: Annotated[list[Path], typer.Argument(help="The checkpoint that its authors' code saved.")],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="A new model file.")],
    layout: Annotated[
        str | None, typer.Option(metavar="L", help="The layout that it was trained on. [default: ntu-25]")
    ] = None,
    data: Annotated[
        str | None, typer.Option(metavar="D", help="Take the layout and class names from this dataset.")
    ] = None,
    stream: Annotated[str, typer.Option(metavar="S", help="The stream that it was trained on.")] = "joint",
    as_json: options.Json = False,
) -> None:
    """Convert a checkpoint of a published model to a model file."""
    from gcnsearch.cli.json_schemas import ConvertOutput

    model = gcnsearch.convert(name, weights, out, layout=layout, data=data, stream=stream)
    result = ConvertOutput(model=str(out), layout=model.signature.layout.name, class_count=len(model.classes))
    output.print_record(result, as_json)


def _parse_weights(text: str) -> list[float]:
    try:
        return [float(weight) for weight in text.split(",")]
    except ValueError:
        raise InputError(
            f"weights must be comma-separated numbers, got '{text}'", "For example: 1,1,0.5.", "--weights"
        ) from None


def _print_evaluation(evaluation: "Evaluation") -> None:
    summary = evaluation.summary()
    if evaluation.members:
        rows = [
            (member["model"], f"{member['weight']:.3g}", output.format_accuracy(member["accuracy"]))
            for member in summary["members"]
        ]
        output.print_table(["model", "weight", "accuracy alone"], rows)
    accuracy = output.format_accuracy(summary["accuracy"], summary["accuracy_interval"])
    typer.echo(f"Test accuracy on {evaluation.data}: {accuracy}, over {summary['clips']} clips.")
    if leaked_count := summary["leaked_clips"]:
        message = f"{leaked_count} of them copy or overlap a training clip."
        if evaluation.accuracy_without_leaks is not None:
            message += f" Without them: {output.format_accuracy(evaluation.accuracy_without_leaks)}."
        typer.echo(message)
    if subjects := evaluation.subjects_in_training:
        typer.echo(
            f"The model also trained on {len(subjects)} of the test subjects, "
            "so this does not measure its accuracy on new subjects."
        )
    if unknown_count := summary["clips_of_unknown_classes"]:
        typer.echo(f"{unknown_count} of them have a label that no training clip has, and count as wrong.")
