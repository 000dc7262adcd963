"""Convolution, normalization and dropout on channels-last features (N, V, T, C).

In this layout a graph aggregates with one batched matrix product, and no layer needs a copy. Each layer holds
parameters and calls `gcnsearch.nn.backends`, so a plugin built from them is as fast as the built-in modules.
"""

from typing import ClassVar, Generic, TypeVar

import torch
from torch import Tensor, nn

from gcnsearch.nn.backends.batch_norm import apply_batch_norm
from gcnsearch.nn.backends.convolution import apply_conv_norm, convolve_frames, project_subsets
from gcnsearch.nn.backends.elementwise import apply_dropout


class Conv(nn.Module):
    """A zero-padded convolution along time. The weight is uninitialized; `Context.conv` initializes it.

    Args:
        inputs: The number of input channels.
        outputs: The number of output channels.
        kernel: The odd number of taps. 1 gives a pointwise convolution.
        stride: The step between output frames.
        dilation: The step between taps.
        groups: The number of independent channel groups.
    """

    sums_subsets: ClassVar[bool] = False

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, dilation: int = 1, groups: int = 1
    ) -> None:
        super().__init__()
        self.stride = stride
        self.dilation = dilation
        self.groups = groups
        self.padding = dilation * (kernel - 1) // 2
        self.weight = nn.Parameter(torch.empty(outputs, kernel, inputs // groups))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        """Map (N, V, T, inputs) to (N, V, ⌈T / stride⌉, outputs).

        y[t] = bias + Σ_k weight[:, k] @ x[stride·t + dilation·k - padding]
        """
        return convolve_frames(x, self)

    def compute_total_bias(self) -> Tensor:
        """Return the bias (outputs,) that is added to the output."""
        return self.bias

    def extra_repr(self) -> str:
        out_channels, kernel, group_channels = self.weight.shape
        return f"{group_channels * self.groups}, {out_channels}, kernel={kernel}, stride={self.stride}"


class SubsetConv(Conv):
    """The sum of one pointwise projection for each of K subsets. Initialize it with `Context.initialise`.

    Args:
        inputs: The number of input channels of each subset.
        outputs: The number of output channels.
        subsets: The number of subsets, K.
        bias_per_subset: Whether the bias has shape (K, outputs) instead of (1, outputs).
    """

    sums_subsets = True

    def __init__(self, inputs: int, outputs: int, subsets: int, bias_per_subset: bool = False) -> None:
        super().__init__(inputs, outputs, subsets)
        self.bias = nn.Parameter(torch.zeros(subsets if bias_per_subset else 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        """Map (N, V, K, T, inputs) to (N, V, T, outputs).

        y = bias.sum(0) + Σ_k x[:, :, k] @ weight[:, k].T
        """
        return project_subsets(x, self)

    def compute_total_bias(self) -> Tensor:
        return self.bias.sum(0)


class Norm(nn.BatchNorm1d):
    """Batch norm over the last axis, with the arguments of `torch.nn.BatchNorm1d`."""

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def forward(self, x: Tensor) -> Tensor:
        """Normalize (N, ..., C). The first axis must index the rows of the batch.

        y = weight · (x - mean) / sqrt(variance + eps) + bias
        """
        return apply_batch_norm(x, self)

    def compute_scale_and_shift(self) -> tuple[Tensor, Tensor]:
        """Return `scale` and `shift`, each (C,), such that y = scale · x + shift in evaluation mode."""
        scale = self.weight * (self.running_var + self.eps).rsqrt()
        return scale, self.bias - scale * self.running_mean


ConvType = TypeVar("ConvType", bound=Conv)


class ConvNorm(nn.Module, Generic[ConvType]):
    """A convolution and batch norm, with an optional addition and ReLU. CPU inference fuses all four.

    Args:
        conv: A `Conv` or a `SubsetConv`.
        norm: A `Norm` over the output channels of `conv`.
    """

    def __init__(self, conv: ConvType, norm: Norm) -> None:
        super().__init__()
        self.conv = conv
        self.bn = norm

    def forward(self, x: Tensor, add: Tensor | None = None, *, relu: bool = False) -> Tensor:
        """Compute y = relu(bn(conv(x)) + add).

        Args:
            x: The input of `conv`.
            add: A residual with the shape of the output, or None.
            relu: Whether to apply the ReLU.

        Returns:
            A tensor with the shape of `conv(x)`.
        """
        return apply_conv_norm(x, self.conv, self.bn, add, relu)


class Dropout(nn.Dropout):
    """`torch.nn.Dropout`, with the same arguments and a faster CPU implementation."""

    def forward(self, x: Tensor) -> Tensor:
        """In training mode, return x · mask / (1 - p), where mask ~ Bernoulli(1 - p)."""
        return apply_dropout(x, self.p, self.training, self.inplace)
