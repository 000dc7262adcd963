"""Benchmark cases for training steps and inference. Both implementations run in float32."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gcnsearch.benchmark import plain_models
from gcnsearch.benchmark.plain_layers import PlainNetwork
from gcnsearch.benchmark.plain_loops import create_optimizer
from gcnsearch.benchmark.results import BenchmarkRow
from gcnsearch.benchmark.timing import Action, measure_alternating, measure_peak_bytes
from gcnsearch.data.layout import load_layout
from gcnsearch.models.factory import build_model
from gcnsearch.nn.cost import count_flops
from gcnsearch.nn.network import Network, Task
from gcnsearch.runtime.device import Runtime
from gcnsearch.search.evaluators.shared import sample_training_path
from gcnsearch.space.loading import load_space


class Case(NamedTuple):
    name: str
    measure: Callable[[str, Runtime, int], BenchmarkRow]  # takes (name, runtime, repeats)


class ClipShape(NamedTuple):
    name: str
    layout: str
    frames: int
    people: int


NTU_LIKE = ClipShape("NTU-like", "ntu-25", frames=64, people=2)
CLASS_COUNT = 60
LEARNING_RATE = 1e-3
_ONE_PERSON = ClipShape("one person", "ucla-20", frames=52, people=1)
_REPRESENTATIVE_MODELS = ("agcn", "ctrgcn", "stgcnpp", "msg3d", "gcnnas")
_TRAINING_BATCH_SIZE = 16


def generate_clips(clip_count: int, shape: ClipShape, device: torch.device) -> Tensor:
    """Return random clips (N, 3, T, V, M). If M > 1, only one clip in five has more than one person."""
    x = torch.randn(clip_count, 3, shape.frames, len(load_layout(shape.layout)), shape.people)
    x[torch.arange(clip_count) % 5 != 2, ..., 1:] = 0
    return x.to(device)


def create_plain_network(
    forward_function: Callable[..., Tensor], layout: str, x: Tensor, class_count: int = CLASS_COUNT
) -> PlainNetwork:
    """Return a baseline network on the device of `x`, with its parameters created by one pass over `x`."""
    graphs = plain_models.create_fixed_graphs(load_layout(layout), x.device)
    network = PlainNetwork(forward_function, graphs, class_count)
    with torch.no_grad():
        network(x[:2])
    return network


def _create_networks(model: str, shape: ClipShape, x: Tensor) -> tuple[Any, PlainNetwork]:
    network = build_model(model, shape.layout, CLASS_COUNT, shape.people).to(x.device)
    return network, create_plain_network(plain_models.MODELS[model], shape.layout, x)


def _create_training_step(network: nn.Module, x: Tensor, before_step: Action = lambda: None) -> Action:
    parameters = network.list_parameters() if isinstance(network, PlainNetwork) else network.parameters()
    optimizer = create_optimizer(parameters, LEARNING_RATE)
    labels = torch.arange(len(x), device=x.device) % CLASS_COUNT

    def run_step() -> None:
        before_step()
        nn.functional.cross_entropy(network(x), labels).backward()
        optimizer.step()
        optimizer.zero_grad()

    return run_step


def _measure_steps(
    name: str, our_step: Action, baseline_step: Action, runtime: Runtime, repeats: int
) -> BenchmarkRow:
    return BenchmarkRow(
        **measure_alternating(name, our_step, baseline_step, runtime, repeats),
        precision="float32",
        ours_peak_bytes=measure_peak_bytes(our_step, runtime),
        baseline_peak_bytes=measure_peak_bytes(baseline_step, runtime),
    )


def _count_batch_flops(network: Network, x: Tensor) -> float:
    """Count the FLOPs of the plain forward pass over the people who are present in `x`."""
    present_count = int(x.flatten(1, 3).any(1).sum())
    return count_flops(network, x.shape[2]) * present_count / x.shape[4]


def _measure_training(
    model: str, shape: ClipShape, name: str, runtime: Runtime, repeats: int
) -> BenchmarkRow:
    x = generate_clips(_TRAINING_BATCH_SIZE, shape, runtime.device)
    network, baseline = _create_networks(model, shape, x)
    row = _measure_steps(
        name, _create_training_step(network, x), _create_training_step(baseline, x), runtime, repeats
    )
    return row.replace(flops=3 * _count_batch_flops(network, x))  # backward costs twice as much as forward


def _measure_supernet_training(mode: str, name: str, runtime: Runtime, repeats: int) -> BenchmarkRow:
    """Measure GCN-NAS's supernet at the paper's size, with every person present."""
    space = load_space("gcnnas_supernet", overrides={"mode": mode})
    x = torch.randn(8, 3, 64, 25, 2, device=runtime.device)
    network = Network(space, Task(load_layout("ntu-25"), CLASS_COUNT, people=2, channels=3)).to(x.device)
    uniform_weights = torch.full((10, 8), 1 / 8, device=x.device)
    baseline = create_plain_network(
        partial(plain_models.run_supernet, mixture_weights=uniform_weights), "ntu-25", x
    )
    seed_generator = np.random.default_rng(0)

    def select_path() -> None:
        seed = int(seed_generator.integers(2**31))
        network.select(sample_training_path(space, lambda rng: space.get_default_point(), seed))

    our_step = _create_training_step(network, x, select_path)
    return _measure_steps(name, our_step, _create_training_step(baseline, x), runtime, repeats)


def _measure_inference(
    model: str, batch_size: int, name: str, runtime: Runtime, repeats: int
) -> BenchmarkRow:
    x = generate_clips(max(5, batch_size), NTU_LIKE, runtime.device)
    network, baseline = _create_networks(model, NTU_LIKE, x)

    @torch.no_grad()
    def classify_clips(classifier: nn.Module) -> None:
        for batch in x.split(batch_size):
            classifier(batch)

    if batch_size == 1:
        repeats *= 3
    timings = measure_alternating(
        name,
        partial(classify_clips, network.eval()),
        partial(classify_clips, baseline.eval()),
        runtime,
        repeats,
    )
    return BenchmarkRow(**timings, precision="float32", flops=_count_batch_flops(network, x))


def list_training_cases() -> list[Case]:
    model_cases = [
        Case(f"train {model}, {shape.name}", partial(_measure_training, model, shape))
        for shape, models in ((NTU_LIKE, plain_models.MODELS), (_ONE_PERSON, _REPRESENTATIVE_MODELS))
        for model in models
    ]
    supernet_cases = [
        Case(f"train supernet, {mode}", partial(_measure_supernet_training, mode))
        for mode in ("mixture", "single_path")
    ]
    return model_cases + supernet_cases


def list_inference_cases() -> list[Case]:
    return [
        Case(f"infer {model}, batch {batch_size}", partial(_measure_inference, model, batch_size))
        for batch_size in (1, 64)
        for model in _REPRESENTATIVE_MODELS
    ]
