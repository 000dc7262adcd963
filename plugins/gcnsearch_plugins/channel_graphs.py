"""Dynamic graphs that differ from channel to channel."""

from typing import Literal

import torch
from torch import Tensor, nn

from gcnsearch.nn import Context, GraphModule, matmul
from gcnsearch_plugins.options import SmallInt

_ACTIVATIONS = {"tanh": torch.tanh, "sigmoid": torch.sigmoid, "relu": torch.relu}


class _MeanPoseGraph(GraphModule):
    """Computes two embeddings of each joint's temporal mean, with `features` values for each subset."""

    def __init__(self, context: Context, features: int, fused: int) -> None:
        super().__init__()
        self.embedding_shape = (2, context.subsets, features)
        self.embed = context.conv(context.in_channels, 2 * context.subsets * features, fused=fused)

    def compute_embeddings(self, x: Tensor) -> Tensor:
        """Return (2, N, K, features, V). The mean is taken first, since it commutes with a pointwise map."""
        embedded = self.embed(x.mean(2, keepdim=True)).view(*x.shape[:2], *self.embedding_shape)
        return embedded.permute(2, 0, 3, 4, 1).contiguous()


class ChannelRefinement(_MeanPoseGraph):
    """CTR-GCN's channel-wise refinement of the other graphs (Chen et al., ICCV 2021).

    The correlation of two joints' embeddings is projected to one graph per channel, and gated.

    Args:
        correlation: The difference or sum of the two embeddings, or a two-layer perceptron on both.
        activation: The function applied to the correlation.
        reduction: The ratio of input channels to embedding features. There are at least 8 features.
    """

    def __init__(
        self,
        context: Context,
        *,
        correlation: Literal["difference", "sum", "mlp"] = "difference",
        activation: Literal["tanh", "sigmoid", "relu"] = "tanh",
        reduction: SmallInt = 8,
    ) -> None:
        features = max(8, context.in_channels // reduction)
        subsets = context.subsets
        super().__init__(context, features, fused=2 * subsets)
        self.sign = -1 if correlation == "difference" else 1
        self.activation = _ACTIVATIONS[activation]
        # The embeddings are affine, so their sum already is a perceptron's first layer on both joints.
        self.hidden = nn.Linear(features, features) if correlation == "mlp" else None
        self.lift = context.conv(
            subsets * features, subsets * context.graph_channels, groups=subsets, fused=subsets
        )
        self.gate = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        return self._compute_graphs(x, 1)

    def add_to_graph(self, total: Tensor, weight: float, x: Tensor) -> Tensor | None:
        return self._compute_graphs(x, weight, total) if total.shape[2] == 1 else None

    def _compute_graphs(self, x: Tensor, weight: float, *addends: Tensor) -> Tensor:
        """Return `weight * graph + sum(addends)`.

        The bias and `addends` are extra rows of one matrix product, so the large result is written only once.
        """
        targets, sources = self.compute_embeddings(x)
        relation = targets[..., None, :].add(sources[..., :, None], alpha=self.sign)  # (N, K, features, V, V)
        if self.hidden is not None:
            relation = self.hidden(relation.relu().movedim(2, -1)).movedim(-1, 2)
        ones = torch.ones_like(relation[:, :, :1])
        rows = torch.cat(
            [self.activation(relation), ones, *(addend.to(ones).expand_as(ones) for addend in addends)], 2
        )
        lift = weight * self.gate * torch.cat([self.lift.weight[:, 0], self.lift.bias[:, None]], 1)
        lift = nn.functional.pad(lift, (0, len(addends)), value=1).unflatten(0, (self.embedding_shape[1], -1))
        graphs = matmul(lift.repeat(x.shape[0], 1, 1), rows.flatten(0, 1).flatten(-2))
        return graphs.view(*rows.shape[:2], -1, *rows.shape[3:])


class GroupGraph(_MeanPoseGraph):
    """DG-STGCN's two dynamic terms: a difference for each channel and a similarity for each subset (Duan et al., 2022).

    Each subset has a learned gate for each term.

    Args:
        first_gates_only: For `compat:`. Uses the first subset's gates for all subsets.
    """

    def __init__(self, context: Context, *, first_gates_only: bool = False) -> None:
        super().__init__(context, context.graph_channels, fused=2)
        self.gates = nn.Parameter(torch.zeros(2, context.subsets))
        self.gate_slice = slice(1 if first_gates_only else None)

    def forward(self, x: Tensor) -> Tensor:
        sources, targets = self.compute_embeddings(x)
        alpha, beta = self.gates[:, self.gate_slice, None, None, None].to(sources.dtype)
        difference = (sources[..., :, None] - targets[..., None, :]).tanh()
        similarity = (sources.mT @ targets).softmax(-2)[:, :, None]
        return torch.addcmul(beta * similarity, alpha, difference)
