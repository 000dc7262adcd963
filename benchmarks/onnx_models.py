"""Export the ten published models at full size, and compare ONNX Runtime with torch on clips with missing joints.

python benchmarks/onnx_models.py DATA
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import torch

import gcnsearch
from gcnsearch.benchmark.plain_models import MODELS

BATCH_SHAPES = [(1, 30), (7, 30), (1, 55), (7, 55)]  # (clips, frames)
MISSING_FRACTION = 0.1


def compute_max_difference(model, session, dataset, rng):
    """Return the largest absolute difference between the logits of `model` and `session` on random batches."""
    differences = []
    for clip_count, frame_count in BATCH_SHAPES:
        keypoints, _ = dataset.load_batch(rng.choice(len(dataset), clip_count))
        keypoints = keypoints[:, :, :frame_count]
        is_missing = rng.random((clip_count, 1, *keypoints.shape[2:])) < MISSING_FRACTION
        keypoints = np.where(is_missing, np.float32("nan"), keypoints)
        (actual,) = session.run(None, {"keypoints": keypoints})
        expected = model(torch.from_numpy(keypoints)).detach().numpy()
        differences.append(np.abs(actual - expected).max())
    return max(differences)


def main(data_path):
    dataset = gcnsearch.open_dataset(data_path)
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as directory:
        for name in MODELS:
            training = gcnsearch.retrain(
                name, data=dataset, overrides={"epochs": 1}, out=Path(directory, name)
            )
            model = gcnsearch.load_model(training.model)
            onnx_path = gcnsearch.export(training.model, training.run / "model.onnx")["file"]
            session = onnxruntime.InferenceSession(onnx_path)
            difference = compute_max_difference(model, session, dataset, rng)
            print(f"{name}: logits differ by at most {difference:.1e}")


if __name__ == "__main__":
    main(sys.argv[1])
