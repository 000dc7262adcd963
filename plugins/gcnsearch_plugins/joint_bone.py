"""A layer that updates joints and bones from each other."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from gcnsearch.nn import Context, ConvNorm, EdgeSpatial, Module, SubsetConv
from gcnsearch.nn.aggregation import aggregate_joints
from gcnsearch.nn.backends.recomputation import recompute_in_backward
from gcnsearch_plugins.options import ProperFraction


class JointBoneUpdate(EdgeSpatial):
    """DGNN's update: joints read their outgoing and incoming bones, and bones their ends (Shi et al., CVPR 2019).

    The two incidence matrices are learned.

    Args:
        frozen: The initial fraction of training during which the incidence matrices are frozen.
        unmatched: For `compat:`. Initializes them as the released code does: the column order differs from the
            bone order, and each row is divided by the joint's total degree.
    """

    def __init__(self, context: Context, *, frozen: ProperFraction = 0, unmatched: bool = False) -> None:
        super().__init__()
        self.incidence = _Incidence(context.layout.parents, frozen, unmatched)
        self.joints = _create_projection(context)
        self.edges = _create_projection(context)

    def forward(self, joints: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
        joints_to_edges = self.incidence.matrices[None, :, None]
        new_joints = _update_features(self.joints, joints, edges, joints_to_edges.mT)
        new_edges = _update_features(self.edges, edges, joints, joints_to_edges)
        return new_joints, new_edges


def _update_features(project: ConvNorm[SubsetConv], x: Tensor, neighbours: Tensor, graph: Tensor) -> Tensor:
    """Project three subsets: `x` itself, and `neighbours` aggregated by each of the two incidence matrices."""

    def gather_subsets() -> Tensor:
        aggregated = aggregate_joints(neighbours, graph)
        return torch.cat([x[:, :, None].to(aggregated.dtype), aggregated], 2)

    return recompute_in_backward(gather_subsets, partial(project, relu=True))


class _Incidence(Module):
    """`matrices` is (source or target, joint, edge). The edge of each component's root is a self-loop."""

    def __init__(self, parents: tuple[int, ...], frozen: float, unmatched: bool) -> None:
        super().__init__()
        edges = [(parent, child) for child, parent in enumerate(parents)]
        if unmatched:
            edges.sort(key=lambda edge: (edge[0] == edge[1], edge))
        incidence = nn.functional.one_hot(torch.tensor(edges), len(parents)).permute(1, 2, 0).float()
        degrees = incidence.sum((0, 2), keepdim=True) if unmatched else incidence.sum(2, keepdim=True)
        self.matrices = nn.Parameter((incidence / degrees.clamp(min=1) + 1e-6).contiguous())
        self.frozen = frozen

    def trains_at(self, progress: float) -> bool:
        return progress >= self.frozen


def _create_projection(context: Context) -> ConvNorm[SubsetConv]:
    conv = SubsetConv(context.in_channels, context.out_channels, 3)
    replace(context, init="uniform").initialise(
        conv, fan_in=3 * context.in_channels, fan_out=context.out_channels
    )
    return ConvNorm(conv, context.norm(context.out_channels))
