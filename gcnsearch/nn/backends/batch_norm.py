"""Batch norm over the last axis, weighted when the batch's last rows each represent several identical rows."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from gcnsearch.nn.backends import torch_internals
from gcnsearch.nn.backends.context import get_execution_context
from gcnsearch.nn.backends.elementwise import reshape_temporary


class _BatchStatistics(NamedTuple):
    mean: Tensor  # (C,)
    variance: Tensor  # (C,), biased
    sample_count: int  # values per channel


def apply_batch_norm(x: Tensor, norm: nn.BatchNorm1d) -> Tensor:
    """Normalize `x` (N, ..., C) with `norm`, and update its running statistics in training mode."""
    multiplicities = get_execution_context().multiplicities
    if not (multiplicities and norm.training):
        return reshape_temporary(nn.BatchNorm1d.forward(norm, x.reshape(-1, x.shape[-1])), x.shape)
    statistics = _compute_weighted_statistics(x.detach(), multiplicities)
    if norm.track_running_stats:
        _update_running_statistics(norm, statistics)
    return _WeightedBatchNormFunction.apply(x, norm.weight, norm.bias, statistics, multiplicities, norm.eps)


def _compute_weighted_statistics(x: Tensor, multiplicities: tuple[int, ...]) -> _BatchStatistics:
    """Return the statistics of the batch in which each last row of `x` is repeated by its multiplicity."""
    channel_count = x.shape[-1]
    # `x` already contains one copy of each repeated row.
    groups = [x, *x[-len(multiplicities) :]]
    row_counts = [len(x), *(multiplicity - 1 for multiplicity in multiplicities)]
    total_row_count = sum(row_counts)

    scratch = x.new_zeros(2, channel_count, dtype=torch.promote_types(x.dtype, torch.float32))
    moments = [
        torch_internals.compute_batch_moments(group.reshape(-1, channel_count), scratch) for group in groups
    ]
    means = torch.stack([mean for mean, _ in moments])
    variances = torch.stack([variance for _, variance in moments])
    fractions = torch.tensor([[count / total_row_count] for count in row_counts], dtype=means.dtype)
    fractions = fractions.to(x.device, non_blocking=True)

    mean = (fractions * means).sum(0)
    variance = (fractions * (variances + (means - mean).square())).sum(0)
    return _BatchStatistics(mean, variance, total_row_count * (x[0].numel() // channel_count))


def _update_running_statistics(norm: nn.BatchNorm1d, statistics: _BatchStatistics) -> None:
    assert norm.running_mean is not None
    assert norm.running_var is not None
    assert norm.num_batches_tracked is not None
    mean, variance, sample_count = statistics
    unbiased_variance = variance * (sample_count / (sample_count - 1))
    norm.num_batches_tracked.add_(1)
    momentum = 1 / float(norm.num_batches_tracked) if norm.momentum is None else norm.momentum
    norm.running_mean.lerp_(mean.to(norm.running_mean), momentum)
    norm.running_var.lerp_(unbiased_variance.to(norm.running_var), momentum)


class _WeightedBatchNormFunction(torch.autograd.Function):
    """Applies weighted statistics. A repeated row's gradient is the sum over the rows that it represents."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        statistics: _BatchStatistics,
        multiplicities: tuple[int, ...],
        eps: float,
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.statistics = statistics
        ctx.multiplicities = multiplicities
        ctx.eps = eps
        return _apply_statistics(x, weight, bias, statistics, eps)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        mean, variance, sample_count = ctx.statistics
        inverse_std = (variance + ctx.eps).rsqrt()
        flat_shape = (-1, x.shape[-1])
        grad_weight, grad_bias = torch_internals.compute_batch_norm_parameter_gradients(
            grad_output.reshape(flat_shape), x.reshape(flat_shape), weight, mean, inverse_std, ctx.eps
        )
        # The gradient through the statistics is affine in `x`, and counts once for each represented row.
        scale = weight * inverse_std
        grad_x = _apply_statistics(
            x, scale * grad_weight / -sample_count, scale * grad_bias / -sample_count, ctx.statistics, ctx.eps
        )
        for row, multiplicity in zip(grad_x[-len(ctx.multiplicities) :], ctx.multiplicities, strict=True):
            row.mul_(multiplicity)
        grad_x.addcmul_(grad_output, scale.to(x.dtype))
        return grad_x, grad_weight, grad_bias, None, None, None


def _apply_statistics(
    x: Tensor, weight: Tensor, bias: Tensor, statistics: _BatchStatistics, eps: float
) -> Tensor:
    y = torch_internals.apply_batch_norm_statistics(
        x.reshape(-1, x.shape[-1]), weight, bias, statistics.mean, statistics.variance, eps
    )
    return torch_internals.view_untracked(y, x.shape)
