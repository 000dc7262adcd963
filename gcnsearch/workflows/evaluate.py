"""The `evaluate` workflow: scoring saved models, alone or fused."""

import math
from collections.abc import Sequence

from gcnsearch.evaluation.fusion import fuse_evaluations
from gcnsearch.evaluation.metrics import Evaluation, evaluate_model
from gcnsearch.models.model import Model, find_model_file, load_model
from gcnsearch.runtime.device import Runtime
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.files import StrPath
from gcnsearch.utils.option_names import format_option
from gcnsearch.workflows.data_records import open_recorded_data
from gcnsearch.workflows.import_dataset import DataSource, open_dataset


def evaluate(
    *models: StrPath,
    data: DataSource | None = None,
    weights: Sequence[float] | None = None,
    device: str | None = None,
) -> Evaluation:
    """Score one model, or the fusion of several, on test clips.

    A fusion is the weighted sum of the models' logits, with clips and classes matched by name.

    Args:
        *models: Model files or training directories.
        data: The dataset whose test clips to score. By default, each model's training dataset.
        weights: The fusion weight of each model. By default the published ones: 1 for a joint or bone
            stream, and the architecture's `compat.motion_weight` for a motion stream.
        device: `cpu`, `cuda` or `cuda:N`. By default CUDA if it is available.

    Returns:
        The logits, labels and accuracy on the test clips.

    Raises:
        InputError: If `weights` is invalid, a model or its dataset cannot be loaded, the dataset does not
            match a model, or fused models differ in their classes or clips.
    """
    if not models:
        raise InputError("at least one model is required, got none")
    if weights is not None:
        _validate_weights(weights, len(models))
    loaded_models = [load_model(path).to(Runtime.choose(device).device) for path in models]
    common_dataset = None
    if data is not None:
        first_model = loaded_models[0]
        common_dataset = open_dataset(
            data, expected=first_model.signature.skeleton, training_settings=first_model.read_settings
        )
    evaluations = []
    for model, path in zip(loaded_models, models, strict=True):
        dataset = common_dataset or open_recorded_data(model.provenance.data, find_model_file(path).parent)
        evaluations.append(evaluate_model(model, dataset))
    if len(evaluations) == 1:
        return evaluations[0]
    if weights is None:
        weights = [_get_published_weight(model) for model in loaded_models]
    return fuse_evaluations(evaluations, weights, models)


def _validate_weights(weights: Sequence[float], model_count: int) -> None:
    if len(weights) != model_count:
        raise InputError(
            f"the weight count must equal the model count ({model_count}), got {len(weights)}",
            "Give one weight for each model.",
            format_option("weights"),
        )
    if min(weights) < 0 or not 0 < sum(weights) < math.inf:
        raise InputError(
            f"weights must be finite, >= 0 and not all 0, got {list(weights)}",
            location=format_option("weights"),
        )


def _get_published_weight(model: Model) -> float:
    architecture = model.network.architecture
    if all(stream.endswith("motion") for stream in architecture.inputs):
        return architecture.compat.motion_weight
    return 1.0
