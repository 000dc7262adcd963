"""Unnamed values: inference of person, joint and channel counts, and of non-coordinate columns."""

import numpy as np
import pytest

from gcnsearch import InputError, import_dataset, open_dataset
from gcnsearch.utils.option_names import CLI_VARIABLE

from data import formats
from data.factories import (
    assert_clips_equal,
    create_body_poses,
    read_clips,
    read_single_clip,
    write_csv,
    write_file,
)

POSES = create_body_poses(8, 17, 3) / 2
PAIR = np.stack([POSES[..., :2], create_body_poses(8, 17, 2, seed=1, x_offset=0.5) / 2], 1)


@pytest.fixture(autouse=True)
def _use_cli_option_names(monkeypatch):
    """Make hints name options as flags, which these tests can tell from ordinary words."""
    monkeypatch.setenv(CLI_VARIABLE, "1")


def write_rows(rows):
    return write_csv("t.csv", [[*map(str, row)] for row in rows])


def write_array(rows):
    np.save("t.npy", rows)
    return "t.npy"


@pytest.mark.parametrize("write_source", [write_rows, write_array])
def test_two_people_or_four_channels_requires_option(write_source):
    file = write_source(PAIR.reshape(8, -1))
    with pytest.raises(InputError, match="1 × 17 × 4, or 2 × 17 × 2") as error_info:
        read_clips(file, layout="coco-17")
    assert "--layout" not in str(error_info.value)
    for option in ({"channels": "xy"}, {"people": 2}):
        assert_clips_equal(read_single_clip(file, layout="coco-17", **option).keypoints, PAIR)
    assert read_single_clip(file, layout="coco-17", channels="xyzs").keypoints.shape == (8, 1, 17, 4)


def test_people_or_frames_axis_requires_option():
    poses = np.stack([create_body_poses(40, 17, 2, seed, x_offset=seed) for seed in range(5)], 1)
    with pytest.raises(InputError, match="--axes NTVC or --axes TMVC"):
        read_clips(write_array(poses))
    assert_clips_equal(read_single_clip("t.npy", people=5).keypoints, poses)


ROW_FORMATTERS = {
    "time": lambda frame, pose: [frame / 30, *pose.ravel()],
    "epoch milliseconds": lambda frame, pose: [1_700_000_000_000 + 40 * frame, *pose.ravel()],
    "frame and time": lambda frame, pose: [frame, frame / 30, *pose.ravel()],
    "trailing time": lambda frame, pose: [*pose.ravel(), frame / 30],
    "constant label": lambda frame, pose: ["wave", *pose.ravel(), ""],
    "joint indices": lambda frame, pose: np.column_stack([range(17), pose]).ravel(),
    "block of joint indices": lambda frame, pose: [*range(17), *pose.ravel()],
    "frame and joint indices": lambda frame, pose: [frame, *np.column_stack([range(1, 18), pose]).ravel()],
}


@pytest.mark.parametrize("format_row", ROW_FORMATTERS.values(), ids=ROW_FORMATTERS)
@pytest.mark.parametrize("channels", ["xy", "xys"])
def test_headerless_non_coordinate_columns_are_omitted(format_row, channels):
    poses = POSES[..., : len(channels)]
    file = write_rows(format_row(frame, pose) for frame, pose in enumerate(poses))
    options = {"channels": channels} if channels == "xys" else {}
    assert_clips_equal(read_single_clip(file, layout="coco-17", **options).keypoints[:, 0], poses)


def test_headerless_long_table_is_read():
    file = write_rows([frame, joint, *POSES[frame, joint, :2]] for frame in range(8) for joint in range(17))
    assert_clips_equal(read_single_clip(file).keypoints[:, 0], POSES[..., :2])


