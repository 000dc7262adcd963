"""Recomputing a large intermediate tensor in the backward pass, to save memory."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gcnsearch.nn.backends.context import get_execution_context, use_execution_context


def recompute_in_backward(produce: Callable[[], Tensor], consume: Callable[[Tensor], Tensor]) -> Tensor:
    """Return `consume(produce())`. On the fast path, backward calls `produce` again instead of saving its result."""
    intermediate = produce()
    context = get_execution_context()
    if not (context.fast and torch.is_grad_enabled()):
        return consume(intermediate)
    storage_address = intermediate.untyped_storage().data_ptr()
    device_type = intermediate.device.type
    forward_autocast = torch.autocast(
        device_type, torch.get_autocast_dtype(device_type), torch.is_autocast_enabled(device_type)
    )

    def pack_tensor(saved: Tensor) -> Any:
        if saved.untyped_storage().data_ptr() == storage_address:
            return saved.shape, saved.stride(), saved.storage_offset()
        return saved.detach()

    def unpack_tensor(packed: Any) -> Tensor:
        if isinstance(packed, Tensor):
            return packed
        with torch.no_grad(), forward_autocast, use_execution_context(context):
            return produce().as_strided(*packed)

    with torch.autograd.graph.saved_tensors_hooks(pack_tensor, unpack_tensor):
        return consume(intermediate)
