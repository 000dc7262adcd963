"""Seeded mutation fuzzing of every format. Run as `python -m data.fuzzing ROUNDS` in an empty directory.

It prints each case that gives neither a dataset nor an `InputError` within the time and memory limits.
"""

import io
import json
import logging
import random
import re
import resource
import shutil
import signal
import sys
import traceback
import warnings
import zipfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import openpyxl
import pyarrow.csv
import pyarrow.parquet
from scipy.io import savemat

from gcnsearch import InputError
from gcnsearch.data import store
from gcnsearch.data.statistics import compute_statistics
from gcnsearch.workflows.import_dataset import read_source

from data import formats
from data.factories import (
    JOINTS,
    LAYOUT,
    create_body_poses,
    create_clips,
    create_long_rows,
    create_pose_rows,
    create_wide_rows,
    write_csv,
    write_file,
)

MEMORY_LIMIT_BYTES = 2 << 30
TIMEOUT_SECONDS = 10
TOKENS = [
    *b'0 -1 1 2 65 0.5 1e9 1e39 1e999 -1e-320 nan NaN inf null true [] {} [[]] "" "a" " x , ; \\ \xff \x00'.split(b" "),
    b"", b"\n", b"9" * 20, b"9" * 5000, b'"\\ud800"', b'{"x": 1}',
]  # fmt: skip


class Sample(NamedTuple):
    source: Path  # the path to read
    file: Path  # the file to mutate

    @classmethod
    def from_file(cls, file):
        return cls(Path(file), Path(file))

    @classmethod
    def from_directory(cls, directory, pattern="*"):
        return cls(Path(directory), min(Path(directory).glob(pattern)))


def create_scene(joint_count):
    """Return poses (4, 2, joint_count, 3) of two people."""
    return np.stack(
        [create_body_poses(4, joint_count, 3, seed=index, x_offset=index) / 2 for index in range(2)], 1
    )


def write_table_samples():
    for directory in ("long", "wide", "book", "side", "layout", "bare", "clocked", "dlc", "trc"):
        write_file(f"{directory}/layout.yaml", LAYOUT)
    clips = create_clips(2)
    workbook = openpyxl.Workbook()
    for row in create_wide_rows(clips):
        workbook.active.append(row)
    workbook.save("book/a.xlsx")
    write_csv("side/a.csv", create_pose_rows(create_body_poses(6, 4, 2)))
    write_csv("side/labels.csv", [["file", "start", "end", "label"], ["a", 0, 2, "sit"], ["a", 3, 5, "run"]])
    write_csv("layout/a.csv", create_long_rows(clips, joints=JOINTS))
    stored_directory = Path("stored")
    stored_directory.mkdir()
    store.write_dataset(read_source("layout"), stored_directory)

    holistic_rows = [["frame", "type", "landmark_index", "x", "y"]] + [
        [frame, part, joint, *pose[joint]]
        for frame, pose in enumerate(create_body_poses(2, 21, 2))
        for part in ("left_hand", "right_hand")
        for joint in range(21)
    ]
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(write_csv("parts.csv", holistic_rows)), "parts.parquet")
    long_rows = [[*row, "person" if row[0] == "clip" else 0] for row in create_long_rows(clips)]
    headerless_rows = [row[1:] for row in create_pose_rows(create_body_poses(4, 4, 2))[1:]]
    numbered_rows = [[frame, *pose.ravel()] for frame, pose in enumerate(create_body_poses(6))]
    dlc_header = [["bodyparts", *np.repeat(JOINTS, 3)], ["coords", *["x", "y", "likelihood"] * 4]]
    trc_rows = [["Frame#", "Time", *JOINTS], [], *([row[0], *row] for row in numbered_rows)]
    files = {
        "long table": write_csv("long/a.csv", long_rows),
        "wide table": write_csv("wide/a.csv", create_wide_rows(clips), ";"),
        "bare table": write_csv("bare/a.csv", headerless_rows),
        "headerless table with a clock": write_csv("clocked/a.csv", [row[:9] for row in numbered_rows]),
        "Holistic table": "parts.csv",
        "Parquet": "parts.parquet",
        "DeepLabCut": write_csv("dlc/a.csv", dlc_header + numbered_rows),
        "TRC": write_csv("trc/a.trc", trc_rows, "\t"),
        "workbook": "book/a.xlsx",
        "archive": shutil.make_archive("packed", "zip", "wide"),
    }
    return {name: Sample.from_file(file) for name, file in files.items()} | {
        "side table": Sample.from_directory("side", "labels.csv"),
        "layout": Sample.from_directory("layout", "*.yaml"),
        "imported": Sample.from_directory(stored_directory, "*.json"),
    }


def write_estimator_samples():
    hand_frame = {
        "handedness": [[{"category_name": "Left"}]],
        "hand_landmarks": [formats.format_landmarks(create_body_poses(1, 21)[0])],
    }
    hand_frames = [hand_frame | {"timestamp": 33 * frame} for frame in range(2)]
    poses = create_scene(17)
    files = {
        "MMPose": write_file("mmpose.json", formats.format_mmpose_frames(poses)),
        "YOLO CSV": write_file(
            "yolo.csv", "".join(formats.format_yolo_csv(people, True) for people in poses)
        ),
        "YOLO JSON": formats.write_yolo_json("yolo.json", poses),
        "COCO": write_file("coco.json", formats.format_coco_results(poses)),
        "MediaPipe": formats.write_mediapipe("hands.json", create_scene(21)[:2]),
        "handed MediaPipe": write_file("handed.json", hand_frames),
    }
    return {name: Sample.from_file(file) for name, file in files.items()} | {
        "OpenPose": Sample.from_directory(formats.write_openpose("openpose/a", create_scene(18))),
        "YOLO text": Sample.from_directory(formats.write_yolo_text("yolo/a", poses)),
    }


