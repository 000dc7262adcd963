"""Bases: ways to split a skeleton into subsets, each with a separate projection."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from gcnsearch.nn import Basis, Context
from gcnsearch_plugins.matrices import (
    create_exact_distance_graphs,
    create_outward_graph,
    normalize_columns,
    normalize_symmetrically,
)
from gcnsearch_plugins.options import SmallInt


class _PrecomputedBasis(Basis):
    def __init__(self, *graphs: Tensor) -> None:
        super().__init__()
        self.graphs = torch.stack([graph.double() for graph in graphs])

    def forward(self) -> Tensor:
        return self.graphs


class Renormalised(_PrecomputedBasis):
    """One subset: the adjacency with self-loops, normalised symmetrically (Kipf and Welling, ICLR 2017)."""

    def __init__(self, context: Context) -> None:
        super().__init__(
            normalize_symmetrically(torch.from_numpy(context.layout.adjacency()) + torch.eye(context.joints))
        )


class Directed(_PrecomputedBasis):
    """Three subsets: a joint itself, its parent and the mean of its children (Shi et al., CVPR 2019).

    Args:
        transposed: For `compat:`. Transposes each graph, as CTR-GCN's released code does.
    """

    def __init__(self, context: Context, *, transposed: bool = False) -> None:
        outward = create_outward_graph(context.layout)
        graphs = torch.eye(context.joints), normalize_columns(outward), normalize_columns(outward.T)
        super().__init__(*(graph.T if transposed else graph for graph in graphs))


class Partitions(_PrecomputedBasis):
    """ST-GCN's uniform, distance or spatial partition of the joints within `radius` bones (Yan et al., AAAI 2018).

    This follows the released code, whose spatial partition treats all joints beyond `radius` as equally far from
    the centre. It therefore distinguishes inward from outward edges only near the centre. See `centripetal`.

    Args:
        by: The partition strategy.
        radius: The largest distance between linked joints, in bones.
    """

    def __init__(
        self,
        context: Context,
        *,
        by: Literal["uniform", "distance", "spatial"] = "spatial",
        radius: SmallInt = 1,
    ) -> None:
        distances = torch.from_numpy(context.layout.distances())
        masks = [distances == hop for hop in range(radius + 1)]
        if by == "uniform":
            masks = [distances <= radius]
        elif by == "spatial":
            centre_distances = distances[context.layout.centre]
            centre_distances = centre_distances.where(centre_distances <= radius, torch.inf)
            inward = centre_distances[:, None] >= centre_distances
            masks = [masks[0], *(mask & direction for mask in masks[1:] for direction in (inward, ~inward))]
        normalized = normalize_columns((distances <= radius).double())
        super().__init__(*(normalized * mask for mask in masks))


class Centripetal(_PrecomputedBasis):
    """ST-GCN's spatial partition as defined in its paper (Yan et al., AAAI 2018).

    The subsets are the neighbours at an equal, a smaller and a greater distance from the centre.
    Distance to the centre is counted in bones; the paper measures it in the training clips.
    """

    def __init__(self, context: Context) -> None:
        depth = torch.tensor(context.layout.depths)
        neighbours = torch.from_numpy(context.layout.adjacency()) + torch.eye(context.joints)
        masks = depth[:, None] == depth, depth[:, None] < depth, depth[:, None] > depth
        subsets = [neighbours * mask for mask in masks]
        super().__init__(
            *((normalize_columns(graph) * normalize_columns(graph.T).T).sqrt() for graph in subsets)
        )


class TransitionPowers(_PrecomputedBasis):
    """AS-GCN's structural links as in its paper: walks of up to `order` bones (Li et al., CVPR 2019).

    The subsets are a joint itself, and each power of the outward and the inward transition matrix.
    """

    def __init__(self, context: Context, *, order: SmallInt = 4) -> None:
        outward = create_outward_graph(context.layout)
        transitions = normalize_columns(outward), normalize_columns(outward.T)
        walks = (matrix.matrix_power(power) for power in range(1, order + 1) for matrix in transitions)
        super().__init__(torch.eye(context.joints), *walks)


class ExactDistance(_PrecomputedBasis):
    """MS-G3D's disentangled scales: subset k links joints exactly k bones apart (Liu et al., CVPR 2020)."""

    def __init__(self, context: Context, *, scales: SmallInt = 13) -> None:
        super().__init__(*create_exact_distance_graphs(torch.from_numpy(context.layout.distances()), scales))


class RandomBasis(_PrecomputedBasis):
    """Random graphs independent of the skeleton, to initialize a learned graph (Duan et al., 2022).

    The seed is constant, so a saved model need not store the graphs.
    """

    def __init__(self, context: Context, *, subsets: SmallInt = 8) -> None:
        graphs = np.random.RandomState(0).normal(0.04, 0.02, (subsets, context.joints, context.joints))
        super().__init__(*torch.from_numpy(graphs))
