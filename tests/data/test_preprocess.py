import numpy as np
import pytest
import torch

from gcnsearch import load_layout
from gcnsearch.data.layout import load_builtin_layouts
from gcnsearch.data.transforms.augmentation import draw_perturbation
from gcnsearch.data.transforms.preprocessor import Preprocessor
from gcnsearch.data.transforms.sampling import compute_sample_times
from gcnsearch.space.preprocessing import PreprocessingConfig

from support import create_chain_layout

UNNORMALIZED = PreprocessingConfig(frames=5, centre="none", scale="none")


def test_gaps_are_interpolated_linearly():
    x = torch.arange(1.0, 10).view(1, 1, 9, 1, 1).repeat(1, 2, 1, 3, 1)
    with_gaps = x.clone()
    with_gaps[:, :, 1:6, 1] = torch.nan
    with_gaps[:, :, 7, 2] = 0
    torch.testing.assert_close(
        Preprocessor(create_chain_layout(3), "xy", 1, UNNORMALIZED)(with_gaps), x[:, :, ::2]
    )


def test_person_has_no_position_or_motion_outside_visible_range():
    x = torch.rand(1, 2, 5, 3, 2) + 1
    x[:, :, [0, 1, 4], :, 1] = torch.nan
    preprocessor = Preprocessor(create_chain_layout(3), "xy", 2, UNNORMALIZED, ["joint", "joint_motion"])
    joints, motion = preprocessor(x)[0, :, :, 0, 1].split(2)
    assert joints.any(0).tolist() == [False, False, True, True, False]
    assert motion.any(0).tolist() == [False, False, True, False, False]


def test_padded_clip_is_independent_of_batch_person_count():
    x = torch.rand(2, 2, 3, 3, 2) + 1
    x[0, ..., 1] = torch.nan
    preprocessor = Preprocessor(
        create_chain_layout(3), "xy", 2, PreprocessingConfig(frames=5, sampling="pad")
    )
    single_output = preprocessor(x[:1, ..., :1])
    torch.testing.assert_close(single_output, preprocessor(x)[:1])
    assert not single_output[:, :, 3:].any()


def augment(layout, x, **settings):
    settings = {"crop": 1, "rotation": 0, "stretch": 0} | settings
    perturbation = draw_perturbation(np.random.default_rng(0), len(x), 5, len(layout), 3, **settings)
    return Preprocessor(layout, "xyz", 1, UNNORMALIZED)(x, None, perturbation), perturbation


@pytest.mark.parametrize("name", load_builtin_layouts())
def test_mirroring_negates_x_and_swaps_joint_pairs(name):
    layout = load_layout(name)
    x = (torch.rand(8, 3, 1, len(layout), 1) + 1).repeat(1, 1, 5, 1, 1)
    actual, perturbation = augment(layout, x, mirror=True)
    expected = x * torch.tensor([-1, 1, 1]).view(3, 1, 1, 1)
    for left, right in layout.pairs:
        expected[:, :, :, [left, right]] = expected[:, :, :, [right, left]]
    assert 0 < perturbation.mirrored.sum() < 8
    torch.testing.assert_close(actual, torch.where(perturbation.mirrored.view(-1, 1, 1, 1, 1), expected, x))


def test_proportions_scale_bones_and_preserve_directions():
    x = (torch.rand(2, 3, 1, 4, 1) + 1).repeat(1, 1, 5, 1, 1)
    actual, perturbation = augment(create_chain_layout(4), x, proportions=0.3)
    torch.testing.assert_close(
        actual.diff(dim=3), x.diff(dim=3) * (1 + perturbation.bone_growth.float()[:, None, None, 1:, None])
    )


@pytest.mark.parametrize("bone_length", [0.2, 300])
def test_noise_scales_with_bone_length_and_skips_missing_joints(bone_length):
    x = torch.ones(400, 3, 5, 4, 1)
    x[:, 0] += bone_length * torch.arange(4.0)[:, None]
    x[:, :, :, 3] = torch.nan
    actual, _ = augment(create_chain_layout(4), x, noise=0.1)
    assert not actual[:, :, :, 3].any()
    jitter = actual[:, :, :, :3].var(2).mean().sqrt()
    assert jitter == pytest.approx(0.05 * bone_length, rel=0.05)


def test_tempo_and_hold_keep_sample_times_ordered_and_in_range():
    settings = {"crop": 0.7, "hold": 0.5, "tempo": 1, "rotation": 0, "stretch": 0}
    perturbation = draw_perturbation(np.random.default_rng(0), 500, 16, 5, 3, **settings)
    times = compute_sample_times("stretch", torch.full((500, 1), 101.0).double(), 16, perturbation)
    assert (times.min(), times.max()) == (0, pytest.approx(100))
    assert (times[:, -1] - times[:, 0]).min() > 60
    assert times.diff().min() > -100 / 15 * 1.5  # jitter may swap adjacent samples
    assert times[:, 8].std() > 10
