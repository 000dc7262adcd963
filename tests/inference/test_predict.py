import csv
import io
import tarfile
from dataclasses import replace

import numpy as np
import pytest

import gcnsearch
from gcnsearch import InputError
from gcnsearch.data.clip import Clip

from support import (
    SHARED,
    create_chain_layout,
    create_dataset,
    create_small_clips,
    needs_shared,
    write_space,
    write_table,
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("predict")
    clips = [replace(clip, label=clip.label.replace("class 0", "=SUM(A1)")) for clip in create_small_clips()]
    data = create_dataset(clips, create_chain_layout(5))
    return gcnsearch.retrain(
        write_space(directory), data=data, out=directory / "model", overrides={"epochs": 40}
    ).model


@pytest.mark.slow
def test_predict_json_has_clip_names_labels_and_probabilities(model, tmp_path, command):
    clips = create_small_clips(seed=9)[4:12]
    table = write_table(tmp_path / "new.csv", clips)
    predictions = command("predict", model, table, "--json").json["predictions"]
    assert [(prediction["clip"], prediction["label"]) for prediction in predictions] == [
        (clip.name, clip.label) for clip in clips
    ]
    assert all(
        prediction["reliable"] and prediction["probability"] == max(prediction["probabilities"].values())
        for prediction in predictions
    )


def test_predict_csv_escapes_formula_in_class_name(model, tmp_path, command):
    table = write_table(tmp_path / "new.csv", create_small_clips()[:1])
    (row,) = csv.DictReader(io.StringIO(command("predict", model, table, "--csv").out))
    assert row["label"] == "'=SUM(A1)"
    assert row["p(=SUM(A1))"] == row["probability"]


def test_predict_flags_short_clip_and_omits_label_of_empty_clip(model, tmp_path):
    keypoints = create_small_clips()[5].keypoints
    clips = [
        Clip("a short", keypoints[:2]),
        Clip("b empty", np.full_like(keypoints, np.nan)),
        Clip("c complete", keypoints),
    ]
    predictions = gcnsearch.predict(model, write_table(tmp_path / "new.csv", clips))
    by_clip = {prediction.clip: prediction for prediction in predictions}
    assert by_clip["a short"].label is not None
    assert not by_clip["a short"].reliable
    assert by_clip["c complete"].reliable
    assert by_clip["b empty"].label is None
    assert by_clip["b empty"].note == "nobody is seen in it"


def test_predict_maps_superset_layout_and_rejects_other_layout(tmp_path):
    clips = [replace(clip, keypoints=clip.keypoints[..., :2]) for clip in create_small_clips(joints=17)]
    data = create_dataset(clips, gcnsearch.load_layout("coco-17"), "xy")
    model = gcnsearch.retrain(write_space(tmp_path), data=data).model
    mediapipe = np.random.default_rng(0).random((9, 1, 33, 3))
    coco = mediapipe[:, :, [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28], :2]
    (actual,) = gcnsearch.predict(model, write_table(tmp_path / "33.csv", [Clip("a", mediapipe)]))
    (expected,) = gcnsearch.predict(model, write_table(tmp_path / "17.csv", [Clip("a", coco)]))
    assert actual.probabilities == expected.probabilities
    with pytest.raises(InputError, match=r"hand-21 .* coco-17"):
        gcnsearch.predict(model, write_table(tmp_path / "hand.csv", [Clip("a", mediapipe[:, :, :21])]))


@pytest.mark.slow
@needs_shared
@pytest.mark.parametrize(
    ("archive", "directory"), [("nw_ucla", "all_sqe"), ("utd_mhad_skeleton", "Skeleton")]
)
def test_predict_on_raw_test_files_matches_retrain_evaluation(tmp_path, archive, directory):
    with tarfile.open(SHARED / f"data/{archive}.tar.xz") as tar_file:
        tar_file.extractall(tmp_path, filter="data")
    training = gcnsearch.retrain(
        write_space(tmp_path), data=tmp_path / directory, overrides={"batch_size": 64}
    )
    evaluation = training.evaluation
    files = [next((tmp_path / directory).glob(f"{name}*")) for name in evaluation.names]
    order = np.random.default_rng(0).permutation(len(files))
    expected = [evaluation.classes[index] for index in evaluation.logits.argmax(1)[order]]
    model = gcnsearch.load_model(training.model)
    assert [
        prediction.label for prediction in gcnsearch.predict(model, *(files[index] for index in order))
    ] == expected
    assert [gcnsearch.predict(model, files[index])[0].label for index in order] == expected


def test_predict_returns_unlabelled_row_for_empty_file(model, tmp_path):
    (tmp_path / "empty.csv").touch()
    valid_file = write_table(tmp_path / "valid.csv", create_small_clips()[4:5])
    assert [prediction.label for prediction in gcnsearch.predict(model, "empty.csv", valid_file)] == [
        None,
        "class 1",
    ]


def test_predict_marks_motionless_clip_unreliable(model, tmp_path):
    clip = Clip("motionless", create_small_clips()[0].keypoints[:1].repeat(10, 0))
    (prediction,) = gcnsearch.predict(model, write_table(tmp_path / "motionless.csv", [clip]))
    assert not prediction.reliable
    assert prediction.note.startswith("nobody moves")
