"""Long and wide keypoint tables: accepted variants, number conversion and error messages."""

import random
import re
from dataclasses import replace

import numpy as np
import openpyxl
import pytest

from gcnsearch import InputError, import_dataset, load_layout, open_dataset
from gcnsearch.data.reading.formats.sheets import _CELLS_PER_BLOCK, Sheet

from data.factories import (
    JOINTS,
    LAYOUT,
    assert_clips_equal,
    create_body_poses,
    create_clips,
    create_long_rows,
    create_pose_rows,
    create_wide_rows,
    format_csv_text,
    read_clips,
    read_single_clip,
    write_csv,
    write_file,
)
from support import create_dataset

CLIPS = create_clips()
ROWS = create_long_rows(CLIPS)


def shuffle_table(rows):
    rng = random.Random(0)
    columns = rng.sample(range(len(rows[0])), len(rows[0]))
    return [[row[column] for column in columns] for row in [rows[0], *rng.sample(rows[1:], len(rows) - 1)]]


def map_column(rows, column, transform):
    index = rows[0].index(column)
    return [rows[0], *([*row[:index], transform(row[index]), *row[index + 1 :]] for row in rows[1:])]


def rename_columns(rows, **names):
    return [[names.get(name, name) for name in rows[0]], *rows[1:]]


def use_decimal_commas(rows):
    return [[str(cell).replace(".", ",") for cell in row] for row in rows]


def test_import_command_preserves_long_table_values(command):
    table = write_csv("table.csv", ROWS)
    layout = write_file("body.yaml", LAYOUT)
    summary = command("import", table, "--layout", layout, "--out", "stored", "--json").json
    assert [summary[key] for key in ("clips", "classes", "subjects", "joints", "skipped")] == [6, 2, 3, 4, []]
    dataset = open_dataset("stored")
    for index, clip in enumerate(CLIPS):
        assert dataset.records[index][:3] == (clip.name, clip.label, clip.subject)
        assert_clips_equal(dataset.keypoints(index), clip.keypoints)


TABLE_VARIANTS = {
    "semicolons and decimal commas": format_csv_text(use_decimal_commas(ROWS), ";"),
    "quoted decimal commas": format_csv_text(use_decimal_commas(ROWS)),
    "tabs": format_csv_text(ROWS, "\t"),
    "byte-order mark": "\ufeff" + format_csv_text(ROWS),
    "Windows line ends": format_csv_text(ROWS).replace("\n", "\r\n"),
    "letter case": format_csv_text([[name.upper() for name in ROWS[0]], *ROWS[1:]]),
    "padded headers": format_csv_text([[f" {name}  " for name in ROWS[0]], *ROWS[1:]]),
    "padded cells": format_csv_text(ROWS).replace(",", " , "),
    "units in the header": format_csv_text(rename_columns(ROWS, x="X (mm)", y="Y [mm]")),
    "other names": format_csv_text(rename_columns(ROWS, clip="video_id", joint="LandmarkID", label="Action")),
    "longer names": format_csv_text(rename_columns(ROWS, x="pos_x", y="pos_y", z="pos_z")),
    "title": "Recordings of 3 May, x and y\n\n" + format_csv_text(ROWS),
    "empty rows": format_csv_text([*ROWS[:9], [], [""] * 8, ["  "], *ROWS[9:], [], [""] * 8]),
    "index column": format_csv_text([["", *ROWS[0]], *([n, *row] for n, row in enumerate(ROWS[1:]))]),
    "shuffled": format_csv_text(shuffle_table(ROWS)),
    "one-based": format_csv_text(create_long_rows(CLIPS, first=1)),
    "every fifth frame": format_csv_text(map_column(ROWS, "frame", lambda frame: 100 + 5 * frame)),
    "uneven times": format_csv_text(
        rename_columns(map_column(ROWS, "frame", lambda f: round(f / 30, 3)), frame="time")
    ),
    "milliseconds": format_csv_text(map_column(ROWS, "frame", lambda frame: round(frame * 1000 / 30))),
    "integers as floats": format_csv_text(map_column(map_column(ROWS, "frame", float), "joint", float)),
    "joints by name": format_csv_text(create_long_rows(CLIPS, joints=JOINTS)),
    "alternative joint spellings": format_csv_text(
        create_long_rows(CLIPS, joints=["Hip", "NECK", "Left Hand", "rightHand"])
    ),
    "concatenated files": format_csv_text([*ROWS[:21], ROWS[0], *ROWS[21:]]),
    "duplicate rows": format_csv_text([*ROWS, *ROWS[5:30]]),
    "wide": format_csv_text(create_wide_rows(CLIPS)),
    "wide and shuffled": format_csv_text(shuffle_table(create_wide_rows(CLIPS, "{axis}{index}"))),
    "wide and one-based": format_csv_text(create_wide_rows(CLIPS, "keypoint_{number}_{axis}")),
    "wide with axes first": format_csv_text(
        use_decimal_commas(create_wide_rows(CLIPS, "{axis}.{name}")), ";"
    ),
}


