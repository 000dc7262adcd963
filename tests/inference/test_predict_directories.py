"""Prediction on directories in which many recordings contain no person."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gcnsearch
from gcnsearch import InputError

from data import formats
from data.factories import create_body_poses, create_pose_rows, format_csv_text, write_file
from support import create_dataset, create_small_clips, write_space

POSES = create_body_poses(8, 17) / 2
# By file suffix: a function that writes a valid file, and the contents of files unlabelled_names a person.
FORMATS = {
    "csv": (
        lambda file: write_file(file, format_csv_text(create_pose_rows(POSES[..., :2]))),
        ["", "\n", format_csv_text(create_pose_rows(POSES[..., :2])[:1])],
    ),
    "txt": (lambda file: write_file(file, "".join(map(formats.format_yolo_line, POSES))), ["", "\n"]),
    "json": (lambda file: formats.write_yolo_json(file, POSES[:, None]), ["", "[]", "[[], []]"]),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("directories")
    clips = [replace(clip, keypoints=clip.keypoints[..., :2]) for clip in create_small_clips(joints=17)]
    data = create_dataset(clips, gcnsearch.load_layout("coco-17"), "xy")
    return gcnsearch.retrain(write_space(directory), data=data, out=directory / "model").model


@pytest.mark.parametrize("suffix", FORMATS)
def test_predict_returns_unlabelled_row_for_each_empty_file(model, suffix):
    write_valid_file, empty_contents = FORMATS[suffix]
    for take in range(60):
        write_file(f"new/take{take}.{suffix}", empty_contents[take % len(empty_contents)])
    for take in (53, 57):
        write_valid_file(f"new/take{take}.{suffix}")
    predictions = gcnsearch.predict(model, "new")
    assert [prediction.file for prediction in predictions if prediction.label] == [
        f"new/take53.{suffix}",
        f"new/take57.{suffix}",
    ]
    unlabelled_names = [
        Path(prediction.clip).stem
        for prediction in predictions
        if prediction.label is None and prediction.note
    ]
    assert unlabelled_names == [f"take{take}" for take in range(60) if take not in (53, 57)]


def test_predict_accepts_directory_tree_that_import_rejects(model, command):
    files = [f"new/{directory}/take1.csv" for directory in ("sit/anna", "sit/bo", "wave/anna", "wave/bo")]
    for file in files:
        write_file(file, "")
    write_file(files[1], format_csv_text(create_pose_rows(POSES[..., :2])))
    rows = command("predict", model, "new", "--json").json["predictions"]
    assert [row["file"] for row in rows] == files
    assert [row["label"] is None for row in rows] == [True, False, True, True]


def test_predict_rejects_directory_without_readable_file(model):
    for take in range(5):
        write_file(f"new/take{take}.csv", format_csv_text(create_pose_rows(np.ones((4, 9, 2)))))
    with pytest.raises(InputError, match=r"(?s)5 files cannot be read.*9 joints"):
        gcnsearch.predict(model, "new")
