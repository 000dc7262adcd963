"""Side tables: matching of rows to clips, and the units of intervals."""

import numpy as np
import pytest

from gcnsearch import InputError, import_dataset

from data import formats
from data.factories import (
    assert_clips_equal,
    create_body_poses,
    create_pose_rows,
    read_clips,
    write_csv,
    write_file,
)

POSES = create_body_poses(150, 33, 4, step=0.001)


def import_labels(recordings, rows, source="data"):
    for seed, name in enumerate(recordings):
        write_csv(f"data/{name}.csv", create_pose_rows(create_body_poses(4, 17, 2, seed)))
    table = write_csv("table.csv", [["file", "label"], *rows.items()])
    dataset = import_dataset(source, "out", labels=table)
    return {record.name: record.label for record in dataset.records}, " ".join(dataset.notes)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ({"mon/anna/t1.csv": "x", "mon/anna/t2.csv": "y"}, {"mon/anna/t2": "y", "tue/anna/t1": None}),
        ({"mon/anna/t1.mp4": "x", "tue/anna/t2.mp4": "y"}, {"tue/anna/t1": None, "tue/anna/t2": "y"}),
        ({"mon/t1": "x", "tue/t2": "y"}, {"t1": None, "tue/t2": "y"}),
        ({"t1": "x", "t2": "y"}, {"old/t1": None, "t1": "x", "old/t2": "y"}),
        ({"t1": "x", "old/t1": "y"}, {"old/t1": "y", "t1": "x"}),
        ({"t.1": "x", "t.2": "y"}, {"t": None, "t.2": "y"}),
        ({"mon/t1.csv": "x", "mon/t2.csv": "y"}, {"mon/t1": "x", "mon/t2": "y", "tue/t3": None}),
        ({"D:\\v\\mon\\t1.MP4": "x", "D:\\v\\tue\\t2.mp4": "y"}, {"mon/t1": "x", "mon/t2": None}),
        ({"./data/a/t1.csv": "x", "./data/b/t1.csv": "y"}, {"a/t1": "x", "b/t1": "y"}),
        ({"videos/wave/t1.mp4": "x", "videos/sit/t2.mp4": "y"}, {"t1": "x", "t2": "y"}),
        ({"train/a/t1.c3d": "x", "test/b/t1.3gp": "y"}, {"a/t1": "x", "b/t1": "y"}),
        ({"../data/mon/t1.csv": "x", "m1.mp4": "y"}, {"mon/t1": "x", "m1DLC_resnet50_1000": "y"}),
        ({"videos/t1.mp4": "x", "videos/t2.mp4": "y"}, {"poses/t1": "x", "poses/t2": "y"}),
    ],
)
def test_row_labels_only_matching_clip(rows, expected):
    assert import_labels(expected, rows)[0] == expected


def test_notes_list_unmatched_rows_and_clips():
    _, notes = import_labels(["mon/t2", "tue/t1"], {"mon/t1.csv": "x", "mon/t2.csv": "y"})
    assert "not read: 'mon/t1.csv'" in notes
    assert "'tue/t1'" in notes


def test_rows_match_relative_to_source_directory():
    labels, _ = import_labels(["tue/t1", "tue/t2"], {"mon/t1": "x", "mon/t2": "x", "tue/t2": "y"}, "data/tue")
    assert labels == {"t1": None, "t2": "y"}


@pytest.mark.parametrize("extension", ["csv", "mp4"])
def test_rows_of_other_directory_match_no_clip(extension):
    with pytest.raises(InputError, match="names none of the clips"):
        import_labels(["tue/anna/t1"], {f"mon/anna/t1.{extension}": "x"})


def test_file_row_labels_all_clips_in_file():
    for name in "ab":
        rows = create_pose_rows(create_body_poses(4, 17, 2, ord(name)))
        write_csv(
            f"data/{name}.csv",
            [[*row, f"c{index % 2}" if index else "clip"] for index, row in enumerate(rows)],
        )
    table = write_csv("table.csv", [["file", "label"], ["a.csv", "x"], ["b.csv", "y"]])
    assert [clip.label for clip in read_clips("data", labels=table)] == ["x", "x", "y", "y"]


def write_timed_json(key, scale):
    frames = [
        {key: round(frame * scale / 30, 6), "pose_landmarks": formats.format_landmarks(pose)}
        for frame, pose in enumerate(POSES)
    ]
    return write_file("pose.json", frames)


def write_timed_table(key, scale):
    rows = create_pose_rows(POSES[..., :2])
    return write_csv(
        "pose.csv", [[(index - 1) * scale / 30 if index else key, *row[1:]] for index, row in enumerate(rows)]
    )


