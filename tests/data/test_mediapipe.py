"""MediaPipe's hands, Holistic results and coordinate systems, in each format that users write."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from gcnsearch import InputError, import_dataset, open_dataset

from data.factories import (
    assert_clips_equal,
    create_body_poses,
    read_clips,
    read_single_clip,
    write_csv,
    write_file,
)
from data.formats import format_landmarks

BODY = create_body_poses(11, 33, 4) / 2
LEFT = create_body_poses(11, 21, seed=1) / 4
RIGHT = create_body_poses(11, 21, seed=2, x_offset=1) / 2
HANDS = np.concatenate([LEFT, RIGHT], 1)
WORLD = BODY - [1, 1, 1, 0] * BODY[:, 23:25].mean(1, keepdims=True).round(4)
WORLD[:, :12, 0] -= 0.2

# Each formats one frame from a list of (side, pose) pairs in detection order.
HAND_FORMATTERS = {
    "holistic": lambda hands: {
        f"{side.lower()}_hand_landmarks": format_landmarks(pose) for side, pose in hands
    },
    "tasks": lambda hands: {
        "handedness": [[{"index": 0, "category_name": side, "display_name": None}] for side, _ in hands],
        "hand_landmarks": [format_landmarks(pose) for _, pose in hands],
        "hand_world_landmarks": [format_landmarks(pose - 0.2) for _, pose in hands],
    },
    "javascript": lambda hands: {
        "landmarks": [[point | {"visibility": 0} for point in format_landmarks(pose)] for _, pose in hands],
        "handednesses": [[{"categoryName": side}] for side, _ in hands],
    },
    "legacy": lambda hands: {
        "multi_hand_landmarks": [{"landmark": format_landmarks(pose)} for _, pose in hands],
        "multi_handedness": [{"classification": [{"label": side}]} for side, _ in hands],
    },
    "objects": lambda hands: {
        "hands": [{"label": side, "landmarks": format_landmarks(pose)} for side, pose in hands]
    },
}


def list_hands(frame):
    """Return the (side, pose) pairs of `frame`, reversed in odd frames."""
    return [("Left", LEFT[frame]), ("Right", RIGHT[frame])][:: (-1) ** frame]


@pytest.mark.parametrize("format_frame", HAND_FORMATTERS.values(), ids=HAND_FORMATTERS)
def test_left_hand_is_first_regardless_of_size_and_order(format_frame):
    file = write_file("a.json", [format_frame(list_hands(frame)) for frame in range(11)])
    assert_clips_equal(read_single_clip(file, layout="hands-42").keypoints[:, 0], HANDS)
    assert_clips_equal(read_single_clip(file).keypoints, np.stack([LEFT, RIGHT], 1))


@pytest.mark.parametrize("format_frame", HAND_FORMATTERS.values(), ids=HAND_FORMATTERS)
def test_single_right_hand_fills_right_hand_joints(format_frame):
    file = write_file("a.json", [format_frame([("Right", pose)]) for pose in RIGHT])
    keypoints = read_single_clip(file, layout="hands-42").keypoints
    assert_clips_equal(keypoints[:, 0], np.concatenate([LEFT * np.nan, RIGHT], 1))


@pytest.mark.parametrize("is_long", [False, True])
def test_table_handedness_column_assigns_hand_sides(is_long):
    names = ["landmark", *"xyz"] if is_long else [f"{axis}{joint}" for joint in range(21) for axis in "xyz"]
    rows = [["frame", "handedness", *names]]
    for frame in range(11):
        for side, pose in list_hands(frame):
            value_rows = [[joint, *pose[joint]] for joint in range(21)] if is_long else [pose.ravel()]
            rows += [[frame, side, *map(str, values)] for values in value_rows]
    assert_clips_equal(read_single_clip(write_csv("a.csv", rows), layout="hands-42").keypoints[:, 0], HANDS)


def write_json():
    frames = [
        {
            "pose_landmarks": format_landmarks(BODY[frame]),
            "face_landmarks": format_landmarks(np.ones((468, 3))),
            **{
                f"{side.lower()}_hand_landmarks": [
                    point | {"visibility": 0} for point in format_landmarks(pose)
                ]
                for side, pose in list_hands(frame)
            },
        }
        for frame in range(11)
    ]
    return write_file("a.json", frames)


def create_flat_rows(face_count=468):
    return np.concatenate([BODY.reshape(11, -1), np.ones((11, 3 * face_count)), HANDS.reshape(11, -1)], 1)


def write_frame_arrays():
    for frame, row in enumerate(create_flat_rows()):
        np.save(write_file(f"signs/clap/0/{frame}.npy", b""), row)
    return "signs"


def write_clip_array():
    np.save("a.npy", create_flat_rows(face_count=0))
    return "a.npy"


def create_long_columns():
    parts = {"face": np.ones((11, 468, 3)), "left_hand": LEFT, "pose": BODY[..., :3], "right_hand": RIGHT}
    rows = [
        (40 + frame, f"{frame}-{part}-{index}", part, index, *map(float, values[frame, index]))
        for frame in range(11)
        for part, values in parts.items()
        for index in range(values.shape[1])
    ]
    header = ["frame", "row_id", "type", "landmark_index", *"xyz"]
    return dict(zip(header, zip(*rows, strict=True), strict=True))


def write_long_parquet():
    pyarrow.parquet.write_table(pa.table(create_long_columns()), "a.parquet")
    return "a.parquet"


def write_long_csv():
    columns = create_long_columns()
    return write_csv("a.csv", [[*columns], *zip(*columns.values(), strict=True)])


def write_wide_parquet():
    parts = {"face": np.ones((11, 4, 3)), "left_hand": LEFT, "pose": BODY, "right_hand": RIGHT}
    columns = {
        f"{axis}_{part}_{index}": values[:, index, "xyz".index(axis)]
        for axis in "xyz"
        for part, values in parts.items()
        for index in range(values.shape[1])
    }
    pyarrow.parquet.write_table(
        pa.table({"frame": range(11), **columns, "sequence_id": [7] * 11}), "a.parquet"
    )
    return "a.parquet"


@pytest.mark.slow
@pytest.mark.parametrize(
    "write_source",
    [
        write_json,
        write_frame_arrays,
        write_clip_array,
        write_long_parquet,
        write_long_csv,
        write_wide_parquet,
    ],
)
def test_layout_selects_holistic_parts(write_source):
    source = write_source()
    assert_clips_equal(read_single_clip(source, layout="mediapipe-33").keypoints[:, 0, :, :3], BODY[..., :3])
    assert_clips_equal(read_single_clip(source, layout="hands-42").keypoints[:, 0], HANDS)
    holistic_clip = read_single_clip(source, layout="holistic-75" if write_source is write_json else None)
    assert holistic_clip.skeleton.layout.name == "holistic-75"
    assert_clips_equal(holistic_clip.keypoints[:, 0, :, :3], np.concatenate([BODY[..., :3], HANDS], 1))
    assert holistic_clip.skeleton.channels == "xyz" or (holistic_clip.keypoints[:, 0, 33:, 3] == 1).all()


def test_frame_arrays_use_directory_labels_and_mask_zero_hand():
    rows = create_flat_rows()
    rows[:, -126:-63] = 0
    for index, name in enumerate(["clap/0", "wave/0", "wave/1"]):
        for frame, row in enumerate(rows):
            np.save(write_file(f"signs/{name}/{frame}.npy", b""), row * (1 + index))
    dataset = import_dataset("signs", "out", layout="hands-42")
    assert [record[:2] for record in dataset.records] == [
        ("clap/0", "clap"),
        ("wave/0", "wave"),
        ("wave/1", "wave"),
    ]
    assert_clips_equal(dataset.keypoints(0)[:, 0], np.concatenate([LEFT * np.nan, RIGHT], 1))


def write_systems_as_json(stem, **systems):
    keys = {"image": "pose_landmarks", "world": "pose_world_landmarks"}
    return write_file(
        f"{stem}.json",
        [
            {keys[name]: [format_landmarks(poses[frame])] for name, poses in systems.items()}
            for frame in range(11)
        ],
    )


def write_systems_as_table(stem, **systems):
    """Write a wide table. Columns have the `world_` prefix only if both systems are present."""
    prefixes = ["world_" if name == "world" and len(systems) > 1 else "" for name in systems]
    header = [f"{prefix}{axis}{joint}" for prefix in prefixes for joint in range(33) for axis in "xyzv"]
    rows = np.concatenate([poses.reshape(11, -1) for poses in systems.values()], 1)
    return write_csv(f"{stem}.csv", [header, *rows.tolist()])


@pytest.mark.parametrize("write_source", [write_systems_as_json, write_systems_as_table])
def test_mixed_coordinate_systems_are_rejected(write_source):
    assert open_dataset(write_source("data/a", image=BODY)).summary()["coordinates"] == "image"
    assert open_dataset(write_source("data/b", world=WORLD)).summary()["coordinates"] == "world"
    with pytest.raises(InputError, match="has world coordinates, but 'a' has image"):
        read_clips("data")


@pytest.mark.parametrize("write_source", [write_systems_as_json, write_systems_as_table])
def test_coordinates_option_selects_system(write_source):
    file = write_source("a", image=BODY, world=WORLD)
    assert_clips_equal(read_single_clip(file).keypoints[:, 0], BODY)
    assert_clips_equal(read_single_clip(file, coordinates="world").keypoints[:, 0], WORLD)
