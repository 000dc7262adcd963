"""The `inspect` workflow: describing a dataset, space, architecture, run or model.

Modules that load numpy or torch are imported inside functions, so that a mistake in a space is reported quickly.
"""

import logging
from pathlib import Path
from typing import Any

from gcnsearch.space.loading import BEST_FILE, load_architecture, load_architecture_space, load_space
from gcnsearch.storage.run_directory import RunDirectory, find_enclosing_run, is_run
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.files import StrPath, is_model_path
from gcnsearch.workflows.descriptions import (
    ArchitectureDescription,
    CostInputs,
    DatasetDescription,
    DecisionDescription,
    Description,
    ModelDescription,
    RunDescription,
    SpaceDescription,
)

log = logging.getLogger(__name__)


def inspect(target: StrPath, *, preset: str | None = None, picture: StrPath | None = None) -> dict[str, Any]:
    """Describe a dataset, space, architecture, run or model.

    Args:
        target: A path, the name of a bundled space or published model, or `demo`.
        preset: For a space or architecture, the preset to apply. By default that of the run that contains
            `target`, or else `standard`.
        picture: For a dataset, a new PNG, SVG or PDF file in which to draw sample clips.

    Returns:
        JSON-compatible data. Its `kind` is `dataset`, `space`, `architecture`, `model`, `search`, `training`
        or `comparison`, and determines the other keys; see `gcnsearch.workflows.descriptions`.

    Raises:
        InputError: If `target` is missing or invalid, or `picture` cannot be created.
    """
    path = Path(target)
    description: Description
    if is_run(path):
        description = _describe_run(RunDirectory(path))
    elif is_model_path(path):
        description = _describe_model(path)
    elif _is_space_reference(target):
        description = _describe_space(target, preset)
    else:
        description = _describe_dataset(target, picture)
    return description.to_json_data()


def _is_space_reference(target: StrPath) -> bool:
    """Return whether `target` is a YAML file or has the form of a bundled space's name."""
    path = Path(target)
    if path.suffix:
        return path.suffix.lower() in (".yaml", ".yml")
    return not path.exists() and len(path.parts) == 1 and str(target) != "demo"


def _describe_dataset(source: StrPath, picture: StrPath | None) -> DatasetDescription:
    from gcnsearch.data.preview import save_preview
    from gcnsearch.data.statistics import compute_statistics
    from gcnsearch.workflows.import_dataset import open_dataset

    dataset = open_dataset(source)
    if picture is not None:
        save_preview(dataset, Path(picture))
    return DatasetDescription(
        statistics=compute_statistics(dataset), picture=None if picture is None else str(picture)
    )


def _describe_run(directory: RunDirectory) -> RunDescription:
    result = directory.read_result()
    has_model = directory.record.kind == "training" and bool(result)
    has_best_architecture = (directory.path / BEST_FILE).is_file()
    return RunDescription(
        run_record=directory.record,
        run_result=result,
        model=_describe_model(directory.path) if has_model else None,
        best_architecture=load_architecture(directory.path).to_data() if has_best_architecture else None,
    )


def _describe_model(path: Path) -> ModelDescription:
    from gcnsearch.models.model import load_model
    from gcnsearch.nn.cost import count_flops, count_parameters

    model = load_model(path)
    signature = model.signature
    data_record = model.provenance.data
    return ModelDescription(
        data_name=None if data_record is None else data_record.name,
        layout_name=signature.layout.name,
        channels=signature.channels,
        coordinates=model.read_settings.coordinates,
        person_count=signature.people,
        classes=list(signature.classes),
        parameter_count=count_parameters(model),
        flop_count=count_flops(model.network, model.recipe.frames),
        recipe=model.recipe.model_dump(mode="json"),
        architecture=model.network.architecture.to_data(),
    )


def _describe_space(reference: StrPath, preset: str | None) -> SpaceDescription | ArchitectureDescription:
    """Describe a space. One without decisions is an architecture."""
    run = find_enclosing_run(reference)
    preset = preset or (run.record.preset if run else "standard")
    space = load_space(reference, preset)
    from gcnsearch.nn.slots import check_modules  # after the checks that need no torch

    check_modules(space)
    if not space.decisions:
        return _describe_architecture(reference, preset, run)
    decisions = [
        DecisionDescription(
            name=decision.name,
            kind=decision.kind,
            values=list(decision.options or (decision.low, decision.high)),
            shared=decision.shared,
        )
        for decision in space.decisions
    ]
    return SpaceDescription(preset=preset, search=space.search.model_dump(), decisions=decisions)


def _describe_architecture(
    reference: StrPath, preset: str, run: RunDirectory | None
) -> ArchitectureDescription:
    """Count costs for the dataset of `run`, or else for NTU RGB+D 60, for which papers report theirs."""
    from gcnsearch.data.layout import load_layout
    from gcnsearch.data.splits import TrainingClips
    from gcnsearch.models.model import Signature, create_numbered_classes
    from gcnsearch.search.constraints import CostCache
    from gcnsearch.workflows.data_records import open_recorded_data

    data_name = "NTU RGB+D 60"
    signature = Signature(load_layout("ntu-25"), "xyz", 2, create_numbered_classes(60))
    if run:
        try:
            dataset = open_recorded_data(run.record.data, run.path)
            signature = Signature.from_clips(TrainingClips.from_dataset(dataset))
            data_name = dataset.name
        except InputError as error:
            log.warning("Counting costs for %s instead of the run's data: %s.", data_name, error.problem)
    architecture = load_architecture_space(reference, preset, layout=signature.layout.name).resolve({})
    costs = CostCache(signature, preset, "cpu")
    return ArchitectureDescription(
        parameter_count=int(costs(architecture, "parameters")),
        flop_count=int(costs(architecture, "flops")),
        cost_inputs=CostInputs(
            data_name=data_name,
            layout_name=signature.layout.name,
            channels=signature.channels,
            class_count=len(signature.classes),
            person_count=signature.people,
            frame_count=architecture.resolve_recipe(preset).frames,
        ),
        architecture=architecture.to_data(),
    )
