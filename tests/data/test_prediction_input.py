"""Tracking, long recordings, and reading input for a trained model."""

import numpy as np
import pytest

from gcnsearch import InputError, load_layout, open_dataset
from gcnsearch.data.clip import Skeleton
from gcnsearch.data.reading.reader import ReadOptions
from gcnsearch.workflows.import_dataset import read_source

from data import formats
from data.factories import (
    assert_clips_equal,
    create_body_poses,
    create_clips,
    create_long_rows,
    create_pose_rows,
    read_clips,
    read_single_clip,
    write_csv,
    write_file,
)


def write_shuffled_detections(poses):
    """Write a COCO results file that lists each frame's people in random order, without track ids."""
    rng = np.random.default_rng(0)
    return write_file(
        "scene.json", formats.format_coco_results([rng.permutation(people) for people in poses])
    )


def create_skeleton(layout, channels):
    return Skeleton(load_layout(layout), channels)


def test_tracker_keeps_identities_of_similar_people_who_cross():
    poses = np.stack(
        [create_body_poses(40, 17, step=0.1), create_body_poses(40, 17, x_offset=3.6, step=-0.09)], 1
    )
    poses[17:21, 1] = np.nan  # occluded by the other person
    assert_clips_equal(read_single_clip(write_shuffled_detections(poses)).keypoints, poses)


def test_people_option_keeps_most_prominent_people():
    poses = np.stack(
        [
            create_body_poses(20, 17, seed=index, x_offset=2 * index) * np.float32([1, 1 - index / 4, 1])
            for index in range(3)
        ],
        1,
    )
    for people, expected_count in ((None, 2), (1, 1), (5, 3)):
        assert_clips_equal(
            read_single_clip(write_shuffled_detections(poses), people=people).keypoints,
            poses[:, :expected_count],
        )


def test_distant_bystander_does_not_replace_departed_person():
    actor = create_body_poses(60, 17)
    actor[30:] = np.nan
    partner = create_body_poses(60, 17, x_offset=5) * 0.9
    bystander = create_body_poses(60, 17, x_offset=10) / 5
    bystander[:40] = np.nan
    clip = read_single_clip(write_shuffled_detections(np.stack([actor, partner, bystander], 1)))
    assert_clips_equal(clip.keypoints, np.stack([partner, actor], 1))


@pytest.mark.slow
def test_each_person_clips_keep_source_frame_numbers():
    frame_ranges = [(0, 300), (50, 120), (100, 200), (110, 115), (250, 300)]
    poses = np.full((300, len(frame_ranges), 17, 3), np.nan, np.float32)
    for person, (start, end) in enumerate(frame_ranges):
        poses[start:end, person] = create_body_poses(end - start, 17, seed=person, x_offset=3 * person)
    clips = read_clips(write_shuffled_detections(poses), each_person=True)
    assert [clip.person for clip in clips] == ["0", "1", "2", "3", "4"]
    for person, (clip, (start, end)) in enumerate(zip(clips, frame_ranges, strict=True)):
        assert clip.frame_numbers.tolist() == [*range(start, end)]
        assert_clips_equal(clip.keypoints[:, 0], poses[start:end, person])


def test_uncut_option_ignores_interval_labels():
    poses = create_body_poses(9, 17, 2)
    rows = [
        [*row, f"class {index // 4}" if index else "label"]
        for index, row in enumerate(create_pose_rows(poses))
    ]
    write_csv("day.labels.csv", [["start", "end", "label"], [0, 3, "sit"]])
    assert_clips_equal(read_single_clip(write_csv("day.csv", rows), uncut=True).keypoints[:, 0], poses)


@pytest.mark.parametrize("labelled", [True, False])
def test_expected_layout_resolves_numbered_joints(labelled, layout):
    clips = create_clips()
    table = write_csv("t.csv", [row if labelled else row[:6] for row in create_long_rows(clips)])
    actual = read_clips(table, expected=Skeleton(layout, "xyz"))
    assert [(clip.label, clip.file) for clip in actual] == [
        (clip.label if labelled else None, table) for clip in clips
    ]
    assert_clips_equal(actual[3].keypoints, clips[3].keypoints)
    assert open_dataset(table, expected=Skeleton(layout, "xyz")).layout == layout


def test_mediapipe_joints_are_mapped_to_expected_coco_layout():
    poses = create_body_poses(5, 33, 4)[:, None]
    poses[2, 0, 11, 3] = 0
    expected = poses[:, :, [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28]]
    file = formats.write_mediapipe("a.json", poses)
    assert_clips_equal(
        read_single_clip(file, expected=create_skeleton("coco-17", "xys")).keypoints, expected[..., [0, 1, 3]]
    )
    expected[2, 0, 5] = np.nan
    assert_clips_equal(
        read_single_clip(file, expected=create_skeleton("coco-17", "xy")).keypoints, expected[..., :2]
    )


@pytest.mark.parametrize(
    ("write_source", "expected", "actual"),
    [
        (
            lambda: formats.write_openpose("o/a", create_body_poses(3, 25)[:, None]),
            ("ntu-25", "xyz"),
            "body-25",
        ),
        (lambda: formats.write_ntu("a.skeleton", create_body_poses(3, 25)[:, None]), ("ntu-25", "xy"), "xyz"),
        (
            lambda: write_csv("a.csv", create_pose_rows(create_body_poses(3, 17, 2))),
            ("mediapipe-33", "xy"),
            "coco-17",
        ),
        (
            lambda: write_csv("a.csv", create_pose_rows(create_body_poses(3, 9, 2))),
            ("coco-17", "xy"),
            "9 joints",
        ),
    ],
)
def test_skeleton_mismatch_error_names_both_skeletons(write_source, expected, actual):
    with pytest.raises(InputError, match=f"{actual}.*the model .*{expected[0]}"):
        read_source(write_source(), ReadOptions(expected=create_skeleton(*expected)))


def test_empty_recording_is_skipped_for_prediction_and_rejected_for_import():
    directory = formats.write_openpose("o/empty", np.full((3, 1, 25, 3), np.nan))
    recordings = read_source(directory, ReadOptions(expected=create_skeleton("body-25", "xys")))
    assert list(recordings.clips) == [("empty", "nobody is seen in it")]
    with pytest.raises(InputError, match="nobody is seen in it"):
        open_dataset(directory)
