"""Real-world sample files. Each test parses its expected values from the file, independently of the reader."""

import csv
import json
import pickle
import re
import tarfile
from collections import defaultdict

import numpy as np
import pytest

from gcnsearch import InputError, import_dataset, load_layout, open_dataset
from gcnsearch.data.clip import Skeleton

from data.factories import assert_clips_equal, read_clips, read_single_clip
from support import SHARED, needs_shared

pytestmark = needs_shared
SAMPLES = SHARED / "data/samples"


def group_poses_by_frame(frame_poses):
    """Map each frame to its set of poses, from (frame, values) pairs. Missing joints become zeros."""
    frames = defaultdict(set)
    for frame, values in frame_poses:
        pose = np.nan_to_num(np.float32(values)).ravel() + 0
        if pose.any():
            frames[frame].add(pose.tobytes())
    return frames


def group_clip_poses(clips):
    return group_poses_by_frame(
        (round(frame), pose)
        for clip in clips
        for frame, people in zip(clip.frame_numbers, clip.keypoints, strict=True)
        for pose in people
    )


def assert_poses_read(source, frame_poses, layout):
    """Assert that `each_person` reads every pose, and that the default reads a person in 95% of the frames."""
    expected = group_poses_by_frame(frame_poses)
    default_clip = read_single_clip(source)
    assert group_clip_poses(read_clips(source, each_person=True)) == expected
    actual = group_clip_poses([default_clip])
    assert all(poses <= expected[frame] for frame, poses in actual.items())
    assert len(actual) >= 0.95 * len(expected)
    assert default_clip.skeleton.layout.name == layout
    return default_clip


def test_ntu_sample_matches_file():
    dataset = open_dataset(SAMPLES / "ntu")
    assert (len(dataset), dataset.skipped) == (9, [])
    for index, record in enumerate(dataset.records):
        bodies = defaultdict(list)
        for fields in map(str.split, (SAMPLES / f"ntu/{record.name}.skeleton").read_text().splitlines()):
            if len(fields) == 10:
                joints = bodies[fields[0]]
            elif len(fields) == 12:
                joints.append([float(field) for field in fields[:3]])
        actual = {person.tobytes() for person in dataset.keypoints(index).swapaxes(0, 1)}
        assert actual == {np.float32(joints).tobytes() for joints in bodies.values()}
        assert (int(record.label) + 1, int(record.subject)) == (int(record.name[17:]), int(record.name[9:12]))


@pytest.mark.parametrize("name", ["--33Lscn6sk.json", "open_pose_skeleton.json"])
def test_kinetics_sample_matches_file(name):
    file = SAMPLES / "kinetics_skeleton" / name
    content = json.loads(file.read_bytes())
    frame_poses = [
        (frame["frame_index"], np.column_stack([np.reshape(person["pose"], (18, 2)), person["score"]]))
        for frame in content["data"]
        for person in frame["skeleton"]
    ]
    assert assert_poses_read(file, frame_poses, "openpose-18").label == (content["label"] or None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "layout", "clip_name"),
    [("body25_kick", "body-25", "Kick_6"), ("coco18_normalised", "openpose-18", "21")],
)
def test_openpose_sample_matches_archive(name, layout, clip_name):
    file = SAMPLES / f"openpose/{name}.tar.xz"
    with tarfile.open(file) as archive:
        frames = {
            int(member.name.split("_")[-2]): json.load(archive.extractfile(member))
            for member in archive
            if member.isfile()
        }
    frame_poses = [
        (frame, person["pose_keypoints_2d"])
        for frame, content in frames.items()
        for person in content["people"]
    ]
    assert assert_poses_read(file, frame_poses, layout).name == clip_name


@pytest.mark.slow
def test_mediapipe_samples_match_files():
    directory = SAMPLES / "mediapipe"
    wide = np.loadtxt(directory / "wide.csv", delimiter=",", skiprows=1)
    assert_poses_read(directory / "wide.csv", [(row[0], row[1:]) for row in wide], "mediapipe-33")
    long = np.loadtxt(directory / "long.csv", delimiter=",", skiprows=1).reshape(-1, 33, 4)
    assert_poses_read(directory / "long.csv", [(rows[0, 0], rows[:, 2:]) for rows in long], "mediapipe-33")
    frame_poses = [
        (
            frame["frame"],
            [[point[key] for key in ("x", "y", "z", "visibility")] for point in frame["keypoints"]],
        )
        for frame in json.loads((directory / "frames.json").read_bytes())
    ]
    assert_poses_read(directory / "frames.json", frame_poses, "mediapipe-33")


