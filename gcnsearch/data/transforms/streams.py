"""The four input streams: `joint`, `bone`, `joint_motion` and `bone_motion`."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from gcnsearch.data.layout import Layout


class Streams(nn.Module):
    """Derives streams from joints (N, C, T, V, M), and concatenates them along the channel axis.

    A bone is a joint minus its parent, and motion is the next frame minus the current frame.

    Args:
        layout: The layout that defines each joint's parent.
        names: The streams, in output order.
        dimensions: The number of coordinate channels. A score channel after them is copied to each stream.
    """

    parents: Tensor

    def __init__(self, layout: Layout, names: Sequence[str], dimensions: int) -> None:
        super().__init__()
        self.names = tuple(names)
        self.dimensions = dimensions
        self.register_buffer("parents", torch.tensor(layout.parents), persistent=False)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return (N, C × len(names), T, V, M). `mask` (N, 1, T, V, M) is 1 for visible joints, or else 0."""
        if self.names == ("joint",):
            return x
        joints = x[:, : self.dimensions]
        scores = x[:, self.dimensions :]
        if mask is None:
            mask = torch.ones_like(x[:, :1])
        static_streams = {"joint": (joints, mask)}
        if any(name.startswith("bone") for name in self.names):
            bone_mask = mask * mask.index_select(3, self.parents)
            bones = (joints - joints.index_select(3, self.parents)) * bone_mask
            static_streams["bone"] = (bones, bone_mask)
        outputs = []
        for name in self.names:
            stream, stream_mask = static_streams[name.removesuffix("_motion")]
            if name.endswith("_motion"):
                stream = (_shift_frames(stream) - stream) * stream_mask * _shift_frames(stream_mask)
            outputs += [stream, scores]
        return torch.cat(outputs, 1)


def _shift_frames(x: Tensor) -> Tensor:
    """Replace each frame with the next one. The last frame is repeated."""
    return torch.cat([x[:, :, 1:], x[:, :, -1:]], 2)
