"""Convolutions on channels-last features, and the dispatch between their implementations.

In order of preference:

1. `spectral`, for a long kernel on a CPU, if its cost model predicts a gain.
2. oneDNN with a cached, packed weight and a fused addition and ReLU, in CPU inference.
3. A matrix product, for a pointwise kernel on a CPU.
4. torch's `conv2d`, which is the plain path.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from gcnsearch.nn.backends import onednn, spectral, torch_internals
from gcnsearch.nn.backends.context import get_compute_dtype, get_execution_context
from gcnsearch.nn.backends.elementwise import add_and_activate_, reshape_temporary
from gcnsearch.nn.backends.matmul import LinearFunction
from gcnsearch.nn.backends.protocols import ConvLayer, NormLayer

ParameterGetter = Callable[[], tuple[Tensor, Tensor | None]]
"""Returns a weight (out_channels, kernel, in_channels) and a bias. In inference, its result is cached."""

_Geometry = tuple[list[int], list[int], list[int], int]  # conv2d's padding, stride, dilation and groups

_POINTWISE_GEOMETRY: _Geometry = ([0, 0], [1, 1], [1, 1], 1)
_MIN_SPECTRAL_KERNEL = 5
# Where a weight gains the axis of size 1 that makes its kernel two-dimensional.
_UNIT_HEIGHT_AXIS = 1
_UNIT_WIDTH_AXIS = 2


def apply_conv_norm(x: Tensor, conv: ConvLayer, norm: NormLayer, add: Tensor | None, relu: bool) -> Tensor:
    """Return `relu(norm(conv(x)) + add)`. In CPU inference and in export, `norm` is folded into the weight."""
    has_cache = get_execution_context().cache is not None
    if not (has_cache or (not norm.training and torch.compiler.is_exporting())):
        return add_and_activate_(norm(conv(x)), add, relu)
    convolve = project_subsets if conv.sums_subsets else convolve_frames
    return convolve(x, conv, norm, add, relu)


def convolve_frames(
    x: Tensor, conv: ConvLayer, norm: NormLayer | None = None, add: Tensor | None = None, relu: bool = False
) -> Tensor:
    """Map (N, V, T, in_channels) to (N, V, ⌈T / stride⌉, out_channels), folding in `norm` if it is given."""
    context = get_execution_context()
    cache_key, get_parameters = _bind_parameters(conv, norm)
    weight_shape = conv.weight.shape
    kernel = weight_shape[1]
    is_spectral_candidate = (
        kernel >= _MIN_SPECTRAL_KERNEL and kernel == 2 * conv.padding + 1 and conv.groups == 1
    )
    if context.fast and x.is_cpu and is_spectral_candidate:
        dtype = get_compute_dtype(x)
        row_count = x.shape[0] * x.shape[1]
        has_cache = context.cache is not None
        plan = spectral.choose_plan(row_count, x.shape[2], weight_shape, conv.stride, dtype, has_cache)
        if plan is not None:
            y = _convolve_spectral(x.flatten(0, 1).to(dtype), cache_key, get_parameters, plan)
            return add_and_activate_(reshape_temporary(y, (*x.shape[:2], *y.shape[1:])), add, relu)
    geometry = ([0, conv.padding], [1, conv.stride], [1, conv.dilation], conv.groups)
    return _convolve_direct(x, cache_key, get_parameters, _UNIT_HEIGHT_AXIS, geometry, add, relu)


def project_subsets(
    x: Tensor, conv: ConvLayer, norm: NormLayer | None = None, add: Tensor | None = None, relu: bool = False
) -> Tensor:
    """Map (N, V, K, T, in_channels) to (N, V, T, out_channels), folding in `norm` if it is given.

    The K subsets are the taps of one convolution, so `x` is read without a copy.
    """
    cache_key, get_parameters = _bind_parameters(conv, norm)
    rows = x.flatten(0, 1)
    if add is not None:
        add = add.flatten(0, 1)[:, None]
    y = _convolve_direct(rows, cache_key, get_parameters, _UNIT_WIDTH_AXIS, _POINTWISE_GEOMETRY, add, relu)
    return y.reshape(*x.shape[:2], x.shape[3], -1)


def convolve_pointwise(x: Tensor, cache_key: Hashable, get_parameters: ParameterGetter) -> Tensor:
    """Map the channels of `x` (N, V, T, in_channels) with derived parameters, identified by `cache_key`."""
    return _convolve_direct(x, cache_key, get_parameters, _UNIT_HEIGHT_AXIS, _POINTWISE_GEOMETRY, None, False)


def safe_conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int = 1,
) -> Tensor:
    """Compute torch's `conv2d`, avoiding a oneDNN bug.

    In bfloat16, oneDNN leaves the gradient of a tap that overlaps only padding uninitialized. If there is such
    a tap, `x` is padded explicitly.

    Args:
        x: Shape (N, in_channels, height, width).
        weight: Shape (out_channels, in_channels / groups, kernel height, kernel width).
        bias: Shape (out_channels,), or None.
        stride: The stride along height and width.
        padding: The zero padding on each side, along height and width.
        dilation: The dilation along height and width.
        groups: The number of channel groups.

    Returns:
        Shape (N, out_channels, output height, output width).
    """
    if weight.requires_grad and get_compute_dtype(x) == torch.bfloat16:
        has_padding_only_tap = any(
            axis_padding > (size - 1) // axis_stride * axis_stride
            for size, axis_stride, axis_padding in zip(x.shape[2:], stride, padding, strict=True)
        )
        if has_padding_only_tap:
            x = functional.pad(x, (padding[1], padding[1], padding[0], padding[0]))
            padding = (0, 0)
    return functional.conv2d(x, weight, bias, stride, padding, dilation, groups)


def _bind_parameters(conv: ConvLayer, norm: NormLayer | None) -> tuple[Hashable, ParameterGetter]:
    """Return the cache key and the getter of the parameters of `conv`, with `norm` folded in."""
    if norm is None:
        return id(conv), lambda: (conv.weight, conv.compute_total_bias())
    return (id(conv), id(norm)), partial(_fold_norm, conv, norm)


def _fold_norm(conv: ConvLayer, norm: NormLayer) -> tuple[Tensor, Tensor]:
    scale, shift = norm.compute_scale_and_shift()
    return conv.weight * scale[:, None, None], conv.compute_total_bias() * scale + shift


def _convolve_direct(
    x: Tensor,
    cache_key: Hashable,
    get_parameters: ParameterGetter,
    unit_axis: int,
    geometry: _Geometry,
    add: Tensor | None,
    relu: bool,
) -> Tensor:
    """Compute `conv2d` on `x` (N, height, width, C), with a weight that is unsqueezed at `unit_axis`."""
    context = get_execution_context()
    image = x.permute(0, 3, 1, 2)

    def get_conv2d_parameters() -> tuple[Tensor, Tensor | None]:
        weight, bias = get_parameters()
        return weight.unsqueeze(unit_axis).permute(0, 3, 1, 2), bias

    if context.cache is not None:
        dtype = get_compute_dtype(x)
        if onednn.supports_packed_convolution(dtype):
            image = image.to(dtype).contiguous(memory_format=torch.channels_last)
            weight, bias = context.get_or_compute(
                (cache_key, "packed", dtype),
                lambda: _pack_parameters(*get_conv2d_parameters(), geometry, image),
            )
            if add is not None:
                add = add.to(dtype).permute(0, 3, 1, 2)
            y = torch_internals.run_onednn_convolution(image, weight, bias, geometry, add, relu)
            return y.permute(0, 2, 3, 1)

    padding, stride, dilation, groups = geometry
    weight, bias = context.get_or_compute(cache_key, get_conv2d_parameters)
    if context.fast and x.is_cpu and weight.shape[2:] == (1, 1) and groups == 1:
        dtype = get_compute_dtype(x)
        x = x[:, :, :: stride[1]].to(dtype).contiguous()
        if bias is not None:
            bias = bias.to(dtype)
        y = LinearFunction.apply(x, weight.flatten(1).to(dtype), bias)
    else:
        y = safe_conv2d(image, weight, bias, stride, padding, dilation, groups).permute(0, 2, 3, 1)
    return add_and_activate_(y, add, relu)


def _pack_parameters(
    weight: Tensor, bias: Tensor | None, geometry: _Geometry, image: Tensor
) -> tuple[Tensor, Tensor | None]:
    packed_weight = torch_internals.pack_onednn_weight(weight.to(image.dtype), geometry, image.shape)
    return packed_weight, None if bias is None else bias.to(image.dtype)


def _convolve_spectral(
    x: Tensor, cache_key: Hashable, get_parameters: ParameterGetter, plan: spectral.Plan
) -> Tensor:
    def cast_parameters() -> tuple[Tensor, Tensor]:
        weight, bias = get_parameters()
        assert bias is not None
        return weight.to(x.dtype), bias.to(x.dtype)

    def transform_parameters() -> tuple[Tensor, Tensor]:
        weight, bias = cast_parameters()
        return spectral.transform_weight(weight, plan), bias

    if torch.is_grad_enabled():
        return spectral.SpectralConvFunction.apply(x, *cast_parameters(), plan)
    spectrum_key = (cache_key, len(plan.weight_transform), x.dtype)
    weight_spectrum, bias = get_execution_context().get_or_compute(spectrum_key, transform_parameters)
    return spectral.convolve(x, weight_spectrum, bias, plan)
