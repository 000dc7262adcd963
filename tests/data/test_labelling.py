"""Labels, subjects and splits from directories, names, side tables and options."""

import re
import shlex
import shutil
from itertools import product

import pytest

from gcnsearch import InputError, import_dataset, open_dataset

from data import formats
from data.factories import (
    assert_clips_equal,
    create_body_poses,
    create_pose_rows,
    read_clips,
    write_csv,
    write_file,
)

LONG_POSES = create_body_poses(60, 17, 2, step=0.01)


def write_recordings(*names):
    for seed, name in enumerate(names):
        write_csv(f"data/{name}.csv", create_pose_rows(create_body_poses(4, 17, 2, seed)))
    return "data"


def read_metadata(source, **options):
    return [(clip.label, clip.subject, clip.split) for clip in read_clips(source, **options)]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["run/a", "walk/a"], [("run", None, None), ("walk", None, None)]),
        (["all/0/a", "all/0/b", "all/1/a"], [("0", None, None)] * 2 + [("1", None, None)]),
        (["S01/run/a", "S02/walk/a"], [("run", "S01", None), ("walk", "S02", None)]),
        (["Test/run/a", "train/walk/a"], [("run", None, "test"), ("walk", None, "train")]),
        (["take1/poses", "take2/poses"], [(None, None, None)] * 2),
        (["a", "b"], [(None, None, None)] * 2),
    ],
)
def test_directory_names_provide_metadata(names, expected):
    assert read_metadata(write_recordings(*names)) == expected


def parse_suggested_patterns(error, option="--pattern "):
    """Return each unquoted pattern that `error` suggests after `option`, with its description."""
    suggestions = re.findall(rf"Pass {option}(\S+) if (.*)\.", str(error))
    return [(*shlex.split(pattern), meaning) for pattern, meaning in suggestions]


def write_table(stem, seed):
    write_csv(f"{stem}.csv", create_pose_rows(create_body_poses(4, 17, 2, seed)))


def write_named_clip(stem, seed):
    write_csv(
        f"{stem}.csv",
        [
            [*row, "c0" if index else "clip"]
            for index, row in enumerate(create_pose_rows(create_body_poses(4, 17, 2, seed)))
        ],
    )


def write_frame_files(stem, seed):
    formats.write_openpose(f"{stem}/video", create_body_poses(4, 25, seed=seed)[:, None])


PAIRS = [(label, subject) for label in ("sit", "wave") for subject in ("anna", "bo")]


@pytest.mark.slow
@pytest.mark.parametrize("take_count", [1, 2])
@pytest.mark.parametrize("write_recording", [write_table, write_named_clip, write_frame_files])
@pytest.mark.parametrize("directories", ["{0}/{1}", "{1}/{0}", "{0}/{1}/train"])
def test_ambiguous_directories_error_suggests_working_pattern(
    directories, write_recording, take_count, command
):
    for seed, (pair, take) in enumerate(product(PAIRS, range(take_count))):
        write_recording(f"data/{directories.format(*pair)}/take{take}", seed)
    result = command("import", "data", "--out", "out")
    meanings = {meaning: pattern for pattern, meaning in parse_suggested_patterns(result.err)}
    assert (result.code, len(meanings)) == (2, 2)
    pattern = meanings["the label is 'sit' and the subject is 'anna'"]
    assert command("import", "data", "--out", "out", "--pattern", pattern).code == 0
    assert sorted(record[1:3] for record in open_dataset("out").records) == sorted(PAIRS * take_count)


def test_match_all_pattern_imports_without_labels():
    source = write_recordings(*(f"{label}/{subject}/a" for label, subject in PAIRS))
    assert read_metadata(source, pattern="*") == [(None, None, None)] * 4


def test_unequal_directory_depth_is_reported():
    with pytest.raises(InputError, match="put every file at this depth"):
        read_metadata(write_recordings("sit/anna/a", "sit/anna/b", "sit/bo/a", "wave/a"))


