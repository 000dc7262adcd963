"""An example of a graph plugin."""

import torch
from torch import Tensor, nn

from gcnsearch.nn import Context, GraphModule


class MirrorGraph(GraphModule):
    """Links each joint to its left-right counterpart, with a learned strength for each subset."""

    adjacency: Tensor

    def __init__(self, context: Context, *, strength: float = 1.0) -> None:
        super().__init__()
        adjacency = torch.zeros(context.joints, context.joints)
        for left, right in context.layout.pairs:
            adjacency[left, right] = adjacency[right, left] = 1
        # It is derived from the layout, so it is not saved.
        self.register_buffer("adjacency", adjacency, persistent=False)
        self.strength = nn.Parameter(torch.full((1, context.subsets, 1, 1), strength))

    def forward(self, x: Tensor) -> Tensor:
        """Return the same graph for every clip: (1, K, V source, V target)."""
        return self.strength * self.adjacency
