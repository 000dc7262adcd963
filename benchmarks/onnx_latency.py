"""Time an exported model, with its preprocessing, against the baseline's CTR-GCN: one clip of 52 frames, one core.

python benchmarks/onnx_latency.py MODEL.onnx DATA
"""

import json
import sys

import numpy as np
import onnxruntime
import torch

import gcnsearch
from gcnsearch.benchmark.networks import create_plain_network
from gcnsearch.benchmark.plain_models import MODELS
from gcnsearch.benchmark.timing import measure_alternating
from gcnsearch.runtime.device import Runtime

CALL_COUNT = 20
FRAME_COUNT = 52


def compute_test_accuracy(session, classes, dataset):
    is_correct = []
    for index in dataset.get_indices("test"):
        keypoints, _ = dataset.load_batch([index])
        (logits,) = session.run(None, {"keypoints": keypoints})
        is_correct.append(classes[logits.argmax()] == dataset.records[index].label)
    return np.mean(is_correct)


def select_timing_clip(dataset):
    """Return the first `FRAME_COUNT` frames of the first test clip that has so many, as (1, C, T, V, M)."""
    for index in dataset.get_indices("test"):
        keypoints, _ = dataset.load_batch([index])
        if keypoints.shape[2] >= FRAME_COUNT:
            return np.ascontiguousarray(keypoints[:, :, :FRAME_COUNT])
    raise SystemExit(f"no test clip has {FRAME_COUNT} frames or more")


def main(onnx_path, data_path):
    dataset = gcnsearch.open_dataset(data_path)
    torch.set_num_threads(1)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(onnx_path, options)
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    print(f"Test accuracy: {compute_test_accuracy(session, classes, dataset):.1%}")

    clip = select_timing_clip(dataset)
    clip_tensor = torch.from_numpy(clip)
    ctrgcn = create_plain_network(MODELS["ctrgcn"], dataset.layout, clip_tensor, len(classes)).eval()
    with torch.no_grad():
        row = measure_alternating(
            "latency",
            lambda: [session.run(None, {"keypoints": clip}) for _ in range(CALL_COUNT)],
            lambda: [ctrgcn(clip_tensor) for _ in range(CALL_COUNT)],
            Runtime.choose("cpu"),
            repeats=9,
        )
    onnx_ms = 1e3 * row["ours_s"] / CALL_COUNT
    baseline_ms = 1e3 * row["baseline_s"] / CALL_COUNT
    ratio_range = np.round(row["ratio_range"], 1)
    print(f"{onnx_ms:.2f} ms against {baseline_ms:.1f} ms: {row['ratio']:.1f}x {ratio_range}")


if __name__ == "__main__":
    main(*sys.argv[1:])
