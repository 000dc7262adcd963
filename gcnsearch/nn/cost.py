"""The parameter count, FLOP count and latency of a network."""

import math
import sys
import time
from typing import Any

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from gcnsearch.nn.backends import torch_internals
from gcnsearch.nn.network import Network

_LATENCY_PASS_COUNT = 12


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def _count_attention_flops(
    query_shape: torch.Size, key_shape: torch.Size, value_shape: torch.Size, *args: Any, **kwargs: Any
) -> int:
    """Count QKᵀ and its product with V, for shapes (batch, heads, tokens, channels)."""
    return 2 * math.prod(query_shape[:-1]) * key_shape[-2] * (query_shape[-1] + value_shape[-1])


def _count_recurrent_flops(
    input_shape: torch.Size, input_weights: torch.Size, hidden_weights: torch.Size, *args: Any, **kwargs: Any
) -> int:
    """Count one direction of one LSTM layer: both weight matrices are applied at every time step."""
    return 2 * math.prod(input_shape[:-1]) * (math.prod(input_weights) + math.prod(hidden_weights))


# Fused CPU kernels for which FlopCounterMode has no formula, and so counts 0.
_CPU_FLOP_FORMULAS = {
    torch_internals.get_cpu_attention_operator(): _count_attention_flops,
    torch_internals.get_cpu_recurrent_operator(): _count_recurrent_flops,
}


def count_flops(network: Network, frames: int) -> int:
    """Count the FLOPs of one forward pass on a clip with every person present, at 2 per multiply-add."""
    task = network.task
    was_training = network.training
    clip = torch.ones(1, task.channels, frames, len(task.layout), task.people).to(network.head.weight)
    counter = FlopCounterMode(display=False, custom_mapping=_CPU_FLOP_FORMULAS)
    # The fast path of nn.MultiheadAttention and nn.TransformerEncoderLayer is one opaque operator.
    fastpath_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with counter, torch.enable_grad():  # the counter's hooks need autograd
            network.eval()(clip)
    finally:
        torch.backends.mha.set_fastpath_enabled(fastpath_enabled)
        network.train(was_training)
    return counter.get_total_flops()


def measure_latency(model: nn.Module, clip: torch.Tensor) -> float:
    """Return the minimum seconds of several evaluation-mode passes on `clip`, on the GPU or on one core."""
    thread_count = torch.get_num_threads()
    durations = []
    # Thread CPU time excludes the time during which other workers preempt this thread.
    clock = time.thread_time if clip.device.type == "cpu" and sys.platform != "win32" else time.perf_counter
    torch.set_num_threads(1)
    try:
        with torch.no_grad():
            for _ in range(_LATENCY_PASS_COUNT):
                start_time = clock()
                model.eval()(clip).cpu()
                durations.append(clock() - start_time)
    finally:
        torch.set_num_threads(thread_count)
    return min(durations)
