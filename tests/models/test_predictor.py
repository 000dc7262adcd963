"""Evaluation, prediction, live labelling and export accept any `Predictor`, not only a `Model`."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

import gcnsearch
from gcnsearch.data.activity import ActivityProfile
from gcnsearch.data.clip import Clip
from gcnsearch.data.dataset import ReadSettings
from gcnsearch.evaluation.metrics import evaluate_model
from gcnsearch.models.model import Provenance, Signature

from support import create_chain_layout, create_small_clips, create_small_dataset, write_table

CLASSES = ("class 0", "class 1", "class 2")


class JointRange(nn.Module):
    """The logit of class k is the range of joint k along x, which is how `create_small_clips` encodes it."""

    def forward(self, keypoints):
        positions = keypoints[:, 0, :, : len(CLASSES), 0]
        is_missing = positions.isnan()
        return torch.where(is_missing, -100, positions).amax(1) - torch.where(
            is_missing, 100, positions
        ).amin(1)


class StubPredictor:
    """Has only the members of `Predictor`, and is not an `nn.Module`."""

    signature = Signature(create_chain_layout(5), "xyz", 1, CLASSES)
    classes = CLASSES
    provenance = Provenance(activity_profile=ActivityProfile(8, 10, 13, 0.01))
    read_settings = ReadSettings()
    device = torch.device("cpu")

    def eval(self):
        return self

    def compute_logits(self, keypoints, lengths):
        return JointRange()(keypoints)

    def create_export_module(self):
        return JointRange().eval()


@pytest.fixture
def recording():
    """Poses (72, 1, 5, 3) in which only joint 1 moves, from frame 30 to frame 42."""
    poses = np.ones((72, 1, 5, 3)) + np.arange(5)[:, None]
    poses[30:42, 0, 1, 0] += 2 * np.sin(np.linspace(0, np.pi, 12))
    return poses


def assert_segment_matches_recording(segments):
    (segment,) = segments
    assert segment.label == "class 1"
    assert (segment.start, segment.end) == pytest.approx((30, 42), abs=2)


def test_evaluate_model_accepts_predictor():
    evaluation = evaluate_model(StubPredictor(), create_small_dataset())
    assert evaluation.logits.shape == (12, 3)
    assert evaluation.accuracy == 1


def test_predict_accepts_predictor(tmp_path):
    clips = create_small_clips()[:12]
    predictions = gcnsearch.predict(StubPredictor(), write_table(tmp_path / "clips.csv", clips))
    assert [prediction.label for prediction in predictions] == [clip.label for clip in clips]
    assert all(prediction.reliable for prediction in predictions)


def test_live_labeller_accepts_predictor(recording):
    labeller = gcnsearch.LiveLabeller(StubPredictor())
    assert_segment_matches_recording([segment for poses in recording for segment in labeller.push(poses)])
    assert labeller.finish() == []


def test_find_segments_accepts_predictor(recording, tmp_path):
    table = write_table(tmp_path / "recording.csv", [Clip("recording", recording)])
    assert_segment_matches_recording(gcnsearch.find_segments(StubPredictor(), table))


@pytest.mark.slow
def test_export_accepts_predictor(recording):
    result = gcnsearch.export(StubPredictor(), "stub.onnx")
    assert result["input"] == ["clips", 3, "frames", 5, 1]
    session = onnxruntime.InferenceSession("stub.onnx")
    (logits,) = session.run(None, {"keypoints": recording.transpose(3, 0, 2, 1)[None].astype(np.float32)})
    np.testing.assert_allclose(logits, [[0, np.ptp(recording[:, 0, 1, 0]), 0]], atol=1e-6)
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == list(CLASSES)
    assert json.loads(metadata["frames"]) == [8, 13]
