"""Factories of small clips and input files, and helpers that read them back."""

import csv
import io
import json
from pathlib import Path

import numpy as np

from gcnsearch.data.clip import Clip
from gcnsearch.data.reading.pipeline import read_source
from gcnsearch.data.reading.reader import ReadOptions

JOINTS = ["hip", "neck", "left_hand", "right_hand"]
LAYOUT = f"joints: [{', '.join(JOINTS)}]\nedges: [[hip, neck], [neck, left_hand], [1, 3]]\n"


def write_file(path, content):
    """Write bytes, text, or a list or dict as JSON, creating the parent directories. Return the path."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, list | dict):
        content = json.dumps(content)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def format_csv_text(rows, separator=","):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator, lineterminator="\n").writerows(rows)
    return buffer.getvalue()


def write_csv(path, rows, separator=","):
    return write_file(path, format_csv_text(rows, separator))


def create_body_poses(frames=6, joints=4, channels=3, seed=0, x_offset=0.0, step=0.0):
    """Return jittered poses (T, V, C) of height about 1, at x offset `x_offset`, that move `step` along x per frame."""
    rng = np.random.default_rng(seed)
    poses = rng.uniform(0.1, 0.3, (joints, channels)) + rng.normal(0, 0.01, (frames, joints, channels))
    poses[..., 1] += np.linspace(0, 1, joints)
    poses[..., 0] += x_offset + step * np.arange(frames)[:, None]
    return poses.round(4).astype(np.float32)


def create_clips(count=6, joints=4, channels=3):
    """Return clips of increasing length, with alternating labels and two clips per subject."""
    return [
        Clip(
            name=f"clip{index}",
            keypoints=create_body_poses(5 + index, joints, channels, seed=index)[:, None],
            label=("walk", "run")[index % 2],
            subject=f"s{index // 2}",
        )
        for index in range(count)
    ]


def create_long_rows(clips, axes="xyz", joints=None, first=0):
    """Return a table with one row per joint. Frames, and joints without names, are numbered from `first`."""
    rows = [["clip", "frame", "joint", *axes, "label", "subject"]]
    for clip in clips:
        for frame, pose in enumerate(clip.keypoints[:, 0], first):
            for joint_index, values in enumerate(pose):
                joint = joints[joint_index] if joints else joint_index + first
                rows.append([clip.name, frame, joint, *map(str, values), clip.label, clip.subject])
    return rows


def create_wide_rows(clips, template="{name}_{axis}", axes="xyz", joints=JOINTS):
    """Return a table with one row per frame, whose coordinate columns are named by `template`."""
    columns = [
        template.format(name=name, index=index, number=index + 1, axis=axis)
        for index, name in enumerate(joints)
        for axis in axes
    ]
    rows = [["clip", "frame", "label", "subject", *columns]]
    for clip in clips:
        for frame, pose in enumerate(clip.keypoints[:, 0]):
            rows.append([clip.name, frame, clip.label, clip.subject, *map(str, pose.ravel())])
    return rows


def create_pose_rows(poses):
    """Return `poses` (T, V, 2) as a wide table with only frame and coordinate columns."""
    header = ["frame", *(f"{axis}{joint}" for joint in range(poses.shape[1]) for axis in "xy")]
    return [header, *([frame, *map(str, pose.ravel())] for frame, pose in enumerate(poses))]


def read_clips(source, **options):
    return [clip for clip in read_source(source, ReadOptions(**options)).clips if isinstance(clip, Clip)]


def read_single_clip(source, **options):
    (clip,) = read_clips(source, **options)
    return clip


def assert_clips_equal(actual, expected):
    np.testing.assert_array_equal(np.float32(actual), np.float32(expected), strict=True)
