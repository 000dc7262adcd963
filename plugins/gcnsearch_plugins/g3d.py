"""A graph convolution across joints and frames at once."""

import torch
from torch import Tensor, nn

from gcnsearch.nn import Context, ConvNorm, SubsetConv, Window, safe_conv2d
from gcnsearch.nn.backends.convolution import convolve_pointwise
from gcnsearch_plugins.matrices import create_exact_distance_graphs
from gcnsearch_plugins.options import KernelSize, SmallInt


class G3d(Window):
    """MS-G3D's pathway: a multi-scale graph over a window of frames, which then collapses (Liu et al., CVPR 2020).

    The graph is the same for every window, so aggregation is a convolution along time whose channels are joints,
    and no window is unfolded in memory.

    Args:
        window: The odd number of frames in a window.
        dilation: The step between a window's frames.
        scales: The number of graphs. Graph k links nodes at distance k.
    """

    basis: Tensor

    def __init__(
        self, context: Context, *, window: KernelSize = 3, dilation: SmallInt = 1, scales: SmallInt = 6
    ) -> None:
        super().__init__()
        self.window = window
        self.dilation = dilation
        self.stride = context.stride
        distances = torch.from_numpy(context.layout.distances()).clamp(min=1).repeat(window, window)
        basis = create_exact_distance_graphs(distances.fill_diagonal_(0), scales).float()
        self.register_buffer("basis", basis, persistent=False)
        self.offset = nn.Parameter(torch.empty_like(basis).uniform_(-1e-6, 1e-6))
        hidden_channels = context.in_channels if context.layer else context.out_channels
        self.project = _create_subset_projection(context, context.in_channels, hidden_channels, scales)
        self.collapse = _create_subset_projection(context, hidden_channels, context.out_channels, window)

    def forward(self, x: Tensor) -> Tensor:
        _, joints, _, channels = x.shape
        # Axes: scale, source frame, source joint, target frame, target joint.
        graph = (self.basis + self.offset).view(-1, self.window, joints, self.window, joints)
        conv = self.project.conv
        scales = graph.shape[0]
        if channels < conv.weight.shape[0]:
            aggregated = self._aggregate_windows(x, graph.permute(4, 3, 0, 2, 1).flatten(0, 2))
            nodes = self.project(aggregated.unflatten(1, (-1, scales)))
        else:  # project first: once per frame, instead of once per window that contains the frame
            values = convolve_pointwise(
                x, id(self), lambda: (conv.weight.transpose(0, 1).flatten(0, 1)[:, None], None)
            )
            values = values.unflatten(-1, (scales, -1)).transpose(2, 3).flatten(1, 2)
            nodes = self._aggregate_windows(
                values, graph.permute(4, 3, 2, 0, 1).reshape(-1, joints * scales, self.window)
            )
            nodes = self.project.bn(nodes + conv.compute_total_bias().to(nodes.dtype))
        return self.collapse(nodes.relu_().unflatten(1, (joints, self.window)))

    def _aggregate_windows(self, x: Tensor, graph: Tensor) -> Tensor:
        """Map (N, sources, T, C) to (N, targets, ⌈T / stride⌉, C), by a graph (targets, sources, window)."""
        padding = self.dilation * (self.window - 1) // 2
        weight = graph.contiguous()[..., None]
        return safe_conv2d(x.contiguous(), weight, None, (self.stride, 1), (padding, 0), (self.dilation, 1))


def _create_subset_projection(
    context: Context, in_channels: int, out_channels: int, subsets: int
) -> ConvNorm[SubsetConv]:
    conv = SubsetConv(in_channels, out_channels, subsets)
    context.initialise(conv, fan_in=subsets * in_channels, fan_out=out_channels)
    return ConvNorm(conv, context.norm(out_channels))
