"""Every point of every bundled space is valid, on any skeleton."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings, strategies as st

import gcnsearch
from gcnsearch.data.clip import Clip
from gcnsearch.data.layout import Layout
from gcnsearch.data.splits import TrainingClips
from gcnsearch.nn import Network, Task
from gcnsearch.runtime.device import Runtime
from gcnsearch.space.loading import list_bundled_spaces
from gcnsearch.training.trainer import create_trainer

from support import MODELS, create_chain_layout, create_dataset

SPACES = [
    (name, preset)
    for name in list_bundled_spaces()
    if name not in MODELS
    for preset in ("quick", "standard", "paper")
]


@st.composite
def generate_layouts(draw):
    """Generate layouts that may have cycles, several components and isolated joints."""
    joints = draw(st.integers(2, 9))
    pairs = [(first, second) for second in range(joints) for first in range(second)]
    edges = draw(st.lists(st.sampled_from(pairs), min_size=1, max_size=joints + 2, unique=True))
    return Layout("random", tuple(map(str, range(joints))), tuple(edges), draw(st.integers(0, joints - 1)))


def shrink_widths(architecture, width):
    """Return `architecture` with small, irregular widths."""
    layers = [layer.model_copy(update={"width": width + layer.width % 7}) for layer in architecture.layers]
    return architecture.model_copy(update={"layers": tuple(layers)})


def assert_trains_and_reloads(architecture, layout, channels, people, frames):
    rng = np.random.default_rng(0)
    shape = (people, len(layout), len(channels))
    clips = [
        Clip(str(index), rng.random((3 + 2 * index, *shape)), str(index % 2), split="train")
        for index in range(4)
    ]
    clips = TrainingClips.from_dataset(create_dataset(clips, layout, channels))
    recipe = architecture.with_recipe(frames=frames, epochs=10).resolve_recipe("standard")
    trainer = create_trainer(architecture, recipe, clips, 0, Runtime.choose("cpu"))
    assert np.isfinite(trainer.run(2))  # the first step is pre-training, if there is any
    with tempfile.TemporaryDirectory() as directory:
        trainer.model.save(Path(directory, "model"))
        loaded = gcnsearch.load_model(Path(directory, "model"))
    x = torch.from_numpy(clips.load_batch([0, 3])[0])
    torch.testing.assert_close(loaded(x), trainer.model.eval()(x), atol=0, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "preset"), SPACES)
@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.integers(0, 2**32),
    generate_layouts(),
    st.sampled_from(["xy", "xyz", "xys"]),
    st.integers(1, 3),
    st.integers(2, 13),
)
def test_random_architecture_trains_and_reloads(name, preset, seed, layout, channels, people, frames):
    space = gcnsearch.load_space(name, preset)
    architecture = space.resolve(space.prune_point(space.sample(np.random.default_rng(seed))))
    assert space.contains(architecture)
    assert_trains_and_reloads(shrink_widths(architecture, 6 + seed % 9), layout, channels, people, frames)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "preset"), [(name, preset) for name, preset in SPACES if preset == "quick"])
@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 2**32), generate_layouts())
def test_extracted_network_matches_supernet_on_random_layouts(name, preset, seed, layout):
    space = gcnsearch.load_space(name, preset)
    rng = np.random.default_rng(seed)
    space = space.with_fixed(
        {decision.name: decision.sample(rng) for decision in space.decisions if not decision.shared}
    )
    supernet = Network(space, Task(layout, classes=3, people=2, channels=3)).eval()
    supernet.select(space.resolve_pruned(space.sample(rng)))
    x = torch.randn(2, 3, 7, len(layout), 2)
    torch.testing.assert_close(supernet.extract()(x), supernet(x))


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_unified_space_contains_published_model(name):
    assert gcnsearch.load_space("unified.yaml", "paper").contains(gcnsearch.load_architecture(name))
    assert type(gcnsearch.build_model(name)) is Network


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_published_model_trains_on_chain_layout(name):
    assert_trains_and_reloads(
        shrink_widths(gcnsearch.load_architecture(name), 8), create_chain_layout(6), "xy", people=3, frames=5
    )