def test_yolo_text_samples_match_files():
    row_per_frame_file = SAMPLES / "yolo_pose/save_txt_xy.txt"
    keypoints = read_single_clip(row_per_frame_file).keypoints
    assert_clips_equal(keypoints.reshape(313, 34), np.loadtxt(row_per_frame_file)[:, 5:])

    row_per_person_file = SAMPLES / "yolo_pose/save_txt_xyc.txt"
    poses = np.loadtxt(row_per_person_file)[:, 5:].reshape(-1, 17, 3)
    poses[~poses[..., :2].any(-1)] = 0  # a joint at (0, 0) is missing, whatever its confidence
    assert_poses_read(row_per_person_file, [(0, pose) for pose in poses], "coco-17")


@pytest.mark.slow
def test_yolo_table_sample_matches_file():
    file = SAMPLES / "yolo_pose/yolo_keypoints.csv"
    videos = defaultdict(list)
    for image, *values in list(csv.reader(file.read_text().splitlines()))[1:]:
        video, frame = re.fullmatch(r"(.*)_frame_?(\d+)\.jpg", image).groups()
        videos[video].append((int(frame), [float(value) for value in values]))
    clips = read_clips(file)
    assert sorted(clip.name for clip in clips) == sorted(videos)
    for clip in clips:
        assert group_clip_poses([clip]) == group_poses_by_frame(videos[clip.name])


@pytest.mark.slow
def test_alphapose_sample_with_numbered_images_matches_file():
    file = SAMPLES / "coco_results/alphapose_halpe26.json"
    frame_poses = [
        (int(result["image_id"][:-4]), result["keypoints"]) for result in json.loads(file.read_bytes())
    ]
    assert_poses_read(file, frame_poses, "halpe-26")


@pytest.mark.slow
def test_alphapose_sample_with_timestamps_is_split_at_gaps():
    file = SAMPLES / "coco_results/alphapose_coco17.json"
    results = json.loads(file.read_bytes())
    actual = [pose for clip in read_clips(file, each_person=True) for pose in clip.keypoints]
    assert group_poses_by_frame((0, pose) for pose in actual) == group_poses_by_frame(
        (0, result["keypoints"]) for result in results
    )
    clips = read_clips(file)
    assert (
        max(np.ptp(clip.times) for clip in clips) < 60
    )  # the file spans a week, in recordings of about 10 s
    assert_clips_equal(clips[0].keypoints[0, 0].ravel(), results[0]["keypoints"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["wlasl_test_combined.pkl", "12320_GL00003.pkl"])
def test_pyskl_sample_matches_file(name):
    file = SAMPLES / "pyskl" / name
    content = pickle.loads(file.read_bytes())
    annotations = content if isinstance(content, list) else [content]
    assert [(clip.name, clip.label) for clip in read_clips(file)] == [
        (annotation["frame_dir"], str(annotation["label"])) for annotation in annotations
    ]
    person_clips = defaultdict(list)
    for clip in read_clips(file, each_person=True):
        person_clips[clip.name.partition("/")[0]].append(clip)
    for annotation in annotations:
        people = np.concatenate([annotation["keypoint"], annotation["keypoint_score"][..., None]], -1)
        expected = group_poses_by_frame(frame_pose for poses in people for frame_pose in enumerate(poses))
        assert group_clip_poses(person_clips[annotation["frame_dir"]]) == expected


@pytest.mark.slow
def test_ui_prmd_arrays_match_file():
    file = SHARED / "data/ui_prmd_xyz32.npz"
    dataset = open_dataset(file)
    arrays = np.load(file)
    summary = dataset.summary()
    assert [summary[key] for key in ("clips", "classes", "subjects", "joints")] == [2000, 10, 10, 22]
    assert {frozenset(edge) for edge in dataset.layout.edges} == {
        *map(frozenset, enumerate(arrays["parents"][1:], 1))
    }
    assert_clips_equal(dataset.keypoints(1234)[:, 0], arrays["x"][1234].transpose(1, 2, 0))
    assert dataset.records[1234][1:3] == (str(arrays["label"][1234]), str(arrays["subject"][1234]))


def test_unlabelled_sample_is_readable_and_training_error_lists_label_sources(command):
    file = SAMPLES / "mediapipe/wide.csv"
    clip = read_single_clip(file, expected=Skeleton(load_layout("coco-17"), "xy"))
    assert (clip.label, clip.keypoints.shape) == (None, (176, 1, 17, 2))
    result = command("retrain", "stgcn", "--data", file)
    assert result.code == 2
    assert all(fragment in result.err for fragment in ("`label` column", "directory", "--labels"))


@pytest.mark.slow
def test_fall_sample_requires_numeric_subject_pattern():
    file = SAMPLES / "yolo_pose/yolo_keypoints.csv"
    with pytest.raises(InputError, match=r"(?s)ambiguous.*'fall_1'.*'fall'.*\{subject:d\}"):
        import_dataset(file, "out", pattern="{label}_{subject}_*")
    summary = import_dataset(file, "out", pattern="{label}_{subject:d}_*").summary()
    assert [summary[key] for key in ("classes", "subjects", "unlabelled_clips")] == [2, 4, 1]