def write_array_samples():
    write_file("arrays/layout.yaml", LAYOUT)
    np.save("arrays/a.npy", create_body_poses(6, 4, 2))
    ragged_clips = np.array([create_body_poses(5, 4, 2), create_body_poses(6, 4, 2)], object)
    np.savez("arrays/b.npz", x=ragged_clips, y=["a", "b"], lengths=[5, 6])
    for frame, row in enumerate(create_body_poses(3, 258, 2)[..., 0]):
        np.save(write_file(f"frames/{frame}.npy", b""), row)
    return {
        "npy": Sample.from_file("arrays/a.npy"),
        "npz": Sample.from_file("arrays/b.npz"),
        "frame arrays": Sample.from_directory("frames"),
    }


def write_benchmark_samples():
    ntu_clips = [create_scene(25) + 2] * 2
    np.savez(
        "ctr.npz",
        **formats.create_ctrgcn_arrays("train", ntu_clips, [0, 1]),
        **formats.create_ctrgcn_arrays("test", ntu_clips, [0, 1]),
    )
    savemat("a1_s1_t1_skeleton.mat", {"d_skel": create_body_poses(2, 20).transpose(1, 2, 0)})
    annotations = [formats.create_pyskl_annotation(name, create_scene(17)[:1]) for name in "ab"]
    agcn_directory = formats.write_agcn("agcn", "val", ["a", "b"], ntu_clips, [0, 1])
    files = {
        "NTU": formats.write_ntu("S001C001P001R001A001.skeleton", create_scene(25)[:2]),
        "Kinetics": formats.write_kinetics("kinetics.json", create_scene(18)),
        "NW-UCLA": write_file("a01_s01_e00_v01.json", {"skeletons": create_body_poses(2, 20).tolist()}),
        "UTD-MHAD": "a1_s1_t1_skeleton.mat",
        "pyskl": formats.write_pickle("a.pkl", {"split": {"train": ["a", "b"]}, "annotations": annotations}),
        "CTR-GCN": "ctr.npz",
    }
    return {name: Sample.from_file(file) for name, file in files.items()} | {
        "labels pickle": Sample.from_directory(agcn_directory, "*.pkl"),
        "replayed array": Sample.from_directory(agcn_directory, "*.npy"),
    }


def mutate_bytes(content, rng):
    if content.startswith(b"PK") and rng.random() < 0.7:
        return mutate_zip_member(content, rng)
    if content[:1] in b"[{" and rng.random() < 0.4:
        return json.dumps(mutate_json_type(json.loads(content), rng)).encode()
    for _ in range(rng.choice([1, 1, 2, 5])):
        # Favour the first bytes, since headers control most of a parser's branches.
        start = rng.randrange(1 + min(len(content), rng.choice([200, len(content)])))
        end = start + rng.choice([1, 1, 4, 40, len(content)])
        replacement = rng.choice([b"", rng.randbytes(1), content[start:end] * 2, rng.choice(TOKENS)])
        if rng.random() < 0.5 and (match := re.compile(rb"[\w.]+").search(content, start)):
            start, end = match.span()
            replacement = rng.choice(TOKENS)
        content = content[:start] + replacement + content[end:]
    return content


def mutate_zip_member(content, rng):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as original, zipfile.ZipFile(buffer, "w") as mutated:
        target_name = rng.choice(original.namelist())
        for name in original.namelist():
            data = original.read(name)
            mutated.writestr(name, mutate_bytes(data, rng) if name == target_name else data)
    return buffer.getvalue()


def mutate_json_type(node, rng):
    """Return `node` with one value replaced by a value of a random type."""
    if not isinstance(node, list | dict) or not node or rng.random() < 0.2:
        return rng.choice([None, [], {}, [node], {"x": node}, "text", -1, 1e300, 10**400, True])
    key = rng.choice([*node] if isinstance(node, dict) else range(len(node)))
    node[key] = mutate_json_type(node[key], rng)
    return node


def try_read_source(source):
    """Return "read" or "refused". Any other exception, or an `InputError` without a location, propagates."""
    signal.alarm(TIMEOUT_SECONDS)
    try:
        json.dumps(compute_statistics(store.create_in_memory_dataset(read_source(source))), allow_nan=False)
    except InputError as error:
        if not error.location:
            raise
        return "refused"
    finally:
        signal.alarm(0)
    return "read"


def raise_timeout(*_):
    raise KeyboardInterrupt("timed out")  # not an `Exception`, so that no reader catches it


def main(round_count):
    logging.disable()
    warnings.simplefilter("error")
    signal.signal(signal.SIGALRM, raise_timeout)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    samples = (
        write_table_samples() | write_estimator_samples() | write_array_samples() | write_benchmark_samples()
    )
    outcomes = Counter()
    for name, (source, file) in samples.items():
        original = file.read_bytes()
        assert try_read_source(source) == "read", name
        for seed in range(round_count):
            file.write_bytes(mutate_bytes(original, random.Random(f"{name} {seed}")))
            try:
                outcomes[try_read_source(source)] += 1
            except (Exception, KeyboardInterrupt):
                outcomes["failed"] += 1
                print(f"{name}, seed {seed}:\n{traceback.format_exc(-2)}", file=sys.stderr)
        file.write_bytes(original)
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(int(sys.argv[1]))
