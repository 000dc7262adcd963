"""NW-UCLA and UTD-MHAD."""

import json
import tarfile
from collections import Counter
from pathlib import Path

import pytest
from scipy.io import loadmat, savemat

from gcnsearch import InputError, import_dataset, open_dataset

from data.factories import assert_clips_equal, create_body_poses, write_file
from support import SHARED, needs_shared

COUNT_KEYS = ("clips", "classes", "subjects", "joints", "training_clips", "test_clips", "leaked_test_clips")


def open_shared_archive(name):
    with tarfile.open(SHARED / "data" / name) as archive:
        archive.extractall("source", filter="data")
    return open_dataset("source")


def find_clip_index(dataset, name):
    return [record.name for record in dataset.records].index(name)


@pytest.mark.slow
@needs_shared
def test_nw_ucla_has_95_leaked_of_464_test_clips():
    dataset = open_shared_archive("nw_ucla.tar.xz")
    assert [dataset.summary()[key] for key in COUNT_KEYS] == [1484, 10, 10, 20, 1020, 464, 95]
    leaks = Counter(dataset.records[index].label for index in dataset.leaked_test_indices)
    assert leaks == {"pick up with two hands": 50, "drop trash": 45}
    for name in ("a02_s09_e04_v02", "a08_s01_e00_v03"):  # the first has one frame
        document = json.loads(Path(f"source/all_sqe/{name}.json").read_text())
        index = find_clip_index(dataset, name)
        assert_clips_equal(dataset.keypoints(index)[:, 0], document["skeletons"])
        assert dataset.classes.index(dataset.records[index].label) == int(document["label"]) - 1


@pytest.mark.slow
@needs_shared
def test_utd_mhad_test_split_has_even_subjects():
    dataset = open_shared_archive("utd_mhad_skeleton.tar.xz")
    assert [dataset.summary()[key] for key in COUNT_KEYS] == [861, 27, 8, 20, 431, 430, 0]
    index = find_clip_index(dataset, "a27_s2_t1")
    assert dataset.records[index][1:4] == ("squat", "2", "test")
    values = loadmat("source/Skeleton/a27_s2_t1_skeleton.mat")["d_skel"]
    assert_clips_equal(dataset.keypoints(index)[:, 0], values.transpose(2, 0, 1))


def write_ucla_files(file_count):
    return [
        write_file(
            f"all_sqe/a01_s{subject:02}_e00_v01.json",
            {"skeletons": create_body_poses(3, 20, seed=subject).tolist()},
        )
        for subject in range(file_count)
    ]


def test_reimport_preserves_published_class_order():
    for action in (1, 3, 8):
        write_file(
            f"all_sqe/a{action:02}_s01_e00_v01.json",
            {"skeletons": create_body_poses(3, 20, seed=action).tolist()},
        )
    import_dataset("all_sqe", "first")
    reimported = import_dataset("first", "second", split="test")
    assert reimported.classes == ("pick up with one hand", "drop trash", "donning")


def test_empty_and_truncated_files_are_skipped_and_listed():
    files = write_ucla_files(30)
    write_file(files[0], "")
    write_file(files[7], files[7].read_bytes()[:200])
    dataset = import_dataset("all_sqe", "out")
    assert len(dataset) == 28
    assert [(file, reason[:14]) for file, reason in dataset.skipped] == [
        (str(files[0]), "is empty"),
        (str(files[7]), "not valid JSON"),
    ]


def test_many_invalid_files_abort_import_without_output(tmp_path):
    for file in write_ucla_files(30)[10:20]:
        write_file(file, file.read_bytes()[:200])
    with pytest.raises(
        InputError, match=r"(?s)cannot be read.*a01_s10_e00_v01.json: not valid JSON.*truncated"
    ):
        import_dataset("all_sqe", "out")
    assert [path.name for path in tmp_path.iterdir()] == ["all_sqe"]


def test_matlab_single_frame_is_read_and_truncated_file_is_skipped():
    pose = create_body_poses(1, 20)
    for trial in (1, 2, 3):
        savemat(f"a1_s1_t{trial}_skeleton.mat", {"d_skel": pose[0] * trial})
    write_file("a1_s1_t3_skeleton.mat", Path("a1_s1_t3_skeleton.mat").read_bytes()[:200])
    savemat("a1_s1_t2_skeleton.mat", {"other": [1], "d_skel": 2 * pose[0]}, do_compression=True)
    dataset = open_dataset(".")
    assert_clips_equal(dataset.keypoints(1)[:, 0], 2 * pose)
    assert_clips_equal(dataset.keypoints(0)[:, 0], pose)
    assert (len(dataset), [file for file, _ in dataset.skipped]) == (2, ["a1_s1_t3_skeleton.mat"])