@pytest.mark.parametrize("labels", [[0, 1, 2] * 8, [0] * 12 + [1] * 12])
def test_headerless_unknown_column_is_rejected(labels):
    with pytest.raises(InputError, match="Add a header"):
        read_clips(
            write_rows(
                [*pose.ravel(), label]
                for label, pose in zip(labels, create_body_poses(24, 17, 2), strict=True)
            ),
            layout="coco-17",
        )


def write_yolo(poses, extras=lambda frame, person: ()):
    for frame, people in enumerate(poses):
        lines = [formats.format_yolo_line(pose, *extras(frame, person)) for person, pose in enumerate(people)]
        write_file(f"yolo/video_{frame}.txt", "".join(lines))
    return "yolo"


@pytest.mark.parametrize(("joint_count", "extras"), [(12, ()), (14, ()), (11, (1,)), (12, (0.8, 1))])
def test_yolo_unknown_joint_count_requires_layout(joint_count, extras):
    poses = create_body_poses(3, joint_count)[:, None] / 4
    poses[..., 2] = 1
    source = write_yolo(poses, lambda *_: extras)
    with pytest.raises(InputError, match="--layout"):
        read_clips(source)
    layout = write_file(
        "own.yaml", {"joints": [f"j{index}" for index in range(joint_count)], "edges": [[0, 1]]}
    )
    assert_clips_equal(read_single_clip(source, layout=layout).keypoints, poses)


@pytest.mark.parametrize("placeholder", [(0, 0, 0.3), (0, 0), (-1, -1, 0.3)])
def test_placeholder_joints_are_missing_and_do_not_swap_people(placeholder):
    poses = np.stack(
        [create_body_poses(20, 17, len(placeholder), x_offset=x_offset) / 4 + 0.1 for x_offset in (1.2, 2.2)],
        1,
    )
    poses[:, 1, :, :2] *= 0.9
    expected = poses.copy()
    for person in range(2):
        poses[person::2, person, [3, 4, 13, 14, 15, 16]] = placeholder
        expected[person::2, person, [3, 4, 13, 14, 15, 16]] = np.nan
    dataset = import_dataset(write_yolo(poses), "out")
    assert_clips_equal(dataset.keypoints(0), expected)
    assert import_dataset("out", "again").fingerprint == dataset.fingerprint


def test_centred_data_keeps_origin_joint():
    poses = POSES[..., :2] - POSES[:, 8:9, :2]
    assert_clips_equal(open_dataset(write_array(poses)).keypoints(0)[:, 0], poses)


def create_converging_poses():
    """Return two identical poses that converge and separate, which tracking without ids would swap."""
    gaps = 0.05 * np.abs(np.arange(21) - 10)[:, None, None] * [1, 0, 0]
    pose = create_body_poses(1, 17)[0] / 4 + [0.5, 0, 0]
    return np.float32(np.stack([pose - gaps, pose + gaps + [0.001, 0, 0]], 1)).round(4)


@pytest.mark.parametrize("untracked_frame", [0, 2, 20])
@pytest.mark.parametrize("confidence", [(), (0.9,)])
def test_yolo_frame_without_ids_preserves_tracks(untracked_frame, confidence):
    poses = create_converging_poses()
    source = write_yolo(
        poses, lambda frame, person: (*confidence, *[person + 1] * (frame != untracked_frame))
    )
    assert_clips_equal(read_single_clip(source).keypoints, poses)


@pytest.mark.parametrize("no_id", ["", "-1", "nan"])
@pytest.mark.parametrize("is_long", [False, True])
def test_table_rows_without_ids_join_tracks(no_id, is_long):
    poses = create_converging_poses()[..., :2]
    names = ["joint", "x", "y"] if is_long else [f"{axis}{joint}" for joint in range(17) for axis in "xy"]
    rows = [["frame", "track_id", *names]]
    for frame, person in np.ndindex(poses.shape[:2]):
        start = [frame, no_id if frame == 2 else f"{person + 1}{'.0' * (frame % 2)}"]
        pose = poses[frame, person]
        rows += (
            [[*start, joint, *pose[joint]] for joint in range(17)] if is_long else [[*start, *pose.ravel()]]
        )
    assert_clips_equal(read_single_clip(write_rows(rows)).keypoints, poses)


