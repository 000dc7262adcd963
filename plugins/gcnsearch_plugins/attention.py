"""AAGCN's three gates (Shi, Zhang, Cheng and Lu, TIP 2020). Each scales features by 1 + σ(...)."""

from torch import Tensor, nn

from gcnsearch.nn import Attention, Context, Conv


class JointAttention(Attention):
    """One gate per joint, from a convolution along the joint axis (Shi et al., TIP 2020)."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        kernel = context.joints - 1 + context.joints % 2  # the largest odd size that fits
        self.score = Conv(context.in_channels, 1, kernel)
        nn.init.normal_(self.score.weight, 0, (2 / (kernel * (context.in_channels + 1))) ** 0.5)

    def forward(self, x: Tensor) -> Tensor:
        return x * (1 + self.score(x.mean(2)[:, None]).transpose(1, 2).sigmoid())


class FrameAttention(Attention):
    """One gate per frame, from a convolution along time (Shi et al., TIP 2020)."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.score = Conv(context.in_channels, 1, 9)
        nn.init.zeros_(self.score.weight)

    def forward(self, x: Tensor) -> Tensor:
        return x * (1 + self.score(x.mean(1, keepdim=True)).sigmoid())


class ChannelAttention(Attention):
    """One gate per channel, from a two-layer perceptron on the clip's mean (Shi et al., TIP 2020)."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        channels = context.in_channels
        hidden_channels = max(1, channels // 2)
        self.squeeze = nn.Linear(channels, hidden_channels)
        self.score = nn.Linear(hidden_channels, channels)
        nn.init.kaiming_normal_(self.squeeze.weight)
        for parameter in (self.squeeze.bias, *self.score.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        return x * (1 + self.score(self.squeeze(x.mean((1, 2), keepdim=True)).relu()).sigmoid())
