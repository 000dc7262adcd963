"""Graph convolution with one graph for all channels, and the dispatch between its implementations."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from gcnsearch.nn.backends import onednn
from gcnsearch.nn.backends.context import get_compute_dtype, get_execution_context
from gcnsearch.nn.backends.elementwise import add_and_activate_
from gcnsearch.nn.backends.protocols import ConvNormLayer
from gcnsearch.nn.backends.recomputation import recompute_in_backward

# With fewer input channels, traversing the output once per subset costs more than it saves.
_MIN_SUBSETWISE_CHANNELS = 16
_CHUNK_ELEMENTS_PER_THREAD = 2**20


def run_graph_convolution(
    x: Tensor,
    graph: Tensor,
    aggregate_input: Callable[[], Tensor],
    project: ConvNormLayer,
    add: Tensor | None,
    aggregate_biases: bool,
) -> Tensor:
    """Implement `gcnsearch.nn.aggregation.apply_graph_convolution`.

    `aggregate_input()` returns `x` aggregated by `graph`, of shape (N, V, K, T, in_channels).
    """
    context = get_execution_context()
    is_subsetwise = (
        context.fast and torch.is_grad_enabled() and x.is_cpu and x.shape[3] >= _MIN_SUBSETWISE_CHANNELS
    )
    if not (is_subsetwise or aggregate_biases):
        return recompute_in_backward(aggregate_input, partial(project, add=add, relu=True))

    conv = project.conv
    dtype = get_compute_dtype(x)
    bias = (graph.sum(2).mT @ conv.bias)[:, :, None] if aggregate_biases else conv.compute_total_bias()
    if is_subsetwise:
        operands = (x, graph, conv.weight.transpose(0, 1), bias)
        y = _SubsetwiseGraphConvFunction.apply(*(operand.to(dtype).contiguous() for operand in operands))
    elif context.cache is not None:
        # The folded convolution adds the plain sum of the biases, so only the difference remains to be added.
        scale, _ = context.get_or_compute((id(project), "scale"), project.bn.compute_scale_and_shift)
        correction = (bias - conv.compute_total_bias()) * scale
        add = correction.expand(*x.shape[:3], -1).contiguous() if add is None else add + correction
        return project(aggregate_input(), add, relu=True)
    else:
        y = recompute_in_backward(aggregate_input, conv) + (bias - conv.compute_total_bias()).to(dtype)
    return add_and_activate_(project.bn(y), add, relu=True)


class _SubsetwiseGraphConvFunction(torch.autograd.Function):
    """bias + Σ_k (x aggregated by graph[:, k]) @ weight[k].T, as CPU matrix products, one subset at a time.

    `x` is (N, V, T, in_channels), `graph` (N or 1, K, V, V) and `weight` (K, out_channels, in_channels). `bias`
    broadcasts to the result (N, V, T, out_channels).

    Each subset's aggregated features are consumed while they are in the CPU cache, and recomputed in the backward
    pass. That is faster than one convolution over all subsets, and saves only the inputs.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, graph: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, graph, weight)
        ctx.bias_shape = bias.shape
        y = bias.expand(*x.shape[:3], -1).clone(memory_format=torch.contiguous_format)
        # (K, N, V target, V source)
        transposed_graphs = graph.expand(len(x), -1, -1, -1).permute(1, 0, 3, 2).contiguous()
        with onednn.use_fast_matmul():
            for rows in _split_rows(y):
                x_chunk = x[rows].flatten(2)
                y_chunk = y[rows].flatten(0, 2)
                for matrix, projection in zip(transposed_graphs[:, rows], weight.mT, strict=True):
                    y_chunk.addmm_(matrix.bmm(x_chunk).view(len(y_chunk), -1), projection)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        x, graph, weight = ctx.saved_tensors
        needs_grad_graph = ctx.needs_input_grad[1]
        grad_output = grad_output.contiguous()
        graphs = graph.expand(len(x), -1, -1, -1).transpose(0, 1).contiguous()  # (K, N, V source, V target)
        grad_x = torch.empty_like(x)
        grad_graphs = torch.empty_like(graphs)
        grad_weight = torch.empty_like(weight)
        with onednn.use_fast_matmul():
            for rows in _split_rows(grad_output):
                x_chunk = x[rows].flatten(2)
                grad_x_chunk = grad_x[rows].flatten(2)
                grad_y_chunk = grad_output[rows].flatten(0, 2)
                for subset, matrix in enumerate(graphs[:, rows]):
                    aggregated = matrix.mT.contiguous().bmm(x_chunk).view(len(grad_y_chunk), -1)
                    # The first write uses beta=0, which ignores the uninitialized buffer. Later ones accumulate.
                    grad_weight[subset].addmm_(grad_y_chunk.T, aggregated, beta=0 if rows.start == 0 else 1)
                    grad_aggregated = torch.mm(grad_y_chunk, weight[subset], out=aggregated).view_as(x_chunk)
                    grad_x_chunk.baddbmm_(matrix, grad_aggregated, beta=0 if subset == 0 else 1)
                    if needs_grad_graph:
                        torch.bmm(x_chunk, grad_aggregated.mT, out=grad_graphs[subset, rows])
            # Sum over frames with a matrix product, since torch's reduction is slow along a middle axis.
            ones = grad_output.new_ones(len(x) * x.shape[1], 1, x.shape[2])
            frame_sums = ones.bmm(grad_output.flatten(0, 1))
        grad_graph = grad_graphs.transpose(0, 1).sum_to_size(graph.shape) if needs_grad_graph else None
        grad_bias = frame_sums.unflatten(0, x.shape[:2]).sum_to_size(ctx.bias_shape)
        return grad_x, grad_graph, grad_weight, grad_bias


def _split_rows(y: Tensor) -> list[slice]:
    chunk_count = math.ceil(y.numel() / (_CHUNK_ELEMENTS_PER_THREAD * torch.get_num_threads()))
    chunk_size = math.ceil(len(y) / chunk_count)
    return [slice(start, start + chunk_size) for start in range(0, len(y), chunk_size)]
