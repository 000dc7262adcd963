"""One layer of a network."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gcnsearch.nn.contracts import Context, EdgeSpatial, Module, Spatial
from gcnsearch.nn.slots import Slot, build_module
from gcnsearch.space.architecture import SHARED_SLOTS, Layer
from gcnsearch.utils.errors import InputError

_RESIDUAL_KERNELS = {"pointwise": 1, "temporal": 9}


class State(NamedTuple):
    """The tensors that one layer passes to the next.

    Attributes:
        joints: Joint features (N, V, T, C).
        edges: Edge features of the same shape after an `EdgeSpatial` layer, and otherwise None.
        links: Graphs (N, subsets, V, V) that a `Links` module inferred from the input, or None.
    """

    joints: Tensor
    edges: Tensor | None = None
    links: Tensor | None = None

    def select_rows(self, indices: Tensor) -> "State":
        """Return the rows at `indices` of every tensor."""
        return State._make(None if tensor is None else tensor.index_select(0, indices) for tensor in self)


class Block(nn.Module):
    """The module that computes a `Layer`: graph convolution, attention, temporal operator and residual.

    Args:
        alternatives: One layer, or several that differ only in their shared slots. The block holds the modules of
            all of them, and runs the first until `select` is called.
        context: The block's input channels and position in the network.
        activated: Whether a ReLU follows the residual addition.

    Raises:
        InputError: If a module cannot be built, or an `EdgeSpatial` module is given graphs.
    """

    parents: Tensor

    def __init__(self, alternatives: Sequence[Layer], context: Context, *, activated: bool = True) -> None:
        super().__init__()
        layer = alternatives[0]
        layer_context = replace(context, out_channels=layer.width, stride=layer.stride)
        if layer.basis:
            basis_module = build_module("basis", layer.basis, layer_context)
            layer_context = replace(layer_context, basis=basis_module().float())
        self.basis = layer_context.basis
        self.activated = activated
        spatial_channels = layer.width if layer.widen == "spatial" else context.in_channels
        spatial_context = replace(layer_context, out_channels=spatial_channels, stride=1)

        def build_slot(name: str, slot_context: Context) -> Slot:
            return Slot(name, [alternative.get_modules(name) for alternative in alternatives], slot_context)

        link_subsets = self.basis.new_zeros(context.links, *self.basis.shape[1:])
        self.spatial: Spatial = build_module(
            "spatial", layer.spatial, replace(spatial_context, basis=torch.cat([self.basis, link_subsets]))
        )
        if isinstance(self.spatial, EdgeSpatial) and any(alternative.graphs for alternative in alternatives):
            raise InputError(
                f"graphs must be empty, because the spatial module {layer.spatial} uses no graphs",
                "Remove the graphs, or choose another spatial module.",
                f"layers[{context.layer}].graphs",
            )
        graph_context = replace(spatial_context, graph_channels=self.spatial.graph_channels)
        self.graphs = build_slot("graphs", graph_context)
        self.attention = build_slot("attention", replace(spatial_context, in_channels=spatial_channels))
        self.temporal = build_slot("temporal", replace(layer_context, in_channels=spatial_channels))
        self.parallel = build_slot("parallel", layer_context)
        self.merge = build_slot("merge", replace(layer_context, in_channels=layer.width, stride=1))
        self.residual = (
            None if layer.residual == "none" else layer_context.shortcut(_RESIDUAL_KERNELS[layer.residual])
        )
        self.register_buffer("parents", torch.tensor(context.layout.parents), persistent=False)
        self.select(layer)

    def select(self, layer: Layer) -> None:
        """Activate the modules of `layer`, which must all occur in `alternatives`."""
        for name in SHARED_SLOTS:
            getattr(self, name).select(layer.get_modules(name))

    def iterate_active_modules(self) -> Iterator[Module]:
        """Yield the plugin modules that the selected layer runs."""
        yield self.spatial
        for name in SHARED_SLOTS:
            yield from (module for module, _ in getattr(self, name).active)

    def forward(self, state: State) -> State:
        """Map features (N, V, T, in_channels) to (N, V, ⌈T / stride⌉, width). `links` passes through."""
        x, edges, links = state
        if isinstance(self.spatial, EdgeSpatial):
            if edges is None:
                edges = x - x.index_select(1, self.parents)
            new_joints, new_edges = self.spatial(x, edges)
            new_joints = self._apply_temporal_stage(x, new_joints)
            new_edges = self._apply_temporal_stage(edges, new_edges)
            return State(new_joints, new_edges, links)
        graph = self._sum_graphs(x)
        if links is not None:
            graph = graph.expand(x.shape[0], len(self.basis), -1, -1, -1)
            graph = torch.cat([graph, links[:, :, None].expand(-1, -1, graph.shape[2], -1, -1)], 1)
        return State(self._apply_temporal_stage(x, self.spatial(x, graph)), None, links)

    def _apply_temporal_stage(self, x: Tensor, y: Tensor) -> Tensor:
        """Apply the rest of the layer to the spatial module's output `y`. `x` is the layer's input."""
        for module, _ in (*self.attention.active, *self.temporal.active):
            y = module(y)
        for module, _ in self.parallel.active:
            y = y + module(x)
        for module, _ in self.merge.active:
            y = module(y.relu())
        if self.residual is None:
            return y.relu() if self.activated else y
        y = y + self.residual(x)
        return y.relu_() if self.activated else y

    def _sum_graphs(self, x: Tensor) -> Tensor:
        """Return the weighted sum of the active graphs, or the identity if there are none."""
        total = None
        for module, weight in self.graphs.active:
            if total is None:
                graph = self._compute_graph(module, x)
                total = graph if weight == 1 else graph * weight
                continue
            fused_sum = module.add_to_graph(total, weight, x)
            total = (
                total.add(self._compute_graph(module, x), alpha=weight) if fused_sum is None else fused_sum
            )
        if total is None:
            return torch.eye(x.shape[1], dtype=x.dtype, device=x.device)[None, None, None]
        return total

    def _compute_graph(self, module: Module, x: Tensor) -> Tensor:
        """Return `module(x)`, validated and reshaped to (N or 1, K or 1, C or 1, V, V)."""
        graph = module(x)
        matrix_shape = (x.shape[1], x.shape[1])
        full_shape = (x.shape[0], len(self.basis), self.spatial.graph_channels)
        leading_shape = graph.shape[:-2]
        missing_axis_count = len(full_shape) - len(leading_shape)
        is_broadcastable = all(
            size == full_size or size == 1 for size, full_size in zip(leading_shape, full_shape, strict=False)
        )
        if graph.shape[-2:] != matrix_shape or missing_axis_count < 0 or not is_broadcastable:
            raise InputError(
                f"{type(module).__name__} returned a graph of shape {tuple(graph.shape)}",
                f"The last two axes must be {matrix_shape}. Any leading axes must be a prefix of "
                f"(clips, subsets, channels) = {full_shape}, in which any size may be 1.",
            )
        return graph.reshape(*leading_shape, *[1] * missing_axis_count, *matrix_shape)