@pytest.mark.parametrize("pattern", ["{label}/{subject}/*.csv", "{label}/{subject}/take*.CSV"])
def test_pattern_accepts_any_format_suffix(pattern):
    write_csv("data/wave/bo/take1.tsv", create_pose_rows(LONG_POSES), "\t")
    assert read_metadata(write_recordings("sit/anna/take1"), pattern=pattern) == [
        ("sit", "anna", None),
        ("wave", "bo", None),
    ]


def test_pattern_matches_clips_named_after_files():
    rows = [
        [*row, "wave_1.csv" if index else "clip"] for index, row in enumerate(create_pose_rows(LONG_POSES))
    ]
    assert read_metadata(write_csv("all_clips.csv", rows), pattern="{label}_*.csv") == [("wave", None, None)]


def test_pattern_matching_file_and_clip_suggests_both_alternatives():
    write_named_clip("data/wave/anna/take1", 0)
    with pytest.raises(InputError, match="in two ways") as error_info:
        read_metadata("data", pattern="{label}/{subject}/*")
    metadata = [
        read_metadata("data", pattern=pattern)
        for pattern, _ in parse_suggested_patterns(error_info.value, "pattern=")
    ]
    assert metadata == [[("wave", "anna", None)], [("anna", "take1", None)]]


def test_pattern_ignores_person_suffix():
    source = write_recordings("wave/anna/take1")
    assert read_metadata(source, pattern="{label}/{subject}/*", each_person=True) == [("wave", "anna", None)]


def test_pattern_extracts_fields_from_file_names():
    source = write_recordings("07_sit_down_1", "08_wave_2")
    assert read_metadata(source, pattern="{subject}_{label}_*") == [
        ("sit_down", "07", None),
        ("wave", "08", None),
    ]
    with pytest.raises(InputError, match="'07_sit_down_1' does not match"):
        read_metadata(source, pattern="{label}/*")
    with pytest.raises(InputError, match="is not a pattern"):
        read_metadata(source, pattern="{lable}_*")


@pytest.mark.parametrize("name", ["{}", "{}.csv", "{}.mp4", "x/{}.csv", "C:\\videos\\{}.mp4"])
def test_side_table_matches_path_suffixes(name):
    rows = [
        ["File", "Action", "Participant", "Set"],
        [name.format("B"), "NA", "007", "test"],
        [name.format("a"), "sit", "1", ""],
    ]
    write_csv("data/labels.csv", rows, ";")
    assert read_metadata(write_recordings("x/a", "x/b")) == [("sit", "1", None), ("NA", "007", "test")]


@pytest.mark.parametrize("source", ["takes.v2", "takes.v2.zip", "takes.v2.tar.gz"])
def test_side_table_is_found_for_archive_or_dotted_directory(source):
    shutil.move(write_recordings("a", "b"), "takes.v2")
    for archive_format in ("zip", "gztar"):
        shutil.make_archive("takes.v2", archive_format, "takes.v2")
    write_csv("takes.v2.labels.csv", [["clip", "label"], ["a", "sit"], ["b", "run"]])
    assert read_metadata(source) == [("sit", None, None), ("run", None, None)]


@pytest.mark.parametrize("table", ["data/Labels.csv", "data/LABELS.CSV", "Data.Labels.csv"])
def test_side_table_name_is_case_insensitive(table, caplog):
    write_csv(table, [["clip", "label"], ["a", "sit"], ["b", "run"]])
    assert read_metadata(write_recordings("a", "b")) == [("sit", None, None), ("run", None, None)]
    assert "Ignoring" not in caplog.text
    assert read_metadata("data/a.csv") == [(None, None, None)]


def test_side_tables_in_subdirectories_are_reported_unused():
    for directory in ("s1", "s2"):
        write_csv(f"data/{directory}/labels.csv", [["clip", "label"], ["a", "sit"]])
    dataset = open_dataset(write_recordings("s1/a", "s2/a"))
    assert ([record.label for record in dataset.records], dataset.skipped) == ([None, None], [])
    assert dataset.notes[0].startswith("Ignoring s1/labels.csv and 1 more like it.")