@pytest.mark.parametrize(
    ("write_source", "options"),
    [
        (lambda: write_yolo(create_body_poses(3, 12)[:, None] / 4), {"layout": "ntu-25", "channels": "xys"}),
        (lambda: write_array(POSES), {"layout": "ntu-25"}),
        (lambda: write_array(POSES[..., :2]), {"channels": "xyz"}),
        (lambda: write_array(POSES.reshape(8, -1)), {"layout": "ntu-25", "channels": "xy", "people": 1}),
        (lambda: write_array(np.ones((8, 102))), {"layout": "coco-17", "people": 5}),
        (lambda: write_array(np.ones((8, 1662))), {"layout": "coco-17"}),
        (lambda: write_array(POSES), {"axes": "TF"}),
        (lambda: write_array(POSES), {"labels": "absent.csv", "channels": "xys"}),
        (lambda: formats.write_openpose("o/a", create_body_poses(3, 25)[:, None]), {"layout": "coco-17"}),
        (
            lambda: formats.write_mediapipe("a.json", create_body_poses(3, 21)[:, None]),
            {"layout": "hands-42"},
        ),
    ],
)
def test_hint_omits_options_already_passed(write_source, options):
    with pytest.raises(InputError) as error_info:
        read_clips(write_source(), **options)
    assert not [name for name in options if f"--{name}" in error_info.value.hint]


def test_xy_channels_drop_third_value():
    assert_clips_equal(read_single_clip(write_array(POSES), channels="xy").keypoints[:, 0], POSES[..., :2])


@pytest.mark.parametrize(
    ("source", "options"),
    [("arrays", {}), ("arrays/fall_data.npy", {}), ("arrays", {"labels": "arrays/fall_labels.npy"})],
)
def test_movenet_arrays_use_adjacent_labels(source, options):
    clips = np.stack([create_body_poses(10, 17, 3, seed) / 2 for seed in range(8)])
    write_file("arrays/fall_data.npy", b"")
    np.save("arrays/fall_data.npy", clips[..., [1, 0, 2]].reshape(8, 10, 51))
    np.save("arrays/fall_labels.npy", np.arange(8) // 4)
    dataset = import_dataset(source, "out", layout="coco-17", channels="yxs", **options)
    assert ([record.label for record in dataset.records], dataset.skipped) == ([*"00001111"], [])
    assert dataset.channels == "xys"
    assert_clips_equal(dataset.keypoints(3)[:, 0], clips[3])


@pytest.mark.parametrize(
    "first_rows", [[["Take 3, Monday"], []], [["frame", *range(34)]], [["", *range(34)]]]
)
def test_headerless_table_skips_title_or_numbered_header(first_rows):
    file = write_rows([*first_rows, *([frame, *pose[:, :2].ravel()] for frame, pose in enumerate(POSES))])
    assert_clips_equal(read_single_clip(file, layout="coco-17").keypoints[:, 0], POSES[..., :2])


def test_channel_order_does_not_swap_named_columns():
    rows = [
        [f"{axis}{joint}" for joint in range(17) for axis in "yxs"],
        *POSES[..., [1, 0, 2]].reshape(8, -1),
    ]
    assert_clips_equal(read_single_clip(write_rows(rows), channels="yxs").keypoints[:, 0], POSES)


def test_descriptive_type_column_is_not_holistic():
    rows = [
        [frame, "face" if v < 5 else "body", v, *POSES[frame, v, :2]] for frame in range(8) for v in range(17)
    ]
    clip = read_single_clip(write_rows([["frame", "type", "joint", "x", "y"], *rows]))
    assert_clips_equal(clip.keypoints[:, 0], POSES[..., :2])
