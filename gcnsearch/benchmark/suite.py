"""The entry point of the benchmark."""

import platform
import re
from pathlib import Path
from typing import Any

import torch

from gcnsearch.benchmark.loops import list_loop_cases
from gcnsearch.benchmark.networks import Case, list_inference_cases, list_training_cases
from gcnsearch.benchmark.results import BenchmarkResult
from gcnsearch.benchmark.timing import measure_matmul_rate
from gcnsearch.runtime.device import Runtime
from gcnsearch.utils import progress
from gcnsearch.utils.errors import InputError, format_choices_hint
from gcnsearch.utils.option_names import format_option

GROUPS = ("train", "infer", "data", "search")


def bench(only: str | None = None, *, repeats: int = 3, device: str | None = None) -> dict[str, Any]:
    """Time gcnsearch against a plain PyTorch baseline, on generated data.

    Args:
        only: A group ("train", "infer", "data" or "search"), or words that must all occur in a row's name.
            None runs every row.
        repeats: The number of timed runs of each implementation.
        device: The torch device, such as "cpu" or "cuda". None selects one automatically.

    Returns:
        A dict with `hardware`, `threads`, `torch`, `product_flops_per_s` (the rate of a large matrix product) and
        `rows`. Each row has `name`, the median seconds `ours_s` and `baseline_s`, and `ratio`, which is
        `baseline_s / ours_s`. A network's row also has `rate_share`: the plain network's FLOPs divided by `ours_s`,
        as a fraction of `product_flops_per_s`. It can exceed 1, since the Fourier path needs fewer FLOPs.

    Raises:
        InputError: If `repeats` is below 1, or `only` matches no row.
    """
    if repeats < 1:
        raise InputError(f"repeats must be >= 1, got {repeats}", location=format_option("repeats"))
    cases = _select_cases(only or "")
    runtime = Runtime.choose(device, "float32")
    rows = []
    with runtime.use_seed(0), progress.track("Timing", len(cases)) as advance:
        matmul_rate = measure_matmul_rate(runtime)
        for name, measure_case in cases:
            row = measure_case(name, runtime, repeats)
            if row.flops is not None:
                row = row.replace(peak_rate_fraction=row.flops / row.ours_s / matmul_rate)
            rows.append(row)
            advance(1)
    return BenchmarkResult(
        hardware=_describe_hardware(runtime.device),
        threads=torch.get_num_threads(),
        torch_version=str(torch.__version__),
        matmul_flops_per_s=matmul_rate,
        rows=rows,
    ).to_json_data()


def _select_cases(query: str) -> list[Case]:
    all_cases = [*list_training_cases(), *list_inference_cases(), *list_loop_cases()]
    cases = [case for case in all_cases if _split_words(query) <= _split_words(case.name)]
    if not cases:
        raise InputError(
            f"no benchmark row matches '{query}'",
            format_choices_hint(query, GROUPS, "The groups are"),
            format_option("only"),
        )
    return cases


def _split_words(text: str) -> set[str]:
    return set(re.findall(r"[\w-]+", text.lower()))


def _describe_hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    cpuinfo = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    name = match[1] if match else platform.processor() or platform.machine()
    return f"{name} ({torch.backends.cpu.get_cpu_capability()})"
