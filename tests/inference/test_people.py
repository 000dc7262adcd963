"""Prediction reuses the training data's read settings, and selects the most prominent people."""

import json
import pickle

import numpy as np
import pytest
import torch

import gcnsearch
from gcnsearch import Dataset, InputError
from gcnsearch.data.splits import TrainingClips

from data import formats
from data.factories import create_body_poses, create_pose_rows, write_csv, write_file
from support import write_space


def generate_action(seed, joint_count=17, channel_count=2):
    poses = create_body_poses(24, joint_count, channel_count, seed)
    poses[:, 5 + seed % 2 * 4 :][:, :3, 0] += np.linspace(0, 0.5, 24)[:, None]
    return poses


def train_model(directory, data):
    return gcnsearch.retrain(write_space(directory), data=data, out=directory / "model").model


def get_probabilities(predictions):
    return [list(prediction.probabilities.values()) for prediction in predictions]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    dataset = Dataset.from_arrays([generate_action(seed) for seed in range(8)], ["a", "b"] * 4)
    return train_model(tmp_path_factory.mktemp("people"), dataset)


@pytest.mark.slow
@pytest.mark.parametrize("bystander_size", [1, 2])
def test_one_person_model_ignores_a_motionless_bystander(model, bystander_size):
    actor = generate_action(20)
    bystander = bystander_size * create_body_poses(24, 17, 2, x_offset=3)
    bystander[10:12, 13:, 0] += 0.5  # a pose estimation error
    header, *rows = create_pose_rows(actor)
    solo_predictions = gcnsearch.predict(model, write_csv("solo.csv", [header, *rows]))
    table = [
        [*header, "track_id"],
        *([*row, 1] for row in create_pose_rows(bystander)[1:]),
        *([*row, 2] for row in rows),
    ]
    pair = np.stack([bystander, actor], 1)
    np.save("pair.npy", pair)
    write_file(
        "pair.json", formats.format_coco_results(np.pad(pair, [(0, 0)] * 3 + [(0, 1)], constant_values=1))
    )
    for file in (write_csv("pair.csv", table), "pair.npy", "pair.json"):
        for options in ({}, {"people": 1}):
            predictions = gcnsearch.predict(model, file, **options, axes="TMVC")
            np.testing.assert_allclose(
                get_probabilities(predictions), get_probabilities(solo_predictions), atol=1e-6
            )
    logits = gcnsearch.load_model(model)(torch.from_numpy(pair).permute(3, 0, 2, 1)[None])
    np.testing.assert_allclose(logits.softmax(1).detach(), get_probabilities(solo_predictions), atol=1e-6)


def test_one_person_model_is_unreliable_on_two_actors(model):
    pair = np.stack([generate_action(20), generate_action(21) + 3], 1)
    (prediction,) = gcnsearch.predict(model, save_array(pair), axes="TMVC")
    assert not prediction.reliable
    assert "each_person=True" in prediction.note
    assert gcnsearch.predict(model, save_array(pair[:, 0]))[0].reliable


def write_crowds():
    clips = [
        np.stack([generate_action(5 * clip + person) + 2 * person for person in range(5)])
        for clip in range(8)
    ]
    return write_file(
        "source.pkl",
        pickle.dumps([{"keypoint": clip, "label": index % 2} for index, clip in enumerate(clips)]),
    )


def write_movenet_arrays():
    np.savez("source.npz", x=[generate_action(seed, channel_count=3) / 2 for seed in range(8)], y=[0, 1] * 4)
    return "source.npz"


def write_both_coordinate_systems():
    for seed in range(8):
        poses = generate_action(seed, 33, 4)
        frames = [
            {
                "pose_landmarks": formats.format_landmarks(pose),
                "pose_world_landmarks": formats.format_landmarks(pose**2),
            }
            for pose in poses
        ]
        write_file(f"source/{'ab'[seed % 2]}/{seed}.json", frames)
    return "source"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("write_source", "options"),
    [
        (write_crowds, {"people": 5}),
        (write_crowds, {"people": 1}),
        (write_crowds, {"each_person": True}),
        (write_movenet_arrays, {"channels": "yxs"}),
        (write_both_coordinate_systems, {"coordinates": "world"}),
    ],
)
def test_predict_reuses_import_settings(tmp_path, write_source, options):
    source = write_source()
    dataset = gcnsearch.import_dataset(source, "data", **options)
    model = train_model(tmp_path, "data")
    assert gcnsearch.inspect(model)["people"] == options.get("people", 1)
    from_source = get_probabilities(gcnsearch.predict(model, source))
    from_dataset = get_probabilities(gcnsearch.predict(model, "data"))
    assert len(from_source) == len(dataset)
    np.testing.assert_allclose(from_source, from_dataset, atol=1e-6)


