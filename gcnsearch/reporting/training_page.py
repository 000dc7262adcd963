"""The template variables of a training's report."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gcnsearch.models.model import MODEL_FILE, Model, load_model
from gcnsearch.reporting.charts import Chart, Marker
from gcnsearch.storage.run_directory import RunDirectory

_MAX_EDGES_PER_LAYER = 30
_MAX_LOSS_POINTS = 400
_MAX_CONFUSION_CLASSES = 130
_POSE_IMAGE_SIZE = (150, 220)  # width and height, in SVG units


class _ClassMetrics(NamedTuple):
    name: str
    clip_count: int
    precision: float | None  # None if the class is never predicted
    recall: float | None  # None if the class has no test clip


class _Edge(NamedTuple):
    first_joint: int
    second_joint: int
    strength: float  # relative to the strongest edge of the layer


def create_training_context(directory: RunDirectory) -> dict[str, Any]:
    """Return the variables of `training.html`. The template omits a section whose variable is missing."""
    context: dict[str, Any] = {}
    if events := directory.read_events("progress"):
        stride = 1 + len(events) // _MAX_LOSS_POINTS
        line = [Marker(event["epoch"], event["loss"]) for event in events[::stride]]
        context["loss_chart"] = Chart("epoch", "training loss", line=line)
    result = directory.read_result()
    if not result or not (directory.path / MODEL_FILE).exists():
        return context

    model = load_model(directory.path)
    context |= {
        "architecture": model.network.architecture,
        "classes": model.classes,
        "bones": model.signature.layout.edges,
        "joint_names": model.signature.layout.joints,
        "joint_positions": _scale_pose_to_image(np.array(result["pose"], float)).tolist(),
        "edges_by_layer": _find_changed_edges(model),
    }
    if confusion := result["confusion"]:
        context["class_metrics"] = _compute_class_metrics(model.classes, np.array(confusion))
        if len(confusion) <= _MAX_CONFUSION_CLASSES:
            context["confusion"] = confusion
    return context


def _compute_class_metrics(classes: Sequence[str], confusion: NDArray[np.int64]) -> list[_ClassMetrics]:
    return [
        _ClassMetrics(
            name=name,
            clip_count=int(true_count),
            precision=correct_count / predicted_count if predicted_count else None,
            recall=correct_count / true_count if true_count else None,
        )
        for name, correct_count, true_count, predicted_count in zip(
            classes, confusion.diagonal(), confusion.sum(1), confusion.sum(0), strict=True
        )
    ]


def _scale_pose_to_image(pose: NDArray[np.float64]) -> NDArray[np.float64]:
    """Convert `pose` (V, 2), whose y points up, to centred SVG coordinates, whose y points down."""
    image_size = np.array(_POSE_IMAGE_SIZE)
    low = pose.min(0)
    high = pose.max(0)
    scale = 0.9 * min(image_size / np.maximum(high - low, 1e-9))
    return np.round((pose - (low + high) / 2) * [scale, -scale] + image_size / 2, 1)


@torch.no_grad()
def _find_changed_edges(model: Model) -> list[list[_Edge]]:
    """Return, for each layer, the edges of its learned joint graphs that training changed most."""
    with torch.random.fork_rng(devices=[]):
        initial_model = Model(model.network.architecture, model.recipe, model.signature)
    joint_count = len(model.signature.layout)
    edges_by_layer = []
    for block, initial_block in zip(model.network.blocks, initial_model.network.blocks, strict=True):
        change = torch.zeros(joint_count, joint_count)
        for graphs, initial_graphs in zip(
            block.graphs.parameters(), initial_block.graphs.parameters(), strict=True
        ):
            if graphs.shape[1:] == change.shape:
                change += _compute_graph_change(graphs, initial_graphs)
        edges_by_layer.append(_select_strongest_edges(change))
    return edges_by_layer


def _compute_graph_change(graphs: Tensor, initial_graphs: Tensor) -> Tensor:
    """Return the absolute change (V, V), summed over the K graphs of a parameter (K, V, V)."""
    # Weight decay scales the initial graphs without changing their structure, so that component is removed.
    squared_norm = initial_graphs.square().sum().clamp(min=1e-12)
    projection = initial_graphs * (graphs * initial_graphs).sum() / squared_norm
    return (graphs - projection).abs().sum(0)


def _select_strongest_edges(weights: Tensor) -> list[_Edge]:
    """Return the undirected edges with the largest positive `weights` (V, V)."""
    joint_count = len(weights)
    undirected_weights = (weights + weights.T).triu(1)
    values, flat_indices = undirected_weights.flatten().topk(min(_MAX_EDGES_PER_LAYER, joint_count))
    edges = []
    for value, flat_index in zip(values, flat_indices, strict=True):
        if value > 0:
            first_joint, second_joint = divmod(int(flat_index), joint_count)
            edges.append(_Edge(first_joint, second_joint, float(value / values[0])))
    return edges