@pytest.mark.slow
@pytest.mark.parametrize("write_recording", [write_timed_json, write_timed_table])
@pytest.mark.parametrize(
    ("key", "scale"), [("timestamp_ms", 1e3), ("timestamp", 1e3), ("timestamp_us", 1e6), ("time", 1)]
)
@pytest.mark.parametrize(
    "interval",
    [
        {"start_time": 1, "end_time": 4},
        {"start_ms": 1000, "end_ms": 4000},
        {"Start (ms)": 1000, "End (ms)": 4000},
        {"start_s": 1, "end_s": 4},
    ],
)
def test_interval_and_recording_units_may_differ(write_recording, key, scale, interval):
    table = write_csv("table.csv", [[*interval, "label"], [*interval.values(), "wave"]])
    (clip,) = read_clips(write_recording(key, scale), labels=table)
    assert_clips_equal(clip.keypoints[:, 0, :, :2], POSES[30:121, :, :2])
    np.testing.assert_allclose(clip.times[[0, -1]], [1, 4], atol=1e-5)


def test_unitless_interval_uses_recording_unit():
    table = write_csv("table.csv", [["start_time", "end_time", "label"], [1000, 4000, "wave"]])
    assert len(read_clips(write_timed_json("timestamp_ms", 1000), labels=table)[0].keypoints) == 91
    with pytest.raises(InputError, match=r"(?s)an interval ends at 4000.*start_ms"):
        read_clips(write_timed_json("time", 1), labels=table)


def test_fps_converts_frame_intervals_for_timed_recording():
    table = write_csv("table.csv", [["start_frame", "end_frame", "label"], [30, 120, "wave"]])
    assert len(read_clips(write_timed_json("time", 1), labels=table, fps=30)[0].keypoints) == 91


def test_thousands_separator_requires_frame_column_name():
    recording = write_csv("day.csv", create_pose_rows(create_body_poses(1300, 17, 2)))
    rows = [["1,100", "1,165", "wave"], ["1,200", "1,290", "sit"]]
    with pytest.raises(InputError, match="'1,100' is ambiguous"):
        read_clips(recording, labels=write_csv("table.csv", [["start", "end", "label"], *rows]))
    table = write_csv("table.csv", [["start_frame", "end_frame", "label"], *rows])
    assert [len(clip.keypoints) for clip in read_clips(recording, labels=table)] == [66, 91]


@pytest.mark.parametrize("mark", ",.")
def test_frame_column_with_thousands_separator_keeps_order(mark):
    poses = create_body_poses(6, 17, 2)
    header, *rows = create_pose_rows(poses)
    table = write_csv(
        "t.csv", [header, *([f"{997 + row[0]:,}".replace(",", mark), *row[1:]] for row in rows)]
    )
    assert_clips_equal(read_clips(table)[0].keypoints[:, 0], poses)


@pytest.mark.parametrize("has_header", [True, False])
@pytest.mark.parametrize("first_blank", [0, 5])
def test_separator_rows_are_missing_frames(has_header, first_blank):
    poses = create_body_poses(30, 17, 2)
    header, *rows = (row[1:] for row in create_pose_rows(poses))
    rows[first_blank : first_blank + 3] = [[""] * 34] * 3
    table = write_csv("table.csv", [["start", "end", "label"], [15, 24, "sit"]])
    recording = write_csv("day.csv", [header] * has_header + rows)
    dataset = import_dataset(recording, "out", labels=table, layout="coco-17")
    assert_clips_equal(dataset.keypoints(0)[:, 0], poses[15:25])
    assert "missing frame" in " ".join(dataset.notes)


def test_separator_row_between_clips_is_not_a_frame():
    header, *rows = (row[1:] for row in create_pose_rows(create_body_poses(6, 17, 2)))
    rows = [[*row, "ab"[index // 3]] for index, row in enumerate(rows)]
    table = write_csv("t.csv", [[*header, "clip"], *rows[:3], [""] * 35, *rows[3:5], [""] * 35, rows[5]])
    assert [clip.frame_numbers.tolist() for clip in read_clips(table)] == [[0, 1, 2], [0, 1, 2, 3]]


def test_null_frame_preserves_other_frame_numbers():
    frames = [
        {"frame": 100 + frame, "landmarks": formats.format_landmarks(pose)}
        for frame, pose in enumerate(POSES[:4])
    ]
    frames[1] = None
    assert read_clips(write_file("a.json", frames))[0].frame_numbers.tolist() == [100, 101, 102, 103]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["start", "end"], [0, 3000]], "an interval ends at 3000"),
        ([["start_s", "end_ms"], [0, 3000]], "different units"),
        ([["start", "end"], [990, "1.100"]], "'1.100' is ambiguous"),
    ],
)
def test_interval_with_ambiguous_unit_is_rejected(rows, message):
    table = write_csv("table.csv", [[*row, "label"] for row in rows])
    with pytest.raises(InputError, match=message):
        read_clips(write_csv("day.csv", create_pose_rows(create_body_poses(60, 17, 2))), labels=table)


def test_semicolon_table_times_use_decimal_commas():
    header, *rows = create_pose_rows(create_body_poses(4, 17, 2))
    rows = [[f"{1 + frame / 25:.3f}", *values] for frame, *values in rows]
    table = write_csv(
        "t.csv", [["time", *header[1:]], *([cell.replace(".", ",") for cell in row] for row in rows)], ";"
    )
    np.testing.assert_allclose(read_clips(table)[0].times, [1, 1.04, 1.08, 1.12])
