"""Dropout, residual addition and in-place-safe reshaping."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from gcnsearch.nn.backends import torch_internals
from gcnsearch.nn.backends.context import get_execution_context


def apply_dropout(x: Tensor, probability: float, training: bool, inplace: bool) -> Tensor:
    """Apply dropout. The fast path draws 16 random bits per element, where torch's CPU kernel draws 64."""
    if not (training and 0 < probability < 1 and x.is_cpu and get_execution_context().fast):
        return functional.dropout(x, probability, training, inplace)
    word_count = (x.numel() + 3) // 4
    random_words = torch.empty(word_count, dtype=torch.int64).random_(-(2**63), None)
    samples = random_words.view(torch.int16)[: x.numel()].view(x.shape)
    keep_mask = samples >= int(probability * 2**16) - 2**15
    return (x * keep_mask.view(torch.uint8)).div_(1 - probability)


def add_and_activate_(y: Tensor, add: Tensor | None, relu: bool) -> Tensor:
    """Add `add` to `y` unless it is None, then apply a ReLU if `relu`. Both modify `y` in place."""
    if add is not None:
        y = y.add_(add)
    return y.relu_() if relu else y


def reshape_temporary(temporary: Tensor, shape: Sequence[int]) -> Tensor:
    """View `temporary` as `shape`. On the fast path, modifying the result in place costs autograd no copy."""
    if get_execution_context().fast:
        return torch_internals.view_untracked(temporary, shape)
    return temporary.view(shape)
