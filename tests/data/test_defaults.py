"""The default preprocessing, augmentation and search settings, on data of any unit and layout."""

import numpy as np
import pytest
import torch

import gcnsearch
from gcnsearch import load_layout
from gcnsearch.data.dataset import pad_clips
from gcnsearch.data.layout import load_builtin_layouts
from gcnsearch.data.transforms.augmentation import draw_perturbation
from gcnsearch.data.transforms.preprocessor import Preprocessor
from gcnsearch.space.settings import Recipe

from data.factories import create_body_poses
from data.walking import create_walking_dataset
from support import MIXTURE, write_space

COCO = load_layout("coco-17")
DEFAULT_RECIPE = Recipe()


def preprocess_clips(clips, channels, layout=COCO, inputs=("joint", "bone"), perturbation=None):
    """Return the network input for `clips` (T, V, C), as (N, T, V, streams × D)."""
    keypoints, lengths = map(torch.from_numpy, pad_clips([clip[:, None] for clip in clips]))
    x = Preprocessor(layout, channels, 1, DEFAULT_RECIPE, inputs)(keypoints, lengths, perturbation)
    return x[..., 0].permute(0, 2, 3, 1).numpy()


def create_linear_motion(channels):
    """Return poses at constant velocity, for which linear interpolation of a gap is exact."""
    poses = np.repeat(create_body_poses(1, 17, len(channels)), 31, 0)
    poses[..., 0] += np.linspace(0, 2, 31)[:, None]
    return poses


@pytest.mark.parametrize("channels", ["xy", "xyz", "xys", "xyzs"])
@pytest.mark.parametrize(("scale", "shift"), [(1000, -4000), (480, 600), (0.01, 0.5)])
def test_default_preprocessing_is_invariant_to_scale_and_translation(channels, scale, shift):
    poses = create_body_poses(20, 17, len(channels), step=0.05)
    dimensions = len(channels.rstrip("s"))
    converted = poses.copy()
    converted[..., :dimensions] = scale * poses[..., :dimensions] + shift
    np.testing.assert_allclose(*preprocess_clips([poses, converted], channels), atol=2e-4)


@pytest.mark.parametrize(
    ("channels", "missing_value"),
    [("xy", 0), ("xyz", 0), ("xyz", np.nan), ("xys", 0), ("xys", [900, 900, 0])],
)
def test_default_preprocessing_fills_gaps_and_trims_empty_frames(channels, missing_value):
    complete = create_linear_motion(channels)
    with_gaps = complete.copy()
    with_gaps[5:12, 9] = with_gaps[20:24] = missing_value
    empty = np.broadcast_to(np.float32(missing_value), (4, *complete.shape[1:]))
    np.testing.assert_allclose(
        *preprocess_clips([complete, np.concatenate([empty, with_gaps, empty])], channels), atol=1e-4
    )


def test_bones_of_never_visible_joint_are_zero():
    poses = create_linear_motion("xy") + 500
    poses[:, 7] = 0  # the left elbow, which is the wrist's parent
    (x,) = preprocess_clips([poses], "xy")
    assert not x[:, 7].any()
    assert not x[:, 9, 2:].any()
    assert np.abs(x[:, 10, 2:]).min() > 0
    assert np.abs(x).max() < 10


def test_default_preprocessing_preserves_travel_in_bone_lengths():
    poses = create_linear_motion("xyz")
    bone_length = np.mean([np.linalg.norm(poses[0, start] - poses[0, end]) for start, end in COCO.edges])
    (x,) = preprocess_clips([poses], "xyz")
    np.testing.assert_allclose(
        x[-1, :, :3] - x[0, :, :3], np.tile([2 / bone_length, 0, 0], (17, 1)), atol=1e-4
    )


@pytest.mark.parametrize("channels", ["xy", "xyz"])
def test_default_augmentation_preserves_travel_direction_and_handedness(channels):
    poses = create_linear_motion(channels)
    poses[:, 9, 0] = poses[:, 0, 0] + 1  # the left wrist
    poses[:, 10, 0] = poses[:, 0, 0] - 1  # the right wrist
    settings = DEFAULT_RECIPE.model_dump(
        include={"crop", "rotation", "stretch", "proportions", "hold", "tempo", "mirror", "drift"}
    )
    perturbation = draw_perturbation(
        np.random.default_rng(0), 300, DEFAULT_RECIPE.frames, len(COCO), len(channels), **settings
    )
    x = preprocess_clips([poses] * 300, channels, inputs=("joint",), perturbation=perturbation)
    for direction in (x[:, -1, 0] - x[:, 0, 0], x[:, 0, 9] - x[:, 0, 10]):
        assert (direction[:, 0] > np.linalg.norm(direction[:, 1:], axis=1)).all()


@pytest.mark.parametrize("layout", load_builtin_layouts().values(), ids=load_builtin_layouts())
def test_bone_stream_follows_layout_edges(layout):
    (x,) = preprocess_clips([create_body_poses(8, len(layout))], "xyz", layout)
    np.testing.assert_allclose(x[..., 3:], x[..., :3] - x[:, layout.parents, :3], atol=1e-6)
    bones = {(min(pair), max(pair)) for pair in enumerate(layout.parents) if pair[0] != pair[1]}
    assert bones <= {*layout.edges}
    component_count = {"mediapipe-33": 3, "hands-42": 2, "holistic-75": 3}.get(layout.name, 1)
    assert len(bones) == len(layout) - component_count


@pytest.mark.slow
def test_default_search_validates_by_subject_and_learns_walking_direction(tmp_path):
    dataset = create_walking_dataset()
    search = gcnsearch.run(write_space(tmp_path, MIXTURE), data=dataset, out="search", workers=1)
    summary = search.summary()
    test_subjects = {dataset.records[index].subject for index in dataset.get_indices("test")}
    assert len(test_subjects) == len(summary["validation_subjects"]) == 2
    assert test_subjects.isdisjoint(summary["validation_subjects"])
    low, high = summary["validation_accuracy_interval"]
    assert low < summary["validation_accuracy"] <= high
    training = gcnsearch.retrain(search.run, data=dataset, out="training", overrides={"epochs": 15})
    assert training.test_accuracy >= 0.9