@pytest.mark.parametrize("text", TABLE_VARIANTS.values(), ids=TABLE_VARIANTS)
def test_table_variant_imports_same_dataset(text, layout):
    dataset = import_dataset(write_file("table.csv", text), "out", layout=layout)
    expected = create_dataset(CLIPS, layout)
    assert dataset.fingerprint == expected.fingerprint
    assert dataset.records == expected.records


def test_workbook_reads_all_keypoint_worksheets(layout):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes on the recordings"])
    for title, clips in (("Monday", CLIPS[:2]), ("Tuesday", CLIPS[2:])):
        sheet = workbook.create_sheet(title)
        rows = create_long_rows(clips)
        for row in [["A title"], [], *map_column(map_column(rows, "x", float), "y", float)]:
            sheet.append(row)
    workbook.save("table.xlsx")
    dataset = import_dataset("table.xlsx", "out", layout=layout)
    assert dataset.fingerprint == create_dataset(CLIPS, layout).fingerprint
    assert dataset.records[2].name == "table/Tuesday/clip2"


def test_wide_table_sorts_joint_numbers_naturally():
    poses = create_body_poses(joints=17, channels=2)
    order = sorted(range(1, 35), key=create_pose_rows(poses)[0].__getitem__)
    table = write_csv("t.csv", [[row[column] for column in [0, *order]] for row in create_pose_rows(poses)])
    assert_clips_equal(read_single_clip(table).keypoints[:, 0], poses)


@pytest.mark.parametrize("joints", [["j3", "j1", "j2", "j0"], ["hip (left)", "hip (right)", "a", "A"]])
def test_long_table_maps_unusual_joint_names(joints):
    write_file("layout.yaml", {"joints": joints, "edges": [[0, 1]]})
    rows = [row for row in create_long_rows(CLIPS[:1], joints=joints) if row[2] != joints[2]]
    expected = CLIPS[0].keypoints.copy()
    expected[:, :, 2] = np.nan
    assert_clips_equal(read_single_clip(write_csv("t.csv", rows)).keypoints, expected)


@pytest.mark.parametrize("template", ["{side[0]}h_{axis}{joint}", "{side}_hand_{joint}_{axis}"])
def test_wide_table_merges_two_hands(template):
    hands = create_body_poses(4, 42)
    header = [
        template.format(side=s, joint=j, axis=a) for s in ("right", "left") for j in range(21) for a in "xyz"
    ]
    clip = read_single_clip(write_csv("t.csv", [header, *(map(str, pose.ravel()) for pose in hands)]))
    assert clip.skeleton.layout.name == "hands-42"
    assert_clips_equal(clip.keypoints[:, 0], np.roll(hands, 21, 1))


