"""Checking a module against its contract, inside a small network."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor, nn

from gcnsearch.data.layout import Layout, load_layout
from gcnsearch.nn.contracts import CONTRACTS, EdgeSpatial, Module
from gcnsearch.nn.network import Network, Task
from gcnsearch.runtime.device import Runtime
from gcnsearch.space.architecture import Architecture, Layer, ModuleSpec
from gcnsearch.space.loading import load_space
from gcnsearch.training.tasks import ClassificationTask
from gcnsearch.utils import registry
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import is_command_line
from gcnsearch.utils.plugin_options import validate_options
from gcnsearch.utils.yaml_file import Node

# A cycle of four joints, a separate pair and an isolated joint.
_DISCONNECTED_LAYOUT = Layout(
    "a disconnected layout", tuple("abcdefg"), ((0, 1), (1, 2), (2, 3), (0, 3), (4, 5)), 0
)
_HIDDEN_WIDTH = 18
_OUTPUT_WIDTH = 27


@dataclass(frozen=True)
class Check:
    """The result of one check of a module.

    Attributes:
        name: `shapes`, `gradients`, `independence`, `saving` or `devices`.
        problem: The cause of the failure, or None if the check passed.
        hint: How to correct the module, or None if the check passed.
    """

    name: str
    problem: str | None = None
    hint: str | None = None


class _NetworkFactory:
    """Creates two-layer networks that contain the module under test."""

    def __init__(self, spec: ModuleSpec, plugin: type[Module]) -> None:
        self.plugin = plugin
        slot = next(slot for slot, contract in CONTRACTS.items() if issubclass(plugin, contract))
        template = load_space("nas_gcn", "quick").resolve({}).layers[1]
        layer_fields = dict(template)
        layer_fields["graphs"] = () if issubclass(plugin, EdgeSpatial) else template.graphs[:1]
        network_fields: dict[str, Any] = {}
        if slot not in layer_fields:
            network_fields[slot] = spec
        elif isinstance(layer_fields[slot], tuple):
            layer_fields[slot] = (*layer_fields[slot], spec)
        else:
            layer_fields[slot] = spec
        layers = (
            Layer(**layer_fields | {"width": _HIDDEN_WIDTH, "stride": 1}),
            Layer(**layer_fields | {"width": _OUTPUT_WIDTH, "stride": 2}),
        )
        self._architecture = Architecture(layers=layers, **network_fields)

    def create_network(self, layout: Layout = _DISCONNECTED_LAYOUT, channel_count: int = 3) -> Network:
        network = Network(self._architecture, Task(layout, classes=4, people=1, channels=channel_count))
        with torch.no_grad():  # perturb the weights, since a zero-initialised gate would mask its branch
            for parameter in network.parameters():
                parameter.add_(torch.randn_like(parameter), alpha=0.1)
        return network


def _create_input(network: Network, clip_count: int = 4, frame_count: int = 9) -> Tensor:
    """Return random clips (N, C, T, V, 1), with the dtype and device of `network`."""
    x = torch.randn(clip_count, network.task.channels, frame_count, len(network.task.layout), 1)
    return x.to(network.head.weight)


def _run_backward(network: Network, x: Tensor) -> None:
    """Compute the training loss of clips `x` (N, C, T, V, 1) and its gradients."""
    labels = torch.zeros(len(x), dtype=torch.long, device=x.device)
    loss = ClassificationTask(network.train(), 0)(x, labels)
    if network.links and network.links.pretraining:
        loss = loss + ClassificationTask(network, 0)(x, labels, pretraining=True)
    loss.backward()
    if not loss.isfinite():
        raise InputError("the loss is NaN or infinite")


def _check_shapes(factory: _NetworkFactory) -> None:
    cases = [(load_layout("ntu-25"), 3), (load_layout("coco-17"), 2), (_DISCONNECTED_LAYOUT, 3)]
    for layout, channel_count in cases:
        network = factory.create_network(layout, channel_count).eval()
        for clip_count, frame_count in [(1, 2), (2, 7), (5, 16)]:
            try:
                _check_features(network, clip_count, frame_count)
            except Exception as error:
                raise InputError(
                    f"on {layout.name}, with {clip_count} clips of {frame_count} frames: {_format_error(error)}"
                ) from None


def _check_features(network: Network, clip_count: int, frame_count: int) -> None:
    features = network.forward_features(
        _create_input(network, clip_count, frame_count)
    ).joints  # (N, V, T, C)
    expected_shape = (clip_count, len(network.task.layout), (frame_count + 1) // 2, _OUTPUT_WIDTH)
    if features.shape != expected_shape:
        raise InputError(f"the layer's output shape must be {expected_shape}, got {tuple(features.shape)}")
    if not features.isfinite().all():
        raise InputError("the layer's output is NaN or infinite")


def _check_gradients(factory: _NetworkFactory) -> None:
    network = factory.create_network()
    _run_backward(network, _create_input(network))
    for module in network.modules():
        if not isinstance(module, factory.plugin):
            continue
        for name, parameter in module.named_parameters():
            if parameter.grad is None and parameter.requires_grad:
                raise InputError(f"the parameter '{name}' gets no gradient")
            if parameter.grad is not None and not parameter.grad.isfinite().all():
                raise InputError(f"the gradient of '{name}' is NaN or infinite")
        _check_parameters_are_registered(module)


def _check_parameters_are_registered(module: nn.Module) -> None:
    """Detect parameters in a plain list or tuple, which the optimiser would never update."""
    registered_ids = {id(parameter) for parameter in module.parameters()}
    for name, value in vars(module).items():
        if not isinstance(value, list | tuple):
            continue
        parameters = [item for item in value if isinstance(item, nn.Parameter)]
        for item in value:
            if isinstance(item, nn.Module):
                parameters.extend(item.parameters())
        if any(id(parameter) not in registered_ids for parameter in parameters):
            raise InputError(f"'{name}' is a plain list, so its parameters are not registered")


@torch.no_grad()
def _check_independence(factory: _NetworkFactory) -> None:
    network = factory.create_network().eval()
    x = _create_input(network)
    batch_logits = network(x)
    if not torch.equal(batch_logits, network(x)):
        raise InputError("two forward passes over the same clips differ")
    single_clip_logits = torch.cat([network(clip[None]) for clip in x])
    if not torch.allclose(batch_logits, single_clip_logits, atol=1e-4, rtol=1e-4):
        raise InputError("a clip's output depends on the other clips in its batch")


def _check_saving(factory: _NetworkFactory) -> None:
    original = factory.create_network()
    reloaded = factory.create_network()
    x = _create_input(original)
    _run_backward(original, x)  # updates any running statistics
    state_dict = {key: value.contiguous() for key, value in original.state_dict().items()}
    reloaded.load_state_dict(load(save(state_dict)))
    if not torch.allclose(original.eval()(x), reloaded.eval()(x), atol=1e-6):
        raise InputError("the output changes after the state dict is saved and reloaded")


def _check_devices(factory: _NetworkFactory) -> None:
    network = factory.create_network().double()
    _run_backward(network, _create_input(network))
    devices = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    for device in devices:
        network = factory.create_network().to(device)
        with Runtime(torch.device(device), torch.bfloat16).autocast():
            _run_backward(network, _create_input(network))
    # The meta device detects a tensor that `to` does not move, even without a GPU. It does not implement
    # every operation, so other errors are ignored.
    network = factory.create_network().to("meta")
    try:
        with suppress(NotImplementedError):
            network(_create_input(network))
    except RuntimeError as error:
        if "device" in str(error):
            raise InputError(str(error)) from None


# The function of each check, and the hint for its failure.
_CHECKS: dict[str, tuple[Callable[[_NetworkFactory], None], str]] = {
    "shapes": (
        _check_shapes,
        "Take sizes from `context` and from the input (N, V, T, C). Allow for joints with no bone.",
    ),
    "gradients": (
        _check_gradients,
        "Use every parameter, store lists in nn.ModuleList, and guard square roots and divisions against 0.",
    ),
    "independence": (
        _check_independence,
        "Never reduce over axis 0. Use `context.norm`, and draw noise only in training mode.",
    ),
    "saving": (
        _check_saving,
        "Store every random or learned value in a parameter or with `register_buffer`.",
    ),
    "devices": (
        _check_devices,
        "Store tensors with `register_buffer`, and create new ones from the input, as with x.new_zeros.",
    ),
}


def check_plugin(name: str, options: Mapping[str, Any] | None = None) -> list[Check]:
    """Check a module's shapes, gradients, independence between clips, saving and devices.

    Args:
        name: The name of a registered module.
        options: The module's keyword options, as they would be written in a space file.

    Returns:
        One result per check, with its `name`, `problem` and `hint`. `problem` is None if the check passed. If
        `shapes` fails, the other checks are skipped.

    Raises:
        InputError: The module is unknown or fails to load, or an option is invalid.
    """
    plugin = registry.load_plugin(Module, name)
    options = dict(options or {})
    validate_options(plugin, Node.wrap(options, "--set" if is_command_line() else "`options`"))
    factory = _NetworkFactory(ModuleSpec(type=name, **options), plugin)
    results = []
    for check_name, (run_check, hint) in _CHECKS.items():
        try:
            with Runtime.choose("cpu").use_seed(0):
                run_check(factory)
        except Exception as error:
            results.append(Check(check_name, _format_error(error), hint))
            if check_name == "shapes":  # the other checks need a working forward pass
                break
        else:
            results.append(Check(check_name))
    return results


def _format_error(error: Exception) -> str:
    if isinstance(error, InputError):
        return " ".join(str(error).split())
    return f"{type(error).__name__}: {error}"