@pytest.mark.slow
def test_model_rejects_other_coordinate_system(tmp_path):
    model = train_model(tmp_path, write_both_coordinate_systems())
    assert gcnsearch.inspect(model)["coordinates"] == "image"
    world = [{"pose_world_landmarks": formats.format_landmarks(pose)} for pose in generate_action(0, 33, 4)]
    with pytest.raises(InputError, match="has world coordinates, but the model takes image"):
        gcnsearch.predict(model, write_file("world.json", world))
    gcnsearch.import_dataset("source", "world", coordinates="world")
    with pytest.raises(InputError, match="has world coordinates, but the model takes image"):
        gcnsearch.evaluate(model, data="world")


def save_array(array):
    np.save("a.npy", array)
    return "a.npy"


HEADER = create_pose_rows(create_body_poses(1, 17, 2))[0]
EMPTY_CLIP_WRITERS = {
    "header only": lambda: write_csv("a.csv", [HEADER]),
    "blank cells": lambda: write_csv("a.csv", [HEADER, [0, *[""] * 34]]),
    "separators": lambda: write_csv("a.csv", [HEADER[1:], [""] * 34]),
    "headerless zeros": lambda: write_csv("a.csv", [[0] * 34] * 3),
    "NaN array": lambda: save_array(np.full((9, 17, 2), np.nan)),
    "zero array": lambda: save_array(np.zeros((9, 34))),
    "empty array": lambda: save_array(np.array([])),
    "empty list": lambda: write_file("a.json", []),
    "empty frames": lambda: write_file("a.json", [[], []]),
    "MediaPipe": lambda: write_file("a.json", [{"pose_landmarks": []}, {"pose_landmarks": None}]),
    "MMPose": lambda: write_file("a.json", [{"frame_id": 0, "instances": []}]),
    "Kinetics": lambda: write_file("a.json", {"data": [{"frame_index": 1, "skeleton": []}]}),
    "OpenPose": lambda: write_file("o/a_0_keypoints.json", {"people": []}).parent,
    "YOLO text": lambda: write_file("y/a_1.txt", "").parent,
    "YOLO CSV": lambda: write_file("a.csv", '""\n'),
    "NTU": lambda: write_file("a.skeleton", "2\n0\n0\n"),
    "pyskl": lambda: write_file("a.pkl", pickle.dumps({"keypoint": np.zeros((0, 9, 17, 2))})),
    "pyskl zeros": lambda: write_file("a.pkl", pickle.dumps({"keypoint": np.zeros((1, 9, 17, 2))})),
}


@pytest.mark.slow
def test_predict_returns_unlabelled_row_for_clip_without_person(model, command):
    for name, write_source in EMPTY_CLIP_WRITERS.items():
        result = command("predict", model, write_source(), "--json")
        assert (name, result.code) == (name, 0), result.err
        assert [row["label"] for row in json.loads(result.out)["predictions"]] == [None]
    for flags in ([], ["--csv"]):
        assert "nobody is seen" in command("predict", model, "a.pkl", *flags).out


def count_model_people(clips, labels):
    return TrainingClips.from_dataset(
        Dataset.from_arrays(clips, labels, axes="TMVC", splits=["train"] * len(clips))
    ).person_count


@pytest.mark.parametrize("class_count", [2, 27])
def test_person_count_ignores_one_crowded_clip(class_count):
    clips = [generate_action(seed)[:, None] for seed in range(64)]
    clips[0] = np.stack([generate_action(100 + person) + person for person in range(5)], 1)
    assert count_model_people(clips, np.arange(64) % class_count) == 1


def test_person_count_ignores_briefly_visible_people():
    clips = [np.stack([generate_action(seed), generate_action(seed + 50)], 1) for seed in range(8)]
    for clip in clips:
        clip[3:, 1] = np.nan
    assert count_model_people(clips, [0, 1] * 4) == 1


def test_person_count_covers_single_two_person_class():
    clips = [
        np.stack([generate_action(seed + 100 * person) for person in range(1 + (seed < 2))], 1)
        for seed in range(64)
    ]
    assert count_model_people(clips, np.arange(64) // 2) == 2
