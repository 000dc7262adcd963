"""Transferring weights from a trained model to a new one, for fine-tuning."""

from collections import defaultdict
from collections.abc import Collection

import torch
from torch import Tensor, nn

from gcnsearch.data.layout import Layout
from gcnsearch.models.model import Model
from gcnsearch.nn.layers import Conv, Norm
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option


def transfer_weights(source: Model, target: Model) -> tuple[dict[str, Tensor], dict[str, list[str]]]:
    """Select the weights of `source` that have the same meaning in `target`. Neither model is changed.

    Classes and joints are matched by name. A tensor that is indexed by joint is transferred only if `source`
    has all the joints of `target`.

    Returns:
        A partial state dict for `target.network`, and the names of the network's parts under the keys
        `kept`, `partly kept` and `reset`.

    Raises:
        InputError: If no parameter of any layer can be transferred.
    """
    source_state = source.network.state_dict()
    state = {}
    for key, initial_tensor in target.network.state_dict().items():
        if key in source_state:
            tensor = _adapt_tensor(key, source_state[key], initial_tensor, source, target)
            if tensor is not None and tensor.shape == initial_tensor.shape:
                state[key] = tensor.contiguous()
    if not any(key.startswith("layers.") and key in state for key, _ in target.network.named_parameters()):
        raise InputError(
            "no layer of the initial model matches the architecture",
            "Give the initial model as the architecture too.",
            format_option("init"),
        )
    return state, _summarize_transfer(state, source, target)


def _adapt_tensor(
    key: str, tensor: Tensor, initial_tensor: Tensor, source: Model, target: Model
) -> Tensor | None:
    """Return the source's `tensor` in the target's class and joint order, or None if it does not apply."""
    network = target.network
    module = network.get_submodule(key.rpartition(".")[0])
    has_same_joints = source.signature.layout.joints == target.signature.layout.joints
    if module is network.head:
        return _reorder_classes(tensor, initial_tensor, source.classes, target.classes)
    if module in (network.stem, network.edge_stem):
        has_same_inputs = (
            source.network.architecture.inputs == network.architecture.inputs
            and source.preprocess.out_channels == target.preprocess.out_channels
        )
        return tensor if has_same_joints and has_same_inputs else None
    if has_same_joints or isinstance(module, Conv | Norm | nn.Linear):
        return tensor
    return _reorder_joints(tensor, source.signature.layout, target.signature.layout)


def _reorder_classes(
    tensor: Tensor, initial_tensor: Tensor, source_classes: tuple[str, ...], target_classes: tuple[str, ...]
) -> Tensor | None:
    """Return the head's rows in the target's class order. A new class keeps its row of `initial_tensor`."""
    if tensor.shape[1:] != initial_tensor.shape[1:] or set(source_classes).isdisjoint(target_classes):
        return None
    rows = [
        tensor[source_classes.index(name)] if name in source_classes else initial_row
        for name, initial_row in zip(target_classes, initial_tensor.cpu(), strict=True)
    ]
    return torch.stack(rows)


def _reorder_joints(tensor: Tensor, source_layout: Layout, target_layout: Layout) -> Tensor | None:
    """Return a graph or per-joint tensor in the target's joint order. One without a joint axis is unchanged."""
    joint_count = len(source_layout)
    joint_axes = [axis for axis in range(tensor.ndim)[-2:] if tensor.shape[axis] % joint_count == 0]
    if not joint_axes:
        return tensor
    if not set(target_layout.joints) <= set(source_layout.joints):
        return None
    joint_indices = torch.tensor([source_layout.joints.index(name) for name in target_layout.joints])
    for axis in joint_axes:
        blocks = tensor.unflatten(axis, (-1, joint_count))  # a window of frames repeats the joints
        tensor = blocks.index_select(axis + 1, joint_indices).flatten(axis, axis + 1)
    return tensor


def _summarize_transfer(
    transferred_keys: Collection[str], source: Model, target: Model
) -> dict[str, list[str]]:
    """Group the target's parts, such as `stem` or `layers.0.graphs`, by how much of each was transferred."""
    flags_by_part = defaultdict(list)
    for key, _ in target.network.named_parameters():
        depth = 3 if key.startswith("layers.") else 1
        part = ".".join(key.split(".")[:depth])
        flags_by_part[part].append(key in transferred_keys)
    has_new_classes = not set(target.classes) <= set(source.classes)
    summary: dict[str, list[str]] = {"kept": [], "partly kept": [], "reset": []}
    for part, flags in flags_by_part.items():
        if not any(flags):
            summary["reset"].append(part)
        elif not all(flags) or (part == "head" and has_new_classes):
            summary["partly kept"].append(part)
        else:
            summary["kept"].append(part)
    return summary
