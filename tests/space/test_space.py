import numpy as np
import pytest

from gcnsearch import load_architecture, load_space
from gcnsearch.space.decisions import Decision, prune_mixture

ALL_CHOICES_SPACE = """\
inputs: [joint, {any_of: [bone, joint_motion]}]
stem: {one_of: [shared, per_person], name: stem}
block:
  basis: directed
  spatial: graph_conv
  graphs:
    - {type: learned, when: {stem: per_person}}
    - mix_of: [{type: chebyshev, order: {one_of: [2, 3]}}, spatial_graph]
  temporal: {type: temporal_conv, kernel: {one_of: [3, 5, 9]}}
layers:
  - {width: {range: [8, 32], step: 8, name: base}, residual: none}
  - {width: {range: [8, 32], step: 8, name: base}, repeat: {range: [0, 2]}}
  - {width: 64, stride: {one_of: [1, 2]}}
recipe:
  learning_rate: {range: [1e-4, 1e-1], log: true}
"""


@pytest.fixture
def space(tmp_path):
    (tmp_path / "space.yaml").write_text(ALL_CHOICES_SPACE)
    return load_space(tmp_path / "space.yaml")


@pytest.fixture
def samples(space):
    rng = np.random.default_rng(0)
    return [space.resolve(space.sample(rng)) for _ in range(60)]


def test_samples_respect_shared_names_repeats_and_conditions(samples):
    assert {len(sample.layers) for sample in samples} == {2, 3, 4}
    assert {sample.layers[0].width for sample in samples} == {8, 16, 24, 32}
    for sample in samples:
        assert len({layer.width for layer in sample.layers[:-1]}) == 1
        assert all(
            (layer.graphs[0].type == "learned") == (sample.stem == "per_person") for layer in sample.layers
        )
        assert 1e-4 <= sample.recipe.learning_rate <= 1e-1


def test_locate_inverts_resolve(space, samples):
    assert all(space.resolve(space.locate(sample)) == sample for sample in samples)


@pytest.mark.parametrize(
    "overrides",
    [
        {"layers[0].width": 12},
        {"layers[0].residual": "pointwise"},
        {"layers[0].temporal.kernel": 7},
        {"layers[0].widen": "temporal"},
        {"stem": "per_person"},
        {"inputs": ["bone"]},
        {"init": "he"},
        {"recipe.learning_rate": 0.5},
    ],
)
def test_contains_rejects_value_outside_space(tmp_path, space, overrides):
    (tmp_path / "a.yaml").write_text(space.resolve({}).to_yaml())
    assert space.contains(load_architecture("a.yaml"))
    assert not space.contains(load_architecture("a.yaml", overrides=overrides))


def test_contains_ignores_compat(tmp_path, space):
    (tmp_path / "a.yaml").write_text(space.resolve({}).to_yaml())
    overrides = {"layers[0].spatial.compat": {"bias_per_subset": True}}
    assert space.contains(load_architecture("a.yaml", overrides=overrides))


def test_architecture_round_trips_through_yaml(tmp_path, samples):
    for sample in samples[:10]:
        (tmp_path / "a.yaml").write_text(sample.to_yaml())
        assert load_architecture("a.yaml").key == sample.key


def test_prune_mixture_keeps_weights_above_uniform_or_the_largest():
    assert prune_mixture([0.5, 0.3, 0.15, 0.05]) == pytest.approx([0.625, 0.375, 0, 0])
    assert prune_mixture([0.25] * 4) == [1, 0, 0, 0]


def test_range_grid_values_have_equal_bins():
    decision = Decision("width", "range", low=8, high=32, step=8)
    assert [decision.position_to_value(position) for position in (0, 0.24, 0.26, 0.74, 0.76, 1)] == [
        8,
        8,
        16,
        24,
        32,
        32,
    ]
