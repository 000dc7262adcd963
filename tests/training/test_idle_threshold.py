"""Fitting a model's idle threshold."""

from unittest.mock import Mock

import numpy as np
import pytest

import gcnsearch
from gcnsearch.data.activity import compute_clip_movement
from gcnsearch.data.clip import Clip
from gcnsearch.data.splits import TrainingClips
from gcnsearch.runtime.device import Runtime
from gcnsearch.space.loading import load_architecture_space, resolve_architecture
from gcnsearch.training import idle_threshold
from gcnsearch.training.trainer import create_trainer

from support import create_chain_layout, create_dataset, create_small_dataset, write_space

LAYOUT = create_chain_layout(5)
REST_POSE = np.arange(5.0)[:, None] * [0, 1, 0] + 1


def create_swing(joint, amplitude, rng):
    """Return keypoints (T, M, V, C) in which one joint moves out by `amplitude` and back."""
    keypoints = REST_POSE + rng.normal(0, 0.01, (30, 5, 3))
    keypoints[:, joint, 0] += amplitude * np.sin(np.linspace(0, np.pi, 30)) ** 2
    return keypoints[:, None]


def fit_relative_threshold(directory, *, prefix_determines_class):
    """Return the fitted threshold, relative to the lowest peak movement of a clip.

    Two clips in five start with a small movement. With `prefix_determines_class`, only that prefix
    distinguishes classes 0 and 1.
    """
    rng = np.random.default_rng(0)
    clips = []
    for index in range(200):
        variant = index % 5
        label = variant if prefix_determines_class else index // 5 % 5
        action_joint = 0 if prefix_determines_class and label < 2 else label
        keypoints = create_swing(action_joint, 2, rng)
        if variant < 2:
            keypoints = np.concatenate([create_swing(3 + variant, 1, rng), keypoints])
        clips.append(Clip(str(index), keypoints, str(label), str(index // 25), "train"))
    training_clips = TrainingClips.from_dataset(create_dataset(clips, LAYOUT))
    architecture = resolve_architecture(load_architecture_space(write_space(directory)))
    recipe = architecture.resolve_recipe("standard").with_epochs(1000)
    trainer = create_trainer(architecture, recipe, training_clips, 0, Runtime.choose("cpu"))
    profile = idle_threshold.fit_activity_profile(trainer, 1)
    peaks = [compute_clip_movement(training_clips, row, profile.window_frames).max() for row in range(25)]
    return profile.idle_threshold / min(peaks)


@pytest.mark.slow
def test_threshold_is_lower_when_small_movement_determines_the_class(tmp_path):
    with_informative_prefix = fit_relative_threshold(tmp_path, prefix_determines_class=True)
    with_irrelevant_prefix = fit_relative_threshold(tmp_path, prefix_determines_class=False)
    assert 0 < with_informative_prefix < 0.8 * with_irrelevant_prefix


def test_threshold_is_fitted_on_subjects_excluded_from_the_calibration_run(tmp_path, monkeypatch):
    spy = Mock(wraps=idle_threshold._compute_true_class_probability)
    monkeypatch.setattr(idle_threshold, "_compute_true_class_probability", spy)
    gcnsearch.retrain(write_space(tmp_path), data=create_small_dataset(), overrides={"epochs": 2})
    assert spy.called
    for call in spy.call_args_list:
        trainer, scored_clips, _ = call.args
        training_subjects = {record.subject for record in trainer.clips.records}
        assert training_subjects.isdisjoint(record.subject for record in scored_clips.records)
        assert {record.split for record in scored_clips.records} == {"train"}


def test_low_movement_class_missing_from_the_validation_fold_is_not_idle(tmp_path):
    rng = np.random.default_rng(0)
    low_movement_clips = [
        Clip(f"calm {index}", create_swing(0, 0.6, rng), "calm", split="train") for index in range(8)
    ]
    other_clips = [
        Clip(f"{split} {index}", create_swing(1 + index % 2, 6, rng), str(index % 2), split=split)
        for split, count in {"train": 16, "validation": 8, "test": 2}.items()
        for index in range(count)
    ]
    dataset = create_dataset(low_movement_clips + other_clips, LAYOUT)
    training = gcnsearch.retrain(write_space(tmp_path), data=dataset)
    profile = gcnsearch.load_model(training.model).provenance.activity_profile
    assert not any(profile.is_idle(clip.keypoints, LAYOUT) for clip in low_movement_clips)
    assert profile.is_idle(create_swing(0, 0, rng), LAYOUT)


@pytest.mark.parametrize("frame_count", [1, 30])
def test_one_clip_per_class_gives_a_model_without_threshold(tmp_path, frame_count):
    rng = np.random.default_rng(0)
    clips = [
        Clip(str(index), create_swing(index, 2, rng)[:frame_count], str(index), split="train")
        for index in range(3)
    ]
    dataset = create_dataset(clips, LAYOUT)
    training = gcnsearch.retrain(write_space(tmp_path), data=dataset, overrides={"epochs": 2})
    assert gcnsearch.load_model(training.model).provenance.activity_profile.idle_threshold == 0
