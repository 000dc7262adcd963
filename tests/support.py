"""Helpers that several test files share."""

import contextlib
import importlib.util
import itertools
import os
from pathlib import Path

import numpy as np
import pytest
import torch

from gcnsearch.data import store
from gcnsearch.data.clip import Clip
from gcnsearch.data.layout import Layout
from gcnsearch.data.store import Recordings, create_in_memory_dataset
from gcnsearch.nn import Context
from gcnsearch.storage.run_directory import RunDirectory

SHARED = Path(os.environ.get("GCNSEARCH_SHARED", Path(__file__).parents[2] / "shared"))

needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="needs the data and reference numbers in ../shared"
)
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def create_chain_layout(joints):
    return Layout(
        "chain", tuple(f"j{i}" for i in range(joints)), tuple((i, i + 1) for i in range(joints - 1)), 0
    )


def create_context(layout, inputs=3, outputs=8, subsets=1):
    return Context(layout, inputs, outputs, torch.eye(len(layout)).repeat(subsets, 1, 1))


def load_reference_weights():
    """Return the module that generates the reference numbers' weights and inputs."""
    spec = importlib.util.spec_from_file_location("weights", SHARED / "reference/weights.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def assert_matches_reference(network, x, expected, mode):
    """Check logits and input gradients, within the tolerances of the reference numbers."""
    x = torch.from_numpy(x).requires_grad_()
    logits = network.train(mode == "train")(x)
    torch.nn.functional.cross_entropy(logits, torch.from_numpy(expected["labels"])).backward()
    np.testing.assert_allclose(logits.detach(), expected[f"logits_{mode}"], atol=1e-6, rtol=0)
    gradient = x.grad.numpy()
    expected_gradient = expected[f"grad_{mode}"].copy()
    if x.shape[-1] > 1:  # the empty person ties in max pooling
        gradient[1, ..., 1] = expected_gradient[1, ..., 1] = 0
    assert np.linalg.norm(gradient - expected_gradient) < 1e-5 * np.linalg.norm(expected_gradient)


def create_dataset(clips, layout, channels="xyz"):
    return create_in_memory_dataset(Recordings("test data", layout, channels, clips))


def create_small_clips(seed=0, subjects=4, takes=4, joints=5):
    """Return clips of three classes, in each of which another joint moves. The last subject is the test split."""
    rng = np.random.default_rng(seed)
    clips = []
    for subject, label, take in itertools.product(range(subjects), range(3), range(takes)):
        frames = rng.integers(8, 14)
        keypoints = rng.normal(0, 0.05, (frames, 1, joints, 3)) + np.arange(joints)[:, None]
        keypoints[:, 0, label, 0] += np.linspace(-1, 1, frames)
        split = "test" if subject == subjects - 1 else "train"
        clips.append(Clip(f"s{subject}c{label}t{take}", keypoints, f"class {label}", str(subject), split))
    return clips


def create_small_dataset():
    return create_dataset(create_small_clips(), create_chain_layout(5))


def write_space(directory, graphs="[learned]", extra="", name="space.yaml"):
    """Write a space of two narrow layers, which is searched in under a second."""
    path = directory / name
    path.write_text(
        f"block: {{basis: directed, graphs: {graphs}, spatial: graph_conv, temporal: temporal_conv}}\n"
        "layers: [{width: 8, residual: none}, {width: 8, stride: 2}]\n"
        "recipe: {frames: 8, epochs: 3, batch_size: 12}\n"
        "search: {shared_trials: 8, population: 4, shared_epochs: 3, trained_trials: 4, finalists: 0}\n"
        + extra
    )
    return path


MODELS = ["stgcn", "agcn", "aagcn", "asgcn", "dgnn", "msg3d", "ctrgcn", "gcnnas", "stgcnpp", "dgstgcn"]
MIXTURE = "[learned, {mix_of: [chebyshev, spatial_graph, temporal_graph]}]"


def read_trials(search):
    """Return a search's trial events, with their times set to 0."""
    return [event | {"seconds": 0, "elapsed": 0} for event in RunDirectory(search.run).read_events("trial")]


def summarize_search(search):
    return search.best.read_text(), read_trials(search), search.summary()["validation_loss"]


def write_conditional_space(directory):
    """Write a space with every kind of decision, one of them conditional. It is small enough to repeat candidates."""
    path = directory / "conditional.yaml"
    path.write_text(
        """
stem: {one_of: [shared, per_person], name: stem}
block:
  basis: directed
  spatial: graph_conv
  graphs: [{mix_of: [learned, chebyshev, spatial_graph]}]
  attention: {any_of: [channel_attention], when: {stem: shared}}
  temporal: {type: temporal_conv, kernel: {one_of: [3, 5]}}
layers: [{width: {range: [8, 16], step: 8}, repeat: {range: [1, 2]}}]
recipe: {frames: 8, epochs: 2, batch_size: 12, learning_rate: {range: [1e-3, 1e-1], log: true}}
search: {population: 3, trained_population: 3, finalists: 2, finalist_repeats: 2}
"""
    )
    return path


def write_small_dataset(directory):
    """Store `create_small_dataset`, for commands and other processes."""
    (directory / "data").mkdir()
    store.write_dataset(
        Recordings("test data", create_chain_layout(5), "xyz", create_small_clips()), directory / "data"
    )
    return directory / "data"


def write_faulty_plugin(directory, body):
    """Write a graph module `faulty`, which runs `body` in every pass that needs gradients."""
    path = directory / "faulty.py"
    path.write_text(
        "import os, pathlib, signal, time, torch\n"
        "from gcnsearch.nn import GraphModule\n"
        "class Faulty(GraphModule):\n"
        "    def __init__(self, context):\n"
        "        super().__init__()\n"
        "    def forward(self, x):\n"
        "        if self.training:\n"
        f"            {body}\n"
        "        return torch.eye(x.shape[1])\n"
    )
    return path


def find_processes(marker):
    """Return the ids of live processes whose environment contains `marker`."""
    process_ids = []
    for file in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if marker.encode() in file.read_bytes():
                process_ids.append(int(file.parent.name))
    return process_ids


def write_table(path, clips):
    """Write a long table without labels."""
    axes = "xyz"[: clips[0].keypoints.shape[-1]]
    lines = [
        ",".join(map(str, [clip.name, *index, *clip.keypoints[index]])).replace("nan", "")
        for clip in clips
        for index in np.ndindex(clip.keypoints.shape[:3])
    ]
    path.write_text("\n".join([",".join(["clip", "frame", "person", "joint", *axes]), *lines, ""]))
    return path
