"""Dynamic graphs that link joints whose features are similar over the clip."""

import torch
from torch import Tensor, nn

from gcnsearch.nn import Context, Conv, GraphModule, matmul

_TEMPORAL_KERNEL = 9


class _SimilarityGraph(GraphModule):
    """softmax over sources of mean(f(x)[source] · g(x)[target]), for each subset.

    `embed` computes f and g of every subset at once, as channels ordered (f or g, subset, feature).
    """

    embed: nn.Module

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.subsets = context.subsets
        self.feature_count = max(1, context.out_channels // 4)

    def _create_embedding(self, context: Context, kernel: int, subsets: int) -> Conv:
        return context.conv(context.in_channels, 2 * subsets * self.feature_count, kernel, fused=2 * subsets)

    def compute_similarity(self, x: Tensor) -> Tensor:
        """Return the mean products (N, K, V source, V target), before any softmax."""
        embedded = self.embed(x).unflatten(-1, (2, self.subsets, self.feature_count))
        sources, targets = embedded.permute(3, 0, 4, 1, 2, 5).flatten(-2)  # each (N, K, V, T·features)
        products = matmul(sources.flatten(0, 1), targets.flatten(0, 1).mT)
        return products.unflatten(0, sources.shape[:2]) / sources.shape[-1]

    def forward(self, x: Tensor) -> Tensor:
        return self.compute_similarity(x).softmax(-2)


class SpatialGraph(_SimilarityGraph):
    """Similarity of joints frame by frame (Shi et al., CVPR 2019; Peng et al., 2020)."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.embed = self._create_embedding(context, 1, self.subsets)


class GatedGraph(SpatialGraph):
    """Similarity of joints under a tanh, times a learned gate that starts at zero (Shi et al., TIP 2020)."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.gate = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        return self.gate * self.compute_similarity(x).tanh()


class TemporalGraph(_SimilarityGraph):
    """Similarity of joints over windows of nine frames (Peng et al., 2020)."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.embed = self._create_embedding(context, _TEMPORAL_KERNEL, self.subsets)


class SpatiotemporalGraph(_SimilarityGraph):
    """Similarity of joints after a pointwise and then a temporal projection (Peng et al., 2020).

    Args:
        uncomposed: For `compat:`. Subsets alternate between the two projections, as in the released code.
    """

    def __init__(self, context: Context, *, uncomposed: bool = False) -> None:
        super().__init__(context)
        if uncomposed:
            kernels = [_TEMPORAL_KERNEL if subset % 2 else 1 for subset in range(self.subsets)]
            self.embed = _PerSubsetEmbedding(
                [self._create_embedding(context, kernel, 1) for kernel in kernels]
            )
        else:
            groups = 2 * self.subsets
            width = groups * self.feature_count
            self.embed = nn.Sequential(
                self._create_embedding(context, 1, self.subsets),
                context.conv(width, width, _TEMPORAL_KERNEL, groups=groups, fused=groups),
            )


class _PerSubsetEmbedding(nn.Module):
    def __init__(self, convs: list[Conv]) -> None:
        super().__init__()
        self.parts = nn.ModuleList(convs)

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([conv(x).unflatten(-1, (2, -1)) for conv in self.parts], -2).flatten(-3)
