"""Every use of a private or undocumented torch API. Check this file first after upgrading torch.

`tests/nn/test_torch_internals.py` fails if another module uses one.
"""

from collections.abc import Iterable, Sequence
from typing import Any, TypeGuard

import torch
from torch import Tensor, nn
from torch.nn.modules import module as torch_module
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd

# Modules

BatchNorm = _BatchNorm  # the base class of every batch-norm layer


def list_modules(root: nn.Module) -> list[nn.Module]:
    """Return `root` and its descendants. Faster than `modules()`, which also builds their names."""
    modules = []
    stack = [root]
    while stack:
        module = stack.pop()
        modules.append(module)
        stack += [child for child in module._modules.values() if child is not None]
    return modules


def list_direct_tensors(modules: Iterable[nn.Module]) -> list[Tensor]:
    """Return the parameters and buffers registered on each of `modules`, without recursing."""
    return [
        tensor
        for module in modules
        for tensor in (*module._parameters.values(), *module._buffers.values())
        if tensor is not None
    ]


def has_hooks(modules: Iterable[nn.Module]) -> bool:
    """Return whether a forward or backward hook is registered globally or on any of `modules`."""
    return bool(
        torch_module._global_forward_hooks
        or torch_module._global_forward_pre_hooks
        or torch_module._global_backward_hooks
        or torch_module._global_backward_pre_hooks
    ) or any(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        for module in modules
    )


def is_batch_norm(module: nn.Module) -> TypeGuard[BatchNorm]:
    return isinstance(module, _BatchNorm)


def is_untracked_batch_norm(module: nn.Module) -> bool:
    """Return whether `module` has no running statistics, and so uses batch statistics even in evaluation."""
    return isinstance(module, _BatchNorm) and module.running_mean is None


def is_nonzero_dropout(module: nn.Module) -> bool:
    return isinstance(module, _DropoutNd) and module.p > 0


# Tracing and profiling


def is_intercepting_operators() -> bool:
    """Return whether a `TorchDispatchMode`, such as the FLOP counter, or a `torch.func` transform is active."""
    return bool(torch._C._len_torch_dispatch_stack() or torch._C._are_functorch_transforms_active())


def get_cpu_attention_operator() -> Any:
    return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu


def get_cpu_recurrent_operator() -> Any:
    return torch.ops.aten.mkldnn_rnn_layer


def list_memory_events(profile: torch.autograd.profiler.profile) -> list[tuple[int, int]]:
    """Return (time in ns, bytes allocated) for each event of a finished `profile`. A release is negative."""
    assert profile.kineto_results is not None
    events: list[Any] = list(profile.kineto_results.events())  # the stubs omit `nbytes`
    return [(event.start_ns(), event.nbytes()) for event in events if event.name() == "[memory]"]


# Operators


def view_untracked(temporary: Tensor, shape: Sequence[int]) -> Tensor:
    """Return a view of `temporary` that autograd treats as a new tensor. `temporary` must not be used again.

    Modifying an ordinary view in place makes autograd copy the whole gradient of its base.
    """
    return torch.ops.aten._unsafe_view(temporary, shape)


def compute_batch_moments(x: Tensor, scratch: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and biased variance of each column of `x` (rows, C), in the dtype of `scratch`.

    `scratch` (2, C) is passed as the running statistics, whose dtype determines that of the kernel's result.
    """
    return torch.batch_norm_update_stats(x, scratch[0], scratch[1], 0)


def apply_batch_norm_statistics(
    x: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, eps: float
) -> Tensor:
    """Return `(x - mean) / sqrt(variance + eps) * weight + bias` for `x` (rows, C), in one kernel."""
    return torch.native_batch_norm(x, weight, bias, mean, variance, False, 0, eps)[0]


def compute_batch_norm_parameter_gradients(
    grad_output: Tensor, x: Tensor, weight: Tensor, mean: Tensor, inverse_std: Tensor, eps: float
) -> tuple[Tensor, Tensor]:
    """Return the gradients of a training-mode batch norm's weight and bias, for `x` (rows, C)."""
    output_mask = [False, True, True]  # input, weight, bias
    _, grad_weight, grad_bias = torch.ops.aten.native_batch_norm_backward(
        grad_output, x, weight, None, None, mean, inverse_std, True, eps, output_mask
    )
    return grad_weight, grad_bias


# oneDNN


def get_onednn_matmul_precision() -> str:
    return torch._C._get_fp32_precision_getter("mkldnn", "matmul")


def set_onednn_matmul_precision(precision: str) -> None:
    torch._C._set_fp32_precision_setter("mkldnn", "matmul", precision)


def pack_onednn_weight(weight: Tensor, geometry: Sequence[Any], input_shape: Sequence[int]) -> Tensor:
    """Reorder a `conv2d` weight into oneDNN's layout. `geometry` is (padding, stride, dilation, groups)."""
    return torch.ops.mkldnn._reorder_convolution_weight(weight, *geometry, list(input_shape))


def run_onednn_convolution(
    x: Tensor,
    packed_weight: Tensor,
    bias: Tensor | None,
    geometry: Sequence[Any],
    add: Tensor | None,
    relu: bool,
) -> Tensor:
    """Return `relu(conv2d(x) + add)` from one kernel. `x` and `add` are (N, C, H, W), channels-last in memory."""
    operator = torch.ops.mkldnn._convolution_pointwise
    if add is None:
        return operator.default(x, packed_weight, bias, *geometry, "relu" if relu else "none", [], "")
    activation = "relu" if relu else None
    return operator.binary(x, add, packed_weight, bias, *geometry, "add", None, activation, [], None)
