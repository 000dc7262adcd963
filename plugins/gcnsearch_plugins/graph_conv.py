"""Graph convolutions: ways to combine the subsets of a layer's graph."""

from functools import partial
from typing import Literal

from torch import Tensor, nn

from gcnsearch.nn import Context, ConvNorm, Spatial, SubsetConv, matmul
from gcnsearch.nn.aggregation import (
    aggregate_channelwise,
    aggregate_joints,
    apply_graph_convolution,
    move_channels_first,
    move_channels_last,
)
from gcnsearch.nn.backends.elementwise import add_and_activate_
from gcnsearch.nn.backends.recomputation import recompute_in_backward


class GraphConv(Spatial):
    """Aggregates by each subset's graph, projects, sums and normalises (Yan et al., 2018; Shi et al., 2019).

    Args:
        project: Whether to project after or before aggregating. With "before", the biases are aggregated too,
            and a graph's channels are the output's instead of the input's.
        shortcut: Whether to add the input as a residual.
        quiet_start: Whether to initialize the batch norm's weight to 1e-6, so that the shortcut dominates at first.
        bias_per_subset: For `compat:`. Stores K biases, although only their sum matters.
    """

    def __init__(
        self,
        context: Context,
        *,
        project: Literal["after", "before"] = "after",
        shortcut: bool = True,
        quiet_start: bool = False,
        bias_per_subset: bool = False,
    ) -> None:
        super().__init__()
        in_channels = context.in_channels
        out_channels = context.out_channels
        self.subsets = context.subsets
        self.projects_first = project == "before"
        self.graph_channels = out_channels if self.projects_first else in_channels
        conv = SubsetConv(in_channels, out_channels, self.subsets, bias_per_subset or self.projects_first)
        if self.projects_first:
            context.initialise(conv, fan_in=in_channels, fan_out=out_channels)
        else:
            context.initialise(
                conv, fan_in=self.subsets * in_channels, fan_out=self.subsets * in_channels * out_channels
            )
        self.project = ConvNorm(conv, context.norm(out_channels))
        if quiet_start:
            nn.init.constant_(self.project.bn.weight, 1e-6)
        self.shortcut = context.shortcut() if shortcut else None

    def forward(self, x: Tensor, graph: Tensor) -> Tensor:
        graph = graph.expand(-1, self.subsets, -1, -1, -1)
        shortcut = None if self.shortcut is None else self.shortcut(x)
        if graph.shape[2] == 1:
            return apply_graph_convolution(
                x, graph[:, :, 0], self.project, shortcut, aggregate_biases=self.projects_first
            )
        if not self.projects_first:
            return recompute_in_backward(
                partial(aggregate_joints, x, graph), partial(self.project, add=shortcut, relu=True)
            )
        conv = self.project.conv
        weight = conv.weight.transpose(0, 1).flatten(0, 1).expand(x.shape[0], -1, -1)
        values = matmul(weight, x.flatten(1, 2).mT).add_(conv.bias.view(-1, 1))
        y = aggregate_channelwise(values.view(x.shape[0], *conv.bias.shape, *x.shape[1:3]), graph).sum(1)
        return add_and_activate_(self.project.bn(move_channels_last(y)), shortcut, relu=True)


class GroupedConv(Spatial):
    """Gives each subset a separate group of channels, then mixes the groups (Duan et al., 2022)."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.subsets = context.subsets
        self.graph_channels = max(1, context.out_channels // self.subsets)
        width = self.subsets * self.graph_channels
        self.enter = context.conv_norm(context.in_channels, width)
        self.project = context.conv_norm(width, context.out_channels)
        self.shortcut = context.shortcut()

    def forward(self, x: Tensor, graph: Tensor) -> Tensor:
        values = move_channels_first(self.enter(x, relu=True)).unflatten(1, (self.subsets, -1))
        aggregated = move_channels_last(aggregate_channelwise(values, graph).flatten(1, 2))
        return self.project(aggregated, self.shortcut(x), relu=True)
