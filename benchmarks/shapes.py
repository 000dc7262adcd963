"""Measure the CPU time of every function and command, on a base dataset and on three that are larger along one axis.

OMP_NUM_THREADS=1 python benchmarks/shapes.py
"""

import contextlib
import gc
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import gcnsearch
from gcnsearch.utils import tables, yaml_file

SHAPES = {  # clips, frames, joints
    "base": (160, 30, 17),
    "10x the clips": (1600, 30, 17),
    "300 frames": (160, 300, 17),
    "133 joints": (160, 30, 133),
}
SEARCH_OVERRIDES = {"shared_trials": 20, "population": 10, "shared_epochs": 1, "inherited_epochs": 0.25}
ONE_EPOCH = {"epochs": 1}
OPERATIONS = {  # the Python call and the equivalent command line
    "import": (lambda: gcnsearch.import_dataset("clips.npz", "data"), "import clips.npz --out data2"),
    "inspect": (lambda: gcnsearch.inspect("data"), "inspect data"),
    "run": (
        lambda: gcnsearch.run(data="data", out="search", overrides=SEARCH_OVERRIDES),
        "run --data data" + "".join(f" --set {key}={value}" for key, value in SEARCH_OVERRIDES.items()),
    ),
    "resume": (lambda: gcnsearch.resume("search", trials=40), "resume search --trials 60"),
    "retrain": (
        lambda: gcnsearch.retrain("search", out="model", overrides=ONE_EPOCH),
        "retrain search --set epochs=1",
    ),
    "compare": (
        lambda: gcnsearch.compare("search", seeds=1, overrides=ONE_EPOCH),
        "compare search --seeds 1 --set epochs=1",
    ),
    "evaluate": (lambda: gcnsearch.evaluate("model"), "evaluate model"),
    "predict": (lambda: gcnsearch.predict("model", "clips.npz"), "predict model clips.npz"),
    "segments": (lambda: gcnsearch.find_segments("model", "long.npy"), "predict model long.npy --segments"),
    "report": (lambda: gcnsearch.report("model"), "report model"),
    "export": (lambda: gcnsearch.export("model", "model.onnx"), "export model --out model2.onnx"),
}


def write_inputs(clip_count, frame_count, joint_count):
    """Write a random tree layout, clips of swinging joints, and an eighth of the clips joined into one recording."""
    rng = np.random.default_rng(0)
    joints = [f"j{index}" for index in range(joint_count)]
    edges = [[int(rng.integers(index)), index] for index in range(1, joint_count)]
    Path("layout.yaml").write_text(yaml_file.dump({"joints": joints, "edges": edges}))
    amplitudes = rng.normal(0, 0.3, (clip_count, 1, joint_count, 2))
    offsets = np.sin(np.linspace(0, np.pi, frame_count))[:, None, None] * amplitudes
    keypoints = (rng.uniform(1, 2, (joint_count, 2)) + offsets).astype(np.float32)  # (N, T, V, C)
    np.savez("clips.npz", x=keypoints, y=np.arange(clip_count) % 4)
    np.save("long.npy", np.concatenate(keypoints[: clip_count // 8]))


def time_function(function):
    """Return the CPU seconds of `function` and its child processes, formatted for the table."""
    gc.collect()  # so that collecting the previous operation's garbage is not counted
    start_seconds = sum(os.times()[:4])
    function()
    return f"{sum(os.times()[:4]) - start_seconds:.2f}"


def time_command(command_line):
    command = [sys.executable, "-m", "gcnsearch", *command_line.split()]
    return time_function(lambda: subprocess.run(command, check=True, capture_output=True))


def main():
    columns = {}
    # The base shape runs twice. Its first pass pays for the imports, and the second overwrites its times.
    for name in ["base", *SHAPES]:
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            write_inputs(*SHAPES[name])
            columns[name] = [time_function(function) for function, _ in OPERATIONS.values()]
            if name == "10x the clips":
                columns["the same, as a command"] = [time_command(line) for _, line in OPERATIONS.values()]
    rows = zip(OPERATIONS, *columns.values(), strict=True)
    print(tables.format_markdown([["seconds", *columns], *rows]))


if __name__ == "__main__":
    main()
