"""AS-GCN's future-pose head (Li, Chen, Chen, Zhang, Wang and Tian, CVPR 2019)."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from gcnsearch.nn import Auxiliary, Block, Context, State
from gcnsearch.space.architecture import Layer

_HORIZON = 10  # predicted frames
_WIDTH = 128
_COLLAPSED_FRAMES = 5  # the last temporal convolution reduces this many frames to one
_LOSS_WEIGHT = 0.01


class FuturePose(Auxiliary):
    """Predicts the first person's last frames from the others, which keeps detail in the features (Li et al., 2019).

    The paper predicts 10 frames of 300. A clip under 100 frames withholds only a tenth of its frames.

    Args:
        misaligned_skip: For `compat:`. Adds the last pose to the wrong coordinates, as the released code does.
    """

    def __init__(self, context: Context, *, misaligned_skip: bool = False) -> None:
        super().__init__()
        self.misaligned_skip = misaligned_skip
        hidden_context = replace(context, in_channels=_WIDTH)
        downsampling_blocks = [_create_block(hidden_context, kernel, stride=2) for kernel in (9, 9, 9, 3)]
        collapse_block = _create_block(hidden_context, _COLLAPSED_FRAMES, residual="none")
        collapse_block.get_submodule("temporal.temporal_conv.unit.conv").padding = 0  # type: ignore[assignment]
        output_block = _create_block(
            replace(context, in_channels=_WIDTH + context.input_channels),
            kernel=1,
            residual="none",
            width=_HORIZON * context.input_channels,
            activated=False,
        )
        input_block = _create_block(
            context, kernel=9
        )  # built last: the order determines the seeded initial weights
        self.blocks = nn.ModuleList([input_block, *downsampling_blocks, collapse_block, output_block])

    def count_withheld_frames(self, frames: int) -> int:
        return min(_HORIZON, max(1, frames // 10))

    def forward(self, features: Tensor, links: Tensor | None, clip: Tensor) -> Tensor:
        horizon = self.count_withheld_frames(clip.shape[3])
        prediction = self.predict(features, links, clip[:, :, :, -horizon - 1])
        return _LOSS_WEIGHT * (prediction[:, :, :horizon] - clip[:, 0, :, -horizon:]).square().mean()

    def predict(self, features: Tensor, links: Tensor | None, last_pose: Tensor) -> Tensor:
        """Predict the first person's next poses (clips, V, 10, C) from `last_pose` (clips, people, V, C)."""
        *leading_blocks, collapse_block, output_block = self.blocks
        state = State(features, None, links)
        for block in leading_blocks:
            state = block(state)
        frames = (
            torch.arange(_COLLAPSED_FRAMES, device=features.device)
            * state.joints.shape[2]
            // _COLLAPSED_FRAMES
        )
        collapsed = collapse_block(State(state.joints.index_select(2, frames), None, links)).joints
        pose = last_pose.flatten(0, 1)[:, :, None]
        offsets = output_block(State(torch.cat([collapsed, pose], -1), None, links)).joints
        skip = pose.tile(_HORIZON) if self.misaligned_skip else pose.repeat_interleave(_HORIZON, -1)
        return (offsets + skip).view(*last_pose.shape, _HORIZON)[:, 0].mT


def _create_block(
    context: Context,
    kernel: int,
    *,
    stride: int = 1,
    residual: str = "pointwise",
    width: int = _WIDTH,
    activated: bool = True,
) -> Block:
    layer = {
        "width": width,
        "stride": stride,
        "graphs": ["importance"],
        "spatial": {"type": "graph_conv", "project": "before", "shortcut": False},
        "temporal": {"type": "temporal_conv", "kernel": kernel, "dropout": 0.5},
        "residual": residual,
    }
    return Block([Layer.model_validate(layer)], context, activated=activated)
