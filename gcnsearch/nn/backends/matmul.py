"""Matrix products through the fastest CPU library, and the dense permutations that they need."""

from typing import Any

import torch
from torch import Tensor

from gcnsearch.nn.backends import onednn, torch_internals
from gcnsearch.nn.backends.context import get_compute_dtype, get_execution_context


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """Compute `a @ b`, through oneDNN where that is faster.

    Args:
        a: Shape (..., rows, inner).
        b: Shape (..., inner, columns), with the same leading axes as `a`. They are not broadcast.

    Returns:
        The product, of shape (..., rows, columns).
    """
    use_onednn = (
        get_execution_context().fast
        and a.is_cpu
        and get_compute_dtype(a) == torch.float32
        and onednn.supports_fast_matmul()
    )
    if not use_onednn:
        return a @ b
    return _MatmulFunction.apply(a, b) if torch.is_grad_enabled() else onednn.matmul(a, b)


class _MatmulFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        return onednn.matmul(a, b)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, Tensor | None]:
        a, b = ctx.saved_tensors
        grad_a = _matmul_like(a, grad_output, b.mT) if ctx.needs_input_grad[0] else None
        grad_b = _matmul_like(b, a.mT, grad_output) if ctx.needs_input_grad[1] else None
        return grad_a, grad_b


def _matmul_like(like: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Return `a @ b`, transposed in memory if `like` is, which saves a copy later in the backward pass."""
    return onednn.matmul(b.mT, a.mT).mT if like.mT.is_contiguous() else onednn.matmul(a, b)


class LinearFunction(torch.autograd.Function):
    """`x @ weight.T + bias` for `x` (..., in_channels). It is a third faster than a 1×1 convolution."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        rows = x.flatten(0, -2)
        with onednn.use_fast_matmul():
            y = rows @ weight.T if bias is None else torch.addmm(bias, rows, weight.T)
        return torch_internals.view_untracked(y, (*x.shape[:-1], -1))

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        grad_rows = grad_output.flatten(0, -2).contiguous()
        with onednn.use_fast_matmul():
            grad_x = (grad_rows @ weight).view(x.shape)
            grad_weight = grad_rows.T @ x.flatten(0, -2)
            grad_bias = grad_rows.sum(0) if ctx.needs_input_grad[2] else None
        return grad_x, grad_weight, grad_bias


def permute_contiguous(x: Tensor, *axes: int) -> Tensor:
    """Return `x.permute(axes).contiguous()`. The fast path makes the gradient contiguous too, for `matmul`."""
    if get_execution_context().fast:
        return _PermuteFunction.apply(x, axes)
    return x.permute(axes).contiguous()


class _PermuteFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, axes: tuple[int, ...]) -> Tensor:
        ctx.inverse_axes = [axes.index(axis) for axis in range(len(axes))]
        return x.permute(axes).clone(memory_format=torch.contiguous_format)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None]:
        return grad_output.permute(ctx.inverse_axes).contiguous(), None
