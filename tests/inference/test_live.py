import tracemalloc

import numpy as np
import pytest

import gcnsearch
from gcnsearch.data.clip import Clip

from support import create_chain_layout, create_dataset, write_space, write_table

REST_POSE = np.arange(5.0)[:, None] * [0, 1, 0] + 1


def generate_action(label, rng, frames=40):
    """Return poses (frames, 5, 3) in which the joint `2 + label` moves along x and returns."""
    keypoints = REST_POSE + rng.normal(0, 0.01, (frames, 5, 3))
    keypoints[:, 2 + label, 0] += 2 * np.sin(np.linspace(0, np.pi, frames)) ** 2
    return keypoints


def generate_idle_poses(rng, frames):
    return REST_POSE + rng.normal(0, 0.01, (frames, 5, 3))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    rng = np.random.default_rng(0)
    directory = tmp_path_factory.mktemp("live")
    clips = [
        Clip(
            str(index),
            generate_action(index % 3, rng, rng.integers(32, 48))[:, None],
            str(index % 3),
            split="train",
        )
        for index in range(60)
    ]
    training = gcnsearch.retrain(
        write_space(directory),
        data=create_dataset(clips, create_chain_layout(5)),
        out=directory / "run",
        overrides={"epochs": 40},
    )
    return gcnsearch.load_model(training.model)


def compute_iou(segment, start, end):
    intersection = min(segment.end, end) - max(segment.start, start)
    union = max(segment.end, end) - min(segment.start, start)
    return intersection / union


@pytest.mark.slow
def test_find_segments_times_actions_per_person_and_omits_idle_periods(model, tmp_path):
    rng = np.random.default_rng(1)
    first = np.concatenate(
        [
            generate_idle_poses(rng, 50),
            generate_action(2, rng),
            generate_idle_poses(rng, 70),
            generate_action(0, rng),
            generate_idle_poses(rng, 40),
        ]
    )
    second = np.concatenate(
        [generate_idle_poses(rng, 120), generate_action(1, rng), generate_idle_poses(rng, 80)]
    ) + np.array([20, 0, 0])
    table = write_table(tmp_path / "long.csv", [Clip("room", np.stack([first, second], 1))])
    segments = sorted(gcnsearch.find_segments(model, table, fps=20), key=lambda segment: segment.start)
    assert [segment.label for segment in segments] == ["2", "1", "0"]
    assert segments[0].person == segments[2].person != segments[1].person
    assert all(
        compute_iou(segment, start, start + 40) > 0.7
        for segment, start in zip(segments, [50, 120, 160], strict=True)
    )
    assert segments[0].start_time == segments[0].start / 20


def test_labeller_splits_consecutive_actions_without_pause(model):
    rng = np.random.default_rng(2)
    labeller = gcnsearch.LiveLabeller(model)
    labels = [0, 2, 1] * 5
    segments = [
        segment for label in labels for pose in generate_action(label, rng) for segment in labeller.push(pose)
    ]
    segments += labeller.finish()
    assert [int(segment.label) for segment in segments] == labels
    assert all(
        compute_iou(segment, 40 * index, 40 * index + 40) > 0.5 for index, segment in enumerate(segments)
    )


@pytest.mark.slow
@pytest.mark.parametrize("frames", [36, 40, 44])
def test_labeller_boundaries_are_independent_of_buffer_flushes(model, frames):
    rng = np.random.default_rng(2)
    labeller = gcnsearch.LiveLabeller(model)
    poses = np.concatenate([generate_action(label, rng, frames) for label in [0, 2, 1] * 8])
    segments = [segment for pose in poses for segment in labeller.push(pose)] + labeller.finish()
    ends_by_cycle = np.reshape([segment.end for segment in segments[:21]], (7, 3)) - 3 * frames * np.c_[:7]
    assert np.ptp(ends_by_cycle, axis=0).max() <= 4


def test_ongoing_returns_provisional_label(model):
    rng = np.random.default_rng(3)
    labeller = gcnsearch.LiveLabeller(model)
    assert not any(
        labeller.push({"guest": pose})
        for pose in [*generate_idle_poses(rng, 30), *generate_action(1, rng)[:35]]
    )
    assert [(segment.person, segment.label) for segment in labeller.ongoing()] == [("guest", "1")]


@pytest.mark.slow
def test_labeller_memory_is_constant_as_tracks_expire(model):
    rng = np.random.default_rng(4)
    labeller = gcnsearch.LiveLabeller(model)
    allocated_bytes = []
    tracemalloc.start()
    for track_id in range(60):
        for pose in generate_action(track_id % 3, rng):
            labeller.push({"host": pose, track_id: pose})
        allocated_bytes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(allocated_bytes[40:]) < max(allocated_bytes[10:30]) + 100_000
