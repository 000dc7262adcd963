"""Graphs that are the same for every clip."""

from typing import Literal

import torch
from torch import Tensor, nn

from gcnsearch.nn import Context, GraphModule
from gcnsearch_plugins.matrices import normalize_symmetrically
from gcnsearch_plugins.options import ProperFraction, SmallInt


class Chebyshev(GraphModule):
    """A fixed graph that links joints up to `order` bones apart (Defferrard et al., 2016; Peng et al., 2020).

    With Â = D^(-1/2) A D^(-1/2), order 1 is I + Â, and higher orders are the matrix polynomials
    T_r = 2 Â T_(r-1) - T_(r-2).

    Args:
        order: The degree of the polynomial.
        normalised: Whether to apply a softmax over source joints.
        elementwise: For `compat:`. The coefficients of a polynomial to apply to each entry of the layer's basis
            instead, as GCN-NAS's released code does. The result links only adjacent joints.
    """

    graph: Tensor

    def __init__(
        self,
        context: Context,
        *,
        order: SmallInt = 2,
        normalised: bool = False,
        elementwise: tuple[float, ...] = (),
    ) -> None:
        super().__init__()
        identity = torch.eye(context.joints, dtype=torch.float64)
        if elementwise:
            graph = elementwise[0] * identity
            for power, coefficient in enumerate(elementwise[1:], 1):
                graph = graph + coefficient * context.basis.double() ** power
            if normalised:
                graph = graph / context.joints
        else:
            adjacency = normalize_symmetrically(torch.from_numpy(context.layout.adjacency()))
            previous, graph = identity, adjacency
            for _ in range(order - 1):
                previous, graph = graph, 2 * adjacency @ graph - previous
            if order == 1:
                graph = identity + adjacency
        if normalised:
            graph = graph.softmax(-2)
        self.register_buffer("graph", graph.float().reshape(1, -1, *identity.shape), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.graph


class Fixed(GraphModule):
    """The layer's basis, unchanged (Kipf and Welling, ICLR 2017; Yan et al., AAAI 2018)."""

    graph: Tensor

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.register_buffer("graph", context.basis.clone(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.graph[None]


class Importance(Fixed):
    """The layer's basis with a learned weight on each of its edges (Yan et al., AAAI 2018)."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.mask = nn.Parameter(torch.ones_like(context.basis))

    def forward(self, x: Tensor) -> Tensor:
        return (self.graph * self.mask)[None]


class Learned(GraphModule):
    """An unconstrained, learned graph for each subset (Shi et al., CVPR 2019).

    Args:
        start: The initial value: the layer's basis, or 1e-6 in every entry.
        frozen: The initial fraction of training during which the graph is frozen (Shi et al., TIP 2020).
    """

    def __init__(
        self, context: Context, *, start: Literal["basis", "zero"] = "basis", frozen: ProperFraction = 0
    ) -> None:
        super().__init__()
        self.graph = nn.Parameter(
            context.basis.clone() if start == "basis" else torch.full_like(context.basis, 1e-6)
        )
        self.frozen = frozen

    def trains_at(self, progress: float) -> bool:
        return progress >= self.frozen

    def forward(self, x: Tensor) -> Tensor:
        return self.graph[None]
