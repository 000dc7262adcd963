"""Construction and normalization of graphs of shape (..., V source, V target)."""

import torch
from torch import Tensor

from gcnsearch.data.layout import Layout


def normalize_columns(graph: Tensor) -> Tensor:
    """Scale each column to sum to 1, so that a target averages its sources. A zero column stays zero."""
    column_sums = graph.sum(-2, keepdim=True)
    return graph / torch.where(column_sums > 0, column_sums, 1)


def normalize_symmetrically(graph: Tensor) -> Tensor:
    """Return D^(-1/2) A D^(-1/2). The row and column of an isolated joint stay zero."""
    degrees = graph.sum(-1)
    scale = torch.where(degrees > 0, degrees, 1).rsqrt()
    return scale[..., :, None] * graph * scale[..., None, :]


def create_outward_graph(layout: Layout) -> Tensor:
    """Return the edges that do not lead towards the centre. In a tree, these lead from parent to child."""
    depth = torch.tensor(layout.depths)
    return torch.from_numpy(layout.adjacency()) * (depth[:, None] <= depth)


def create_exact_distance_graphs(distances: Tensor, scales: int) -> Tensor:
    """Return (scales, V, V), where graph k links nodes at distance k, with self-loops, normalized."""
    masks = [(distances == k) | (distances == 0) for k in range(scales)]
    return normalize_symmetrically(torch.stack(masks).double())
