"""Benchmark cases for complete epochs and a complete search, each implementation with its default settings."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import DataLoader

from gcnsearch.benchmark import plain_loops, plain_models
from gcnsearch.benchmark.networks import (
    CLASS_COUNT,
    LEARNING_RATE,
    NTU_LIKE,
    Case,
    create_plain_network,
    generate_clips,
)
from gcnsearch.benchmark.results import BenchmarkRow
from gcnsearch.benchmark.timing import measure_alternating
from gcnsearch.data.clip import Clip
from gcnsearch.data.dataset import Dataset
from gcnsearch.data.demo import generate_demo_dataset
from gcnsearch.data.layout import load_layout
from gcnsearch.data.splits import TrainingClips
from gcnsearch.data.store import Recordings, create_in_memory_dataset
from gcnsearch.runtime.device import Runtime
from gcnsearch.search.results import SearchResult
from gcnsearch.space.loading import load_architecture, load_space
from gcnsearch.training.trainer import create_trainer
from gcnsearch.workflows.search import run

_EPOCH_CLIP_COUNT = 64
_SEARCH_CLIP_COUNT = 240


def _generate_training_clips() -> TrainingClips:
    """Return random NTU-like clips of 40 to 149 frames. One in five has a second person."""
    rng = np.random.default_rng(0)
    shapes = [
        (rng.integers(40, 150), 2 if index % 5 == 2 else 1, 25, 3) for index in range(_EPOCH_CLIP_COUNT)
    ]
    clips = [
        Clip(str(index), rng.normal(size=shape), str(index % CLASS_COUNT), split="train")
        for index, shape in enumerate(shapes)
    ]
    return TrainingClips.from_dataset(
        create_in_memory_dataset(Recordings("generated", load_layout("ntu-25"), "xyz", clips))
    )


def _describe_precisions(our_runtime: Runtime) -> str:
    return f"{our_runtime.describe()['precision']} against float32"


def _measure_epoch(model: str, name: str, runtime: Runtime, repeats: int) -> BenchmarkRow:
    clips = _generate_training_clips()
    architecture = load_architecture(model, overrides={"frames": NTU_LIKE.frames})
    recipe = architecture.resolve_recipe("standard")
    trainer = create_trainer(architecture, recipe, clips, 0, Runtime.choose(str(runtime.device)))

    baseline = create_plain_network(
        plain_models.MODELS[model], NTU_LIKE.layout, generate_clips(2, NTU_LIKE, runtime.device)
    )
    dataset = plain_loops.PlainDataset(clips, NTU_LIKE.frames, NTU_LIKE.people, augment=True)
    loader = DataLoader(dataset, recipe.batch_size, shuffle=True)
    optimizer = plain_loops.create_optimizer(baseline.list_parameters(), LEARNING_RATE)

    timings = measure_alternating(
        name,
        lambda: trainer.run(trainer.step + trainer.steps_per_epoch),
        partial(plain_loops.train_epoch, baseline, loader, optimizer),
        runtime,
        repeats,
    )
    return BenchmarkRow(**timings, precision=_describe_precisions(trainer.runtime))


def benchmark_searches(
    dataset: Dataset, output_directory: Path, runtime: Runtime, name: str = "search"
) -> tuple[dict[str, Any], SearchResult, np.ndarray]:
    """Search GCN-NAS's space at the standard preset's size, with our defaults and with the released procedure.

    Returns:
        The `BenchmarkRow` as JSON data, our search's result, and the baseline's mixture weights (layers, 8).
    """
    standard_space = load_space("nas_gcn")
    architecture = standard_space.resolve({})
    layers = architecture.layers
    frames = architecture.resolve_recipe("standard").frames
    block_sizes = [(layer.width, layer.stride) for layer in layers]
    overrides = {
        "layers": [
            {"width": layer.width, "stride": layer.stride, "residual": layer.residual} for layer in layers
        ],
        "search": standard_space.search.model_dump(mode="json"),
    }
    our_results: list[SearchResult] = []
    baseline_results: list[np.ndarray] = []

    def run_our_search() -> None:
        result = run(
            "gcnnas_supernet",
            data=dataset,
            out=output_directory,
            preset="standard",
            overrides=overrides,
            device=str(runtime.device),
        )
        our_results.append(result)

    def run_baseline_search() -> None:
        clips = TrainingClips.from_dataset(dataset)
        baseline_results.append(plain_loops.run_released_search(clips, block_sizes, frames, runtime.device))

    timings = measure_alternating(
        name, run_our_search, run_baseline_search, runtime, repeats=1, warm_up=False
    )
    clip_count = len(dataset.get_indices("train"))
    row = BenchmarkRow(
        **timings,
        precision=_describe_precisions(Runtime.choose(str(runtime.device))),
        scale=f"both sides: {len(layers)} layers, {frames} frames and {clip_count} clips, with their whole schedules",
    )
    return row.to_json_data(), our_results[0], baseline_results[0]


def _measure_search(name: str, runtime: Runtime, repeats: int) -> BenchmarkRow:
    """Measure one search on a subset of the demo dataset. `repeats` is ignored."""
    demo = generate_demo_dataset()
    clips = []
    for index in np.linspace(0, len(demo) - 1, _SEARCH_CLIP_COUNT).astype(int).tolist():
        record = demo.records[index]
        clips.append(Clip(record.name, demo.keypoints(index), record.label, record.subject, "train"))
    dataset = replace(
        create_in_memory_dataset(Recordings(demo.name, demo.layout, demo.channels, clips)), synthetic=True
    )
    with tempfile.TemporaryDirectory() as directory:
        row, _, _ = benchmark_searches(dataset, Path(directory), runtime, name)
    return BenchmarkRow.model_validate(row)


def list_loop_cases() -> list[Case]:
    epoch_cases = [
        Case(f"data {model}, a whole epoch", partial(_measure_epoch, model))
        for model in ("agcn", "ctrgcn", "stgcnpp")
    ]
    return [*epoch_cases, Case("search", _measure_search)]
