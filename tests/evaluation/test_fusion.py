import pickle

import numpy as np
import pytest

import gcnsearch
from gcnsearch import InputError
from gcnsearch.data import store

from support import create_chain_layout, create_dataset, create_small_clips, write_space


def train_stream(tmp_path, stream, clips, class_order=()):
    (tmp_path / stream).mkdir()
    store.write_dataset(
        store.Recordings(stream, create_chain_layout(5), "xyz", clips, class_order=class_order),
        tmp_path / stream,
    )
    return gcnsearch.retrain(write_space(tmp_path), data=tmp_path / stream, stream=stream)


@pytest.mark.slow
def test_fusion_matches_clips_and_classes_by_name(tmp_path):
    joint = train_stream(tmp_path, "joint", create_small_clips())
    motion = train_stream(
        tmp_path, "bone_motion", create_small_clips()[::-1], class_order=["class 2", "class 0", "class 1"]
    )
    aligned_logits = motion.evaluation.logits[::-1][:, [1, 2, 0]]
    np.testing.assert_allclose(
        gcnsearch.evaluate(joint.model, motion.model).logits,
        joint.evaluation.logits + 2 / 3 * aligned_logits,
        atol=1e-5,
    )
    np.testing.assert_allclose(
        gcnsearch.evaluate(joint.run, motion.run, weights=[0, 2]).logits, 2 * aligned_logits, atol=1e-5
    )


@pytest.mark.slow
def test_fusion_rejects_different_test_clips(tmp_path):
    first = train_stream(tmp_path, "joint", create_small_clips())
    second = train_stream(tmp_path, "bone", create_small_clips()[:-1])
    with pytest.raises(InputError, match="only some of the models have the test clip 's3c2t3'"):
        gcnsearch.evaluate(first.model, second.model)


def test_evaluate_layout_error_names_both_layouts(tmp_path):
    coco_dataset = create_dataset(create_small_clips(joints=17), gcnsearch.load_layout("coco-17"))
    with pytest.raises(InputError, match=r"coco-17 .* but the model takes chain"):
        gcnsearch.evaluate(train_stream(tmp_path, "joint", create_small_clips()).model, data=coco_dataset)


@pytest.mark.slow
def test_score_files_follow_source_order(tmp_path, command):
    training = train_stream(tmp_path, "joint", create_small_clips()[::-1])
    scores = {}
    for score_format in ("agcn", "ctrgcn", "pyskl", "mmaction2"):
        assert (
            command("evaluate", training.model, "--scores", score_format, "--scores-for", score_format).code
            == 0
        )
        assert b"_core" not in (tmp_path / score_format).read_bytes()  # which numpy 1 could not import
        scores[score_format] = pickle.loads((tmp_path / score_format).read_bytes())
    assert list(scores["agcn"]) == [clip.name for clip in create_small_clips()[::-1] if clip.split == "test"]
    np.testing.assert_array_equal(scores["ctrgcn"]["test_3"], training.evaluation.logits[3])
    np.testing.assert_allclose(np.sum(scores["pyskl"], 1), 1, atol=1e-6)
    assert scores["mmaction2"][0]["gt_label"] == 2


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1], r"model count \(2\), got 1"),
        ([2, -1], r">= 0 and not all 0, got \[2, -1\]"),
        ([0, 0], "not all 0"),
        ([1, float("inf")], "must be finite"),
        ([1, float("nan")], "must be finite"),
    ],
)
def test_evaluate_rejects_invalid_weights(weights, message):
    with pytest.raises(InputError, match=f"`weights`: .*{message}"):
        gcnsearch.evaluate("first", "second", weights=weights)