def test_side_table_supplements_directories_and_reports_unmatched_clips(caplog):
    table = write_csv("data/people.csv", [["clip", "subject"], ["run/a", "ann"], ["gone", "bo"]])
    assert read_metadata(write_recordings("run/a", "walk/a"), labels=table) == [
        ("run", "ann", None),
        ("walk", None, None),
    ]
    assert "does not list 1 of the clips, such as 'walk/a'" in caplog.text
    assert "'gone'" in caplog.text


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["clip", "label"], ["a", "sit"]], "match both 'run/a' and 'walk/a'"),
        ([["clip", "label"], ["c", "sit"]], "names none of the clips"),
        ([["clip", "label"], ["run/a", "sit"], ["run/a", "run"]], "row 3 conflicts"),
        ([["clip", "colour"], ["run/a", "red"]], "has no header that names labels"),
        ([["start", "end", "label"], [0, 1, "sit"]], "its intervals match both"),
        ([["clip", "start", "end", "label"], ["run/a", 3, 1, "sit"]], "row 2: '3' to '1' is not an interval"),
    ],
)
def test_invalid_side_table_error_names_file_and_problem(rows, message):
    with pytest.raises(InputError, match=f"^side.csv: .*{message}"):
        read_metadata(write_recordings("run/a", "walk/a"), labels=write_csv("side.csv", rows))


@pytest.mark.parametrize(
    ("header", "scale", "options"),
    [
        (["start", "end"], 1, {}),
        (["Start (s)", "End (s)"], 0.1, {"fps": 10}),
        (["from", "to"], 0.04, {"fps": 25}),
    ],
)
def test_intervals_cut_long_recording(header, scale, options):
    intervals = [(31, 59, "run"), (5, 20, "sit"), (90, 99, "late")]
    write_csv(
        "day.labels.csv",
        [[*header, "label"], *([start * scale, end * scale, label] for start, end, label in intervals)],
    )
    dataset = import_dataset(write_csv("day.csv", create_pose_rows(LONG_POSES)), "out", **options)
    assert ([record.label for record in dataset.records], len(dataset.skipped)) == (["sit", "run"], 1)
    assert_clips_equal(dataset.keypoints(0)[:, 0], LONG_POSES[5:21])
    assert_clips_equal(dataset.keypoints(1)[:, 0], LONG_POSES[31:])


def test_time_intervals_require_times_or_fps():
    side_table = write_csv("side.csv", [["start", "end", "label"], [0.5, 1, "sit"]])
    rows = create_pose_rows(LONG_POSES)
    with pytest.raises(InputError, match="`fps`"):
        read_clips(write_csv("day.csv", rows), labels=side_table)
    timed = [[*row, (index - 1) / 20 if index else "time"] for index, row in enumerate(rows)]
    assert_clips_equal(
        read_clips(write_csv("day.csv", timed), labels=side_table)[0].keypoints[:, 0], LONG_POSES[10:21]
    )


def test_split_option_resplits_imported_dataset():
    import_dataset(
        write_recordings(*(f"train/s{index}/{label}/a" for index in range(4) for label in "ab")), "first"
    )

    def get_test_subjects(split):
        dataset = import_dataset("first", split, split=split)
        return {dataset.records[index].subject for index in dataset.get_indices("test")}

    assert not open_dataset("first").get_indices("test")
    assert get_test_subjects("subjects=s0,s3") == {"s0", "s3"}
    assert (
        len(get_test_subjects("subject")),
        len(get_test_subjects("test")),
        len(get_test_subjects("train")),
    ) == (1, 4, 0)
    for split, message in (("subjects=s7", "no clip has the subject 's7'"), ("xsub", "no split 'xsub'")):
        with pytest.raises(InputError, match=message):
            get_test_subjects(split)


def test_subject_split_requires_subjects():
    with pytest.raises(InputError, match="has no subject"):
        read_metadata(write_recordings("a", "b"), split="subject")


def test_unrelated_files_are_ignored():
    for name in ("README.txt", "run/._a.csv", "run/~$a.xlsx", ".git/b.csv", "run/a.mp4"):
        write_file(f"data/{name}", "not keypoints")
    dataset = open_dataset(write_recordings("run/a", "walk/a"))
    assert (len(dataset), dataset.skipped) == (2, [])
