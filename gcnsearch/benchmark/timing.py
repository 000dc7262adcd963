"""Time and memory measurements."""

import time
from collections.abc import Callable
from itertools import accumulate
from statistics import median
from typing import TypedDict

import torch

from gcnsearch.nn.backends import onednn, torch_internals
from gcnsearch.runtime.device import Runtime
from gcnsearch.runtime.processes import use_environment

Action = Callable[[], object]

_MATMUL_SIZE = 2048
_MATMUL_REPEATS = 8


class Timings(TypedDict):
    """The fields of a `BenchmarkRow` that every case measures."""

    name: str
    ours_s: float
    baseline_s: float
    ratio: float
    ratio_range: list[float]
    repeats: int


def _measure_seconds(action: Action, runtime: Runtime) -> float:
    runtime.synchronize()
    start_time = time.perf_counter()
    action()
    runtime.synchronize()
    return time.perf_counter() - start_time


def measure_alternating(
    name: str, ours: Action, baseline: Action, runtime: Runtime, repeats: int, warm_up: bool = True
) -> Timings:
    """Return the median times of two actions. They alternate, so that drift in machine speed affects both."""
    if warm_up:
        ours()
        baseline()
    our_times = []
    baseline_times = []
    for _ in range(repeats):
        our_times.append(_measure_seconds(ours, runtime))
        baseline_times.append(_measure_seconds(baseline, runtime))
    ratios = [
        baseline_time / our_time for our_time, baseline_time in zip(our_times, baseline_times, strict=True)
    ]
    return Timings(
        name=name,
        ours_s=median(our_times),
        baseline_s=median(baseline_times),
        ratio=median(baseline_times) / median(our_times),
        ratio_range=[min(ratios), max(ratios)],
        repeats=repeats,
    )


def measure_peak_bytes(action: Action, runtime: Runtime) -> int:
    """Return the peak tensor memory that `action` allocates."""
    if runtime.device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(runtime.device)
        initial_bytes = torch.cuda.memory_allocated(runtime.device)
        action()
        return torch.cuda.max_memory_allocated(runtime.device) - initial_bytes
    with (
        use_environment({"KINETO_LOG_LEVEL": "6"}),  # silences the profiler's log
        torch.autograd.profiler.profile(profile_memory=True) as profile,
    ):
        action()
    events = sorted(torch_internals.list_memory_events(profile))
    return max(accumulate(byte_count for _, byte_count in events))


def measure_matmul_rate(runtime: Runtime) -> float:
    """Return the FLOP/s of a large float32 matrix product, through the fastest available library."""
    matrix = torch.randn(_MATMUL_SIZE, _MATMUL_SIZE, device=runtime.device)
    times = [_measure_seconds(lambda: onednn.matmul(matrix, matrix), runtime) for _ in range(_MATMUL_REPEATS)]
    return 2 * _MATMUL_SIZE**3 / min(times)