def test_clip_names_and_labels_remain_text(layout):
    texts = ["NA", "007", "7", "1", "1.0", "null"]
    clips = [replace(clip, name=text, label=text) for clip, text in zip(CLIPS, texts, strict=True)]
    dataset = import_dataset(write_csv("t.csv", create_long_rows(clips)), "out", layout=layout)
    assert sorted(record[:2] for record in dataset.records) == sorted((text,) * 2 for text in texts)


@pytest.mark.parametrize("marker", ["", "NaN", "n/a", "0", None])
def test_missing_frame_markers_read_as_nan(marker, layout):
    rows = [
        [*row[:3], marker, marker, marker, *row[6:]] if row[1] == 2 else row
        for row in create_long_rows(CLIPS[:1])
        if row[1] != 2 or marker is not None
    ]
    expected = CLIPS[0].keypoints.copy()
    expected[2] = np.nan
    assert_clips_equal(read_single_clip(write_csv("t.csv", rows), layout=layout).keypoints, expected)


def test_blank_score_defaults_to_one(layout):
    rows = create_long_rows(CLIPS[:1], ["x", "y", "score"])
    rows[1][5] = ""
    keypoints = read_single_clip(write_csv("t.csv", rows), layout=layout).keypoints
    assert_clips_equal(keypoints[0, 0, 0], [*CLIPS[0].keypoints[0, 0, 0, :2], 1])


def test_joint_without_row_is_missing(layout):
    rows = [row for row in create_long_rows(CLIPS[:1]) if row[2] != 3 and row[1:3] != [1, 0]]
    expected = CLIPS[0].keypoints.copy()
    expected[:, :, 3] = expected[1, :, 0] = np.nan
    assert_clips_equal(read_single_clip(write_csv("t.csv", rows), layout=layout).keypoints, expected)


def test_person_column_preserves_person_order(layout):
    people = np.stack([create_body_poses(seed=n, x_offset=n) * (1 + n) for n in range(3)], 1)
    rows = [["frame", "person", "joint", "x", "y", "score"]]
    rows += [[t, f"p{m}", v, *map(str, people[t, m, v])] for t, m, v in np.ndindex(people.shape[:3])]
    table = write_csv("t.csv", shuffle_table(rows))
    clip = read_single_clip(table, layout=layout)
    assert clip.skeleton.channels == "xys"
    assert_clips_equal(clip.keypoints, people)
    assert_clips_equal(read_single_clip(table, layout=layout, people=1).keypoints, people[:, 2:])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Train", "validation", "TEST"], ["train", "validation", "test"]),
        (["train", "val", "test"], ["train", "validation", "test"]),
        (["train", "", "val"], ["train", "train", "test"]),
    ],
)
def test_split_column_assigns_splits(cells, expected, layout):
    rows = [[*ROWS[0], "split"], *([*row, cells[int(row[0][-1]) % 3]] for row in ROWS[1:])]
    dataset = import_dataset(write_csv("t.csv", rows), "out", layout=layout)
    assert [record.split for record in dataset.records] == expected * 2


def test_subject_label_and_trial_columns_identify_clips(layout):
    rows = rename_columns(map_column(ROWS, "clip", lambda name: 1), clip="trial")
    dataset = import_dataset(write_csv("t.csv", rows), "out", layout=layout)
    assert dataset.fingerprint == create_dataset(CLIPS, layout).fingerprint


def test_frame_labels_cut_recording_into_clips(layout):
    poses = create_body_poses(10, channels=2)
    labels = ["label", *["sit"] * 3, *[""] * 2, *["stand"] * 4, "sit"]
    rows = [[*row, label] for row, label in zip(create_pose_rows(poses), labels, strict=True)]
    clips = read_clips(write_csv("day.csv", rows), layout=layout)
    assert [(clip.name, clip.label) for clip in clips] == [
        ("day@0-2", "sit"),
        ("day@5-8", "stand"),
        ("day@9-9", "sit"),
    ]
    assert_clips_equal(clips[1].keypoints[:, 0], poses[5:9])
    named = write_csv("named.csv", [[*row, "a" if n else "clip"] for n, row in enumerate(rows)])
    with pytest.raises(InputError, match="labels='frames'"):
        read_clips(named, layout=layout)
    assert [clip.label for clip in read_clips(named, layout=layout, labels="frames")] == [
        "sit",
        "stand",
        "sit",
    ]


