"""Aggregation of features over joints. These operations have no parameters, so they are functions.

Unless stated otherwise, a graph has shape (N or 1, K subsets, C or 1, V source, V target).
"""

from functools import partial

from torch import Tensor

from gcnsearch.nn.backends.graph_convolution import run_graph_convolution
from gcnsearch.nn.backends.matmul import matmul, permute_contiguous
from gcnsearch.nn.layers import ConvNorm, SubsetConv


def apply_graph_convolution(
    x: Tensor, graph: Tensor, project: ConvNorm[SubsetConv], add: Tensor | None, *, aggregate_biases: bool
) -> Tensor:
    """Compute y = relu(bn(Σ_k (graph[:, k].mT @ x) @ weight[:, k].T + bias) + add).

    Args:
        x: Features (N, V, T, in_channels).
        graph: Shape (N or 1, K, V source, V target), the same for all channels.
        project: The layer that holds `weight`, `bias` and `bn`.
        add: A residual with the shape of the output, or None.
        aggregate_biases: Whether to scale each subset's bias by the column sums of its graph. That is
            equivalent to projecting before aggregating.

    Returns:
        Features (N, V, T, out_channels).
    """
    aggregate_input = partial(aggregate_joints, x, graph[:, :, None])
    return run_graph_convolution(x, graph, aggregate_input, project, add, aggregate_biases)


def aggregate_joints(x: Tensor, graph: Tensor) -> Tensor:
    """Map (N, V, T, C) to (N, V, K, T, C): y[n, w, k, t, c] = Σ_v graph[n, k, c, v, w] · x[n, v, t, c]."""
    row_count, joint_count, frame_count, channel_count = x.shape
    if graph.shape[2] > 1:
        values = move_channels_first(x)[:, None].expand(-1, graph.shape[1], -1, -1, -1)
        return permute_contiguous(aggregate_channelwise(values, graph), 0, 3, 1, 4, 2)
    matrix = graph[:, :, 0].permute(0, 3, 1, 2).flatten(1, 2)  # (N or 1, V target · K, V source)
    y = matmul(matrix.expand(row_count, -1, -1), x.flatten(2))
    return y.view(row_count, joint_count, -1, frame_count, channel_count)


def aggregate_channelwise(values: Tensor, graph: Tensor) -> Tensor:
    """Aggregate channels-first `values` (N, K, C, V, T): y[n, k, c] = graph[n, k, c].T @ values[n, k, c]."""
    graphs = graph.expand(*values.shape[:3], -1, -1).flatten(0, 2)
    return matmul(graphs.mT, values.flatten(0, 2)).view(values.shape)


def move_channels_first(x: Tensor) -> Tensor:
    """Copy (N, V, T, C) to a contiguous (N, C, V, T)."""
    return permute_contiguous(x, 0, 3, 1, 2)


def move_channels_last(x: Tensor) -> Tensor:
    """Copy (N, C, V, T) to a contiguous (N, V, T, C)."""
    return permute_contiguous(x, 0, 2, 3, 1)
