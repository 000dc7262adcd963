"""Long temporal convolutions through the Fourier transform, with a quarter of the multiplications.

A convolution of k taps over T frames costs k·T matrix products. In the frequency domain it costs one complex
product for each of about T/2 frequencies, and Gauss's algorithm computes each from three real products, called
terms here. The transforms are small real matrices, so every step is a matrix product:

    y = output_transform @ ((weight_transform @ weight) · (input_transform @ x))
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gcnsearch.nn.backends import onednn

# The predicted operation count must fall by this factor, since the spectral path has more copies and steps.
_MIN_SPEEDUP = 1.7
_TILE_OVERHEAD = 12e6  # the call overhead of one tile, in multiply-adds
_CHUNK_ELEMENTS = 2**21


class Tile(NamedTuple):
    """A range of frames that is transformed as one unit."""

    input_frames: slice
    output_frames: slice
    input_transform: Tensor  # (terms, input frames)
    output_transform: Tensor  # (output frames, terms)


class Plan(NamedTuple):
    weight_transform: Tensor  # (terms, kernel)
    tiles: tuple[Tile, ...]


@lru_cache(maxsize=1024)
def choose_plan(
    row_count: int,
    frame_count: int,
    weight_shape: torch.Size,
    stride: int,
    dtype: torch.dtype,
    is_weight_cached: bool,
) -> Plan | None:
    """Return the cheapest tiling of the frames, or None if a direct convolution is faster.

    `is_weight_cached` means that the weight is transformed once, not on every call.
    """
    out_channels, kernel, in_channels = weight_shape

    def estimate_cost(tile_count: int) -> float:
        tile_length = _compute_tile_length(frame_count, tile_count, stride)
        period = _compute_period(tile_length, kernel, tile_count)
        term_count = 1.5 * period
        row_cost = term_count * (
            period * in_channels + in_channels * out_channels + tile_length * out_channels / stride
        )
        # Reading and transforming the weight is bound by memory bandwidth.
        weight_cost = term_count * in_channels * out_channels * (8 * tile_count if is_weight_cached else 48)
        return tile_count * (row_count * row_cost + _TILE_OVERHEAD) + weight_cost

    tile_count = min(range(1, frame_count // 8 + 2), key=estimate_cost)
    direct_cost = row_count * math.ceil(frame_count / stride) * kernel * in_channels * out_channels
    if _MIN_SPEEDUP * estimate_cost(tile_count) >= direct_cost:
        return None
    return _create_plan(frame_count, kernel, stride, tile_count, dtype)


def _compute_tile_length(frame_count: int, tile_count: int, stride: int) -> int:
    return stride * math.ceil(frame_count / tile_count / stride)


def _compute_period(tile_length: int, kernel: int, tile_count: int) -> int:
    """Return the transform's even length. It is circular, so a single tile's two paddings share their zeros."""
    padding = kernel // 2 if tile_count == 1 else kernel - 1
    period = max(kernel, tile_length + padding)
    return period + period % 2


@lru_cache(maxsize=256)
@torch.inference_mode(False)
def _create_plan(frame_count: int, kernel: int, stride: int, tile_count: int, dtype: torch.dtype) -> Plan:
    tile_length = _compute_tile_length(frame_count, tile_count, stride)
    period = _compute_period(tile_length, kernel, tile_count)
    radius = kernel // 2

    def evaluate_basis(times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the rows of the two real frequencies (0 and Nyquist), and the others' cosines and sines."""
        angles = 2 * np.pi / period * np.arange(period // 2 + 1)[:, None] * times
        return np.cos(angles[[0, -1]]), np.cos(angles[1:-1]), np.sin(angles[1:-1])

    def concatenate_rows(*blocks: np.ndarray) -> Tensor:
        return torch.from_numpy(np.concatenate(blocks)).to(dtype)

    # With x = a + bi and w = c + di, the three terms are (a + b)c, a(d - c) and b(c + d).
    real, c, d = evaluate_basis(np.arange(kernel) - radius)
    weight_transform = concatenate_rows(real, c, d - c, c + d)
    tiles = []
    for start in range(0, frame_count, tile_length):
        input_times = np.arange(max(0, start - radius), min(frame_count, start + tile_length + radius))
        real, cosine, sine = evaluate_basis(input_times)
        input_transform = concatenate_rows(real, cosine - sine, cosine, -sine)

        output_times = np.arange(start, min(frame_count, start + tile_length), stride)
        real, cosine, sine = (rows / period for rows in evaluate_basis(output_times))
        output_transform = concatenate_rows(real, 2 * (cosine - sine), -2 * sine, -2 * cosine).T.contiguous()

        input_frames = slice(input_times[0], input_times[-1] + 1)
        output_frames = slice(start // stride, start // stride + len(output_times))
        tiles.append(Tile(input_frames, output_frames, input_transform, output_transform))
    return Plan(weight_transform, tuple(tiles))


def transform_weight(weight: Tensor, plan: Plan) -> Tensor:
    """Map `weight` (out_channels, kernel, in_channels) to its spectrum (terms, in_channels, out_channels)."""
    return _multiply_first_axis(plan.weight_transform, weight.permute(1, 2, 0))


def convolve(x: Tensor, weight_spectrum: Tensor, bias: Tensor, plan: Plan) -> Tensor:
    """Convolve `x` (rows, T, in_channels) with the result of `transform_weight`. Not differentiable."""
    y = x.new_empty(len(x), plan.tiles[-1].output_frames.stop, len(bias))
    for rows in _split_rows(len(x), weight_spectrum):
        for tile in plan.tiles:
            y_spectrum = onednn.matmul(_transform_input(x, rows, tile), weight_spectrum)
            torch.add(
                _multiply_first_axis(tile.output_transform, y_spectrum).transpose(0, 1),
                bias,
                out=y[rows, tile.output_frames],
            )
    return y


class SpectralConvFunction(torch.autograd.Function):
    """The differentiable form of `convolve`. Like a direct convolution, it saves only its input and weight."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, plan: Plan) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.plan = plan
        return convolve(x, transform_weight(weight, plan), bias, plan)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        plan = ctx.plan
        transposed_spectrum = _multiply_first_axis(plan.weight_transform, weight.transpose(0, 1))
        grad_x = torch.zeros_like(x)
        chunk_gradients = []  # of the weight
        for rows in _split_rows(len(x), transposed_spectrum):
            grad_weight_spectrum = None
            for tile in plan.tiles:
                grad_tile = grad_output[rows, tile.output_frames].transpose(0, 1)
                grad_y_spectrum = _multiply_first_axis(tile.output_transform.T, grad_tile)
                grad_frames = _multiply_first_axis(
                    tile.input_transform.T, onednn.matmul(grad_y_spectrum, transposed_spectrum)
                )
                grad_x[rows, tile.input_frames] += grad_frames.transpose(0, 1)
                contribution = onednn.matmul(grad_y_spectrum.mT, _transform_input(x, rows, tile))
                if grad_weight_spectrum is None:
                    grad_weight_spectrum = contribution
                else:
                    grad_weight_spectrum.add_(contribution)
            assert grad_weight_spectrum is not None
            chunk_gradients.append(_multiply_first_axis(plan.weight_transform.T, grad_weight_spectrum))
        grad_weight = sum(chunk_gradients[1:], chunk_gradients[0]).transpose(0, 1)
        grad_bias = grad_output.flatten(0, 1).sum(0)
        return grad_x, grad_weight, grad_bias, None


def _transform_input(x: Tensor, rows: slice, tile: Tile) -> Tensor:
    return _multiply_first_axis(tile.input_transform, x[rows, tile.input_frames].transpose(0, 1))


def _multiply_first_axis(matrix: Tensor, x: Tensor) -> Tensor:
    return onednn.matmul(matrix, x.flatten(1)).view(-1, *x.shape[1:])


def _split_rows(row_count: int, weight_spectrum: Tensor) -> list[slice]:
    """Return chunks whose spectra fit in the CPU cache, yet are large enough to amortize reading the weight."""
    term_count, *channel_counts = weight_spectrum.shape
    max_size = max(2 * min(channel_counts), _CHUNK_ELEMENTS // (term_count * max(channel_counts)))
    chunk_size = math.ceil(row_count / math.ceil(row_count / max_size))
    return [slice(start, start + chunk_size) for start in range(0, row_count, chunk_size)]