def test_headerless_table_requires_layout():
    poses = create_body_poses(joints=33, channels=4)
    table = write_csv("t.csv", [map(str, pose.ravel()) for pose in poses])
    with pytest.raises(InputError, match=r"(?s)44 × 3 or 33 × 4.*`layout`"):
        read_clips(table)
    assert_clips_equal(read_single_clip(table, layout="mediapipe-33").keypoints[:, 0], poses)


@pytest.mark.parametrize("name", ["layout.yaml", "table.layout.yaml"])
def test_sidecar_layout_file_is_used(name, caplog):
    write_file("data/layout.yaml", "joints: [a, b]\nedges: [[a, b]]")
    write_file(f"data/{name}", LAYOUT)
    assert open_dataset(write_csv("data/table.csv", ROWS)).layout.joints == tuple(JOINTS)
    assert "layout file" in caplog.text


@pytest.mark.parametrize(("name", "by_name"), [("coco-17", False), ("ntu-25", True), ("body-25", True)])
def test_builtin_layout_is_identified_and_logged(name, by_name, caplog):
    layout = load_layout(name)
    clips = create_clips(joints=len(layout))
    dataset = open_dataset(
        write_csv("t.csv", shuffle_table(create_long_rows(clips, joints=by_name and layout.joints)))
    )
    assert dataset.layout == layout
    assert_clips_equal(dataset.keypoints(1), clips[1].keypoints)
    assert caplog.text.count(name) == 1


@pytest.mark.parametrize(
    ("joints", "choices"), [(25, "--layout ntu-25 or --layout body-25"), (4, "layout.yaml")]
)
def test_unidentified_layout_error_lists_choices(joints, choices, command):
    result = command(
        "import", write_csv("t.csv", create_long_rows(create_clips(joints=joints))), "--out", "out"
    )
    assert result.code == 2
    assert choices in result.err


def write_multi_block_table(first_cell, middle_cell, last_cells, separator=";"):
    """Write a wide table whose first and last rows are converted in different blocks."""
    header = ["frame", *(f"{axis}{joint}" for joint in range(17) for axis in "xy")]
    row_count = _CELLS_PER_BLOCK // len(header) + 1
    rows = [[frame, first_cell, *[middle_cell] * 33] for frame in range(row_count)]
    return write_csv("t.csv", [header, *rows, [row_count, *last_cells * 17]], separator)


@pytest.mark.parametrize("separator", ";,")
def test_decimal_comma_in_first_block_applies_to_last_block(separator):
    table = write_multi_block_table("0,5", "2,25", ["980", "1,250"], separator)
    assert read_single_clip(table).keypoints[-1, 0, 0].tolist() == [980, 1.25]


def test_decimal_comma_in_last_block_applies_to_first_block():
    table = write_multi_block_table("1,250", "980", ["0,5", "2,25"])
    assert read_single_clip(table).keypoints[0, 0, 0].tolist() == [1.25, 980]


@pytest.mark.parametrize("other_cell", ["0.5", "980"])
def test_possible_thousands_separator_is_rejected_across_blocks(other_cell):
    with pytest.raises(InputError, match="column x0: '1,250' is not a number"):
        read_clips(write_multi_block_table(other_cell, other_cell, ["1,250", "2,500"]))


