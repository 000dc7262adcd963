"""Temporal operators."""

from dataclasses import replace
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from gcnsearch.nn import Context, Dropout, Temporal
from gcnsearch.utils.errors import InputError
from gcnsearch_plugins.options import KernelSize, ProperFraction, SmallInt

Dilations = Annotated[tuple[SmallInt, ...], Field(min_length=1, max_length=8)]


class TemporalConv(Temporal):
    """One convolution over `kernel` frames, with batch norm and dropout (Yan et al., AAAI 2018)."""

    def __init__(self, context: Context, *, kernel: KernelSize = 9, dropout: ProperFraction = 0) -> None:
        super().__init__()
        self.unit = context.conv_norm(
            context.in_channels, context.out_channels, kernel, stride=context.stride
        )
        self.dropout = Dropout(dropout) if dropout else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.dropout(self.unit(x))


class Branches(Temporal):
    """Multi-scale branches, concatenated along channels (Liu et al., CVPR 2020; Chen et al., ICCV 2021).

    There is a convolution for each dilation, a maximum over three frames and a pointwise map.

    Args:
        kernel: The odd number of taps of each convolution.
        dilations: The dilation of each convolution.
        depth: The number of stacked stages of branches.
        residual: Whether each stage has a shortcut.
    """

    def __init__(
        self,
        context: Context,
        *,
        kernel: KernelSize = 5,
        dilations: Dilations = (1, 2),
        depth: SmallInt = 1,
        residual: bool = False,
    ) -> None:
        super().__init__()
        contexts = [context] + [replace(context, in_channels=context.out_channels, stride=1)] * (depth - 1)
        self.stages = nn.ModuleList(
            _BranchStage(stage_context, kernel, dilations, residual) for stage_context in contexts
        )

    def forward(self, x: Tensor) -> Tensor:
        for index, stage in enumerate(self.stages):
            x = stage(x.relu_() if index else x)
        return x


class LeanBranches(Temporal):
    """ST-GCN++'s branches, mixed by a pointwise map after them (Duan et al., ACM MM 2022).

    Args:
        kernel: The odd number of taps of each convolution.
        dilations: The dilation of each convolution.
        mean_joint: Whether the mean of all joints also passes through the branches, and is added to each joint
            with a learned weight, as in DG-STGCN (Duan et al., 2022).
    """

    def __init__(
        self,
        context: Context,
        *,
        kernel: KernelSize = 3,
        dilations: Dilations = (1, 2, 3, 4),
        mean_joint: bool = False,
    ) -> None:
        super().__init__()
        self.branches = _ParallelBranches(context, kernel, dilations)
        self.amounts = nn.Parameter(torch.zeros(context.joints)) if mean_joint else None
        self.bn = context.norm(context.out_channels)
        self.mix = context.conv_norm(context.out_channels, context.out_channels)

    def forward(self, x: Tensor) -> Tensor:
        if self.amounts is None:
            y = self.branches(x)
        else:
            y, mean = self.branches(torch.cat([x, x.mean(1, keepdim=True)], 1)).split([x.shape[1], 1], 1)
            y = torch.addcmul(y, self.amounts.to(y.dtype)[:, None, None], mean)
        return self.mix(self.bn(y).relu_())


class _BranchStage(nn.Module):
    def __init__(self, context: Context, kernel: int, dilations: tuple[int, ...], residual: bool) -> None:
        super().__init__()
        self.branches = _ParallelBranches(context, kernel, dilations)
        self.bn = context.norm(context.out_channels)  # equivalent to a separate norm for each branch
        self.shortcut = context.shortcut() if residual else None
        if context.init == "he":
            for norm in (self.branches.enter.bn, self.bn):
                nn.init.normal_(norm.weight, 1, 0.02)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn(self.branches(x))
        return y if self.shortcut is None else y.add_(self.shortcut(x))


class _ParallelBranches(nn.Module):
    """The branches without their last batch norm. The first branch takes the remainder of the channels."""

    def __init__(self, context: Context, kernel: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        self.stride = context.stride
        branch_count = len(dilations) + 2
        width, remainder = divmod(context.out_channels, branch_count)
        if width == 0:
            raise InputError(
                f"width must be >= the branch count ({branch_count}), got {context.out_channels}",
                "Increase width, or use fewer dilations.",
                f"layers[{context.layer}]",
            )
        self.widths = [width + remainder] + [width] * len(dilations)  # the convolutions, then max pooling
        self.enter = context.conv_norm(context.in_channels, sum(self.widths), fused=len(self.widths))
        self.convs = nn.ModuleList(
            context.conv(size, size, kernel, stride=self.stride, dilation=dilation)
            for size, dilation in zip(self.widths, dilations, strict=False)
        )
        self.pointwise = context.conv(context.in_channels, width, stride=self.stride)

    def forward(self, x: Tensor) -> Tensor:
        *conv_inputs, pool_input = self.enter(x, relu=True).split(self.widths, -1)
        outputs = [
            conv(features.contiguous()) for conv, features in zip(self.convs, conv_inputs, strict=True)
        ]
        pooled = nn.functional.max_pool2d(
            pool_input.contiguous().permute(0, 3, 1, 2), (1, 3), (1, self.stride), (0, 1)
        )
        return torch.cat([*outputs, pooled.permute(0, 2, 3, 1), self.pointwise(x)], -1)
