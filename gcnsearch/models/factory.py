"""Building a network without preprocessing, for use in the caller's training loop."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from gcnsearch.data.layout import Layout, load_layout
from gcnsearch.data.transforms.streams import Streams
from gcnsearch.models.published_weights import count_source_values, load_published_weights
from gcnsearch.nn.network import Network, Task
from gcnsearch.nn.slots import check_modules
from gcnsearch.space.architecture import Architecture
from gcnsearch.space.loading import load_architecture, load_architecture_space, resolve_architecture
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.files import StrPath
from gcnsearch.utils.option_names import format_option


def build_model(
    arch: Architecture | StrPath,
    layout: Layout | StrPath = "ntu-25",
    classes: int = 60,
    people: int = 2,
    channels: int = 3,
) -> nn.Module:
    """Build a newly initialised network, without preprocessing.

    Args:
        arch: An architecture, an architecture file, a search directory or a published model's name.
        layout: A layout, a layout file or a bundled layout's name.
        classes: The number of classes.
        people: The number of people in a clip.
        channels: The number of values for each joint.

    Returns:
        A module that maps joints (N, channels, T, V, people) to logits (N, classes).

    Raises:
        InputError: If a count is below 1, or `arch` or `layout` is invalid.
    """
    for name, count in {"classes": classes, "people": people, "channels": channels}.items():
        if count < 1:
            raise InputError(f"{name} must be >= 1, got {count}")
    space = load_architecture_space(arch)
    layout = load_layout(layout)
    architecture = resolve_architecture(space)
    check_modules(space)
    network = Network(architecture, Task(layout, classes, people, channels * len(architecture.inputs)))
    if architecture.inputs == ("joint",):
        return network
    return nn.Sequential(Streams(layout, architecture.inputs, channels), network)


def from_published(
    name: StrPath, state_dict: Mapping[str, Any], layout: Layout | StrPath = "ntu-25"
) -> Network:
    """Build a published network with weights that its authors' code saved.

    The dtype and the numbers of classes, people and channels are inferred from the weights.

    Args:
        name: A published model's name, or an architecture file with `compat.checkpoint` rules.
        state_dict: The authors' state dict, or a checkpoint that has it under the key `state_dict`.
        layout: The layout on which the weights were trained.

    Returns:
        The network in evaluation mode. It maps preprocessed joints (N, C, T, V, M) to logits (N, classes).

    Raises:
        InputError: If the weights do not match the architecture or `layout`.
    """
    architecture = load_architecture(name)
    layout = load_layout(layout)
    state = state_dict.get("state_dict", state_dict)
    class_count = count_source_values("head.bias", state, architecture.compat)
    stem_size = count_source_values("stem.bias", state, architecture.compat)
    if stem_size % len(layout):
        raise InputError(
            f"the weights are not for the {len(layout)} joints of {layout.name}",
            f"Give their layout with {format_option('layout')}.",
        )
    is_double = any(str(getattr(value, "dtype", "")).endswith("float64") for value in state.values())
    errors = []
    for person_count, channel_count in _list_input_sizes(architecture, stem_size // len(layout)):
        network = Network(architecture, Task(layout, class_count, person_count, channel_count))
        try:
            load_published_weights(network.to(torch.float64 if is_double else torch.float32), state)
        except InputError as error:
            errors.append(error)
        else:
            return network.eval()
    raise errors[0]


def _list_input_sizes(architecture: Architecture, values_per_joint: int) -> list[tuple[int, int]]:
    """Return the (person count, channel count) pairs that a stem's size allows, most likely first."""
    if architecture.stem != "per_person":
        return [(2, values_per_joint)]
    # This stem gives only people × channels, so the other weights must decide between the factorisations.
    return [
        (values_per_joint // channel_count, channel_count)
        for channel_count in (3, 2, 4, values_per_joint)
        if values_per_joint % channel_count == 0
    ]
