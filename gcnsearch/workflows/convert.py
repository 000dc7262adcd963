"""The `convert` workflow: turning the authors' checkpoint of a published model into a model file."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from gcnsearch.data.clip import Channels
from gcnsearch.data.layout import Layout, load_layout
from gcnsearch.models.factory import from_published
from gcnsearch.models.model import Model, Signature, create_numbered_classes
from gcnsearch.space.loading import load_architecture_space, resolve_architecture
from gcnsearch.utils.errors import InputError, error_location
from gcnsearch.utils.files import StrPath, require_unused_path
from gcnsearch.utils.option_names import format_option
from gcnsearch.utils.yaml_file import Node
from gcnsearch.workflows.import_dataset import DataSource, open_dataset


def convert(
    name: StrPath,
    weights: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    layout: Layout | StrPath | None = None,
    data: DataSource | None = None,
    stream: str = "joint",
) -> Model:
    """Write the authors' weights as a model file, with the preprocessing that they were trained with.

    Args:
        name: A published model's name, such as `ctrgcn`.
        weights: The checkpoint file, or several to merge: AS-GCN saves its link modules separately.
        out: The model file to create.
        layout: The layout on which the weights were trained. By default that of `data`, or else ntu-25.
        data: A dataset that supplies the class names. Without it, the classes are numbered.
        stream: The input stream on which the weights were trained, such as `joint` or `bone`.

    Returns:
        The model, in evaluation mode.

    Raises:
        InputError: If `out` exists, a checkpoint cannot be loaded safely, or the weights do not match the
            architecture, `layout` or the class count of `data`.
    """
    require_unused_path(Path(out))
    dataset = None if data is None else open_dataset(data)
    layout = load_layout(layout or (dataset.layout if dataset else "ntu-25"))
    files = [weights] if isinstance(weights, str) or not isinstance(weights, Sequence) else weights
    overrides = {"inputs": Node.wrap([stream], format_option("stream"))}
    architecture = resolve_architecture(load_architecture_space(name, "paper", overrides, layout.name))
    recipe = architecture.resolve_recipe("paper")
    state = {key: tensor for file in files for key, tensor in _read_checkpoint(Path(file)).items()}
    with error_location(files[0]):
        network = from_published(name, state, layout)
        channels = _infer_channels(network.task.channels, recipe.confidence)
    task = network.task
    recipe = recipe.model_copy(update={"confidence": channels == "xys"})

    classes = dataset.classes if dataset else create_numbered_classes(task.classes)
    if len(classes) != task.classes:
        raise InputError(
            f"has {len(classes)} classes, but the weights have {task.classes}",
            f"Omit {format_option('data')} to number the classes.",
            data,
        )
    model = Model(architecture, recipe, Signature(layout, channels, task.people, classes))
    model.network.load_state_dict(network.state_dict())
    Path(out).parent.mkdir(parents=True, exist_ok=True)
    model.save(out)
    return model.eval()


def _infer_channels(channel_count: int, uses_confidence: bool) -> Channels:
    if channel_count == 2:
        return "xy"
    if channel_count == 3:
        return "xys" if uses_confidence else "xyz"
    raise InputError(
        f"the weights must take 2 or 3 channels, got {channel_count}",
        "Load them without preprocessing, with `gcnsearch.from_published`.",
    )


def _read_checkpoint(file: Path) -> dict[str, Tensor]:
    if not file.is_file():
        raise InputError("no such file", "Check the path.", file)
    try:
        checkpoint = torch.load(file, map_location="cpu", weights_only=True)
        state = checkpoint.get("state_dict", checkpoint)
        return {key: value for key, value in state.items() if isinstance(value, Tensor)}
    except Exception:  # torch raises many exception types for a corrupt file
        raise InputError(
            "checkpoint is truncated or corrupt, or contains more than tensors and plain values",
            "Other objects are not loaded, because they could run code. "
            "Save the weights with torch.save(model.state_dict(), path).",
            file,
        ) from None