@pytest.mark.parametrize("separator", ";,")
@pytest.mark.parametrize(
    ("cell", "expected"),
    [("−2.5", -2.5), ("+2.5e1", 25), ("2.5\u00a0", 2.5), ("2.5\n", 2.5), ("NULL", np.nan), ("n/A ", np.nan)],
)
def test_number_spellings_convert_with_either_decimal_mark(cell, expected, separator):
    rows = [["x", "y"], [cell, "0.5"], ["", "1.5"]]
    table = write_csv("t.csv", use_decimal_commas(rows) if separator == ";" else rows, separator)
    cells = Sheet(table, rows[0], 1, separator).read_cells({}, [0, 1])
    np.testing.assert_array_equal(cells.numbers, [[expected, 0.5], [np.nan, 1.5]])


def format_table_with_cell(row_number, column, value):
    rows = [list(cells) for cells in ROWS]
    rows[row_number - 1][ROWS[0].index(column)] = value
    return format_csv_text(rows)


INVALID_TABLES = {
    "row 7, column y: 'about 2' is not a number": format_table_with_cell(7, "y", "about 2"),
    "row 3, column x: '1,234' is not a number": format_table_with_cell(3, "x", "1,234"),
    "row 4: the frame 'x' is not a number": format_table_with_cell(4, "frame", "x"),
    "row 4 has no frame": format_table_with_cell(4, "frame", ""),
    "row 4 has no clip": format_table_with_cell(4, "clip", ""),
    "row 4 has no joint": format_table_with_cell(4, "joint", ""),
    "there is no joint 9": format_table_with_cell(4, "joint", 9),
    "there is no joint -1": format_table_with_cell(4, "joint", -1),
    "the frames jump from 4 to 1000000000": format_table_with_cell(4, "frame", 10**9),
    "'clip0' has more than one label: 'run' in row 4 and 'walk' in row 2": format_table_with_cell(
        4, "label", "run"
    ),
    "'clip0' has more than one subject": format_table_with_cell(4, "subject", "s9"),
    "different values for the same joint in frame 0 of the clip 'clip0'": format_table_with_cell(
        4, "joint", 1
    ),
    "has no joint 'lft_hand'\n  Did you mean 'left_hand'": format_csv_text(
        create_long_rows(CLIPS, joints=JOINTS)
    ).replace("left", "lft", 1),
    "has 3 joints, but the layout four has 4": format_csv_text(create_long_rows(create_clips(joints=3))),
    "row 181 has 5 cells, but the header has 8\n  The file may be truncated": format_csv_text(ROWS)[:-16],
    "row 2 has 11 cells": format_csv_text(ROWS).replace(".", ","),
    "it starts with: clip,frame,joint,x,height": format_csv_text(rename_columns(ROWS, y="height")),
    "no `frame` column": format_csv_text(rename_columns(ROWS, frame="when")),
    "two columns are named 'x'": format_csv_text(rename_columns(ROWS, z="X")),
    "'s0' is not a split": format_csv_text(rename_columns(ROWS, subject="split")),
    "row 47 holds totals": format_csv_text([*create_wide_rows(CLIPS), ["Total", 99, "", "", *[1] * 12]]),
    "row 3, column x: '1,250' is not": "frame;joint;x;y\n0;0;980;1\n0;1;1,250;1",
    "'neck_x' has no z column": format_csv_text(rename_columns(create_wide_rows(CLIPS), neck_z="neck_depth")),
    "has a header but no rows": format_csv_text(ROWS[:1]),
    "is empty": "",
    "is not UTF-8": format_table_with_cell(2, "label", "café").encode("cp1252"),
    "not UTF-8 text": format_csv_text(ROWS).encode("utf-16"),
    "`clip` column": format_csv_text([row[1:2] + row[4:] for row in create_wide_rows(CLIPS)]),
}


@pytest.mark.parametrize("message", INVALID_TABLES)
def test_invalid_table_raises_and_stores_nothing(message, layout, tmp_path):
    with pytest.raises(InputError, match=r"(?s)^t\.csv: .*" + re.escape(message)):
        import_dataset(write_file("t.csv", INVALID_TABLES[message]), "sets/out", layout=layout)
    assert not list(tmp_path.glob("sets/*"))
