"""Subjects, overlapping windows and near copies stay in one split, or are reported if the source separates them."""

import json
from pathlib import Path

import numpy as np
import pytest

import gcnsearch
from gcnsearch import Dataset, InputError, import_dataset, open_dataset
from gcnsearch.data.splits import Folds, TrainingClips

from data.factories import create_pose_rows, write_csv
from support import write_space


def generate_motion(seed, frame_count=12):
    rng = np.random.default_rng(seed)
    return rng.uniform(100, 400, (17, 2)) + rng.normal(0, 2, (frame_count, 17, 2)).cumsum(0)


def create_dataset(clips, labels=None, **columns):
    return Dataset.from_arrays(
        clips, labels or ["ab"[index // 2 % 2] for index in range(len(clips))], **columns
    )


def get_clip_index(record):
    return int(record.name.removeprefix("clip_"))


def assert_splits_disjoint(dataset, get_key):
    """Assert that no key is on both sides of the test split, or of any validation fold."""
    partitions = [
        [[dataset.records[index] for index in dataset.get_indices(split)] for split in ("train", "test")]
    ]
    for fold_index in range(4):
        folds = Folds.from_clips(TrainingClips.from_dataset(dataset), 0.25, 0, fold_index)
        partitions.append([folds.train.records, folds.validation.records])
    for training_records, held_out_records in partitions:
        assert training_records
        assert held_out_records
        assert {*map(get_key, training_records)}.isdisjoint(map(get_key, held_out_records))


@pytest.mark.slow
@pytest.mark.parametrize("each_person", [False, True])
def test_overlapping_intervals_stay_in_one_split(each_person):
    for index in range(8):
        header, *rows = create_pose_rows(generate_motion(index, 50))
        other_rows = create_pose_rows(generate_motion(index + 50, 50) + 500)[1:]
        write_csv(
            f"data/r{index}.csv",
            [header, *(row for pair in zip(rows, other_rows, strict=True) for row in pair)],
        )
    intervals = [
        [f"r{index}", start, start + 34, "ab"[index % 2]] for index in range(8) for start in (0, 4, 8)
    ]
    table = write_csv("table.csv", [["file", "start", "end", "label"], *intervals])
    dataset = import_dataset("data", "out", labels=table, each_person=each_person)
    assert len(dataset) == 24 * (1 + each_person)
    assert_splits_disjoint(dataset, lambda record: record.name[:2])


def test_consecutive_intervals_of_one_recording_can_be_split():
    rows = [[10 * index, 10 * index + 10, "ab"[index % 2]] for index in range(8)]
    table = write_csv("table.csv", [["start", "end", "label"], *rows])
    dataset = import_dataset(
        write_csv("day.csv", create_pose_rows(generate_motion(0, 90))), "out", labels=table
    )
    assert (len(dataset.get_indices("test")), dataset.leaked_test_indices) == (2, frozenset())


def test_precut_overlapping_windows_stay_in_one_split():
    windows = [(index, start) for index in range(12) for start in (0, 9)]
    clips = [generate_motion(index, 21)[start : start + 12] for index, start in windows]
    assert_splits_disjoint(create_dataset(clips), lambda record: get_clip_index(record) // 2)


def test_only_windows_overlapping_training_clips_are_leaks():
    clips = [generate_motion(0, 70)[start : start + 12] for start in range(0, 48, 6)]
    assert create_dataset(clips, splits=["train"] * 5 + ["test"] * 3).leaked_test_indices == {5}


COPY_TRANSFORMS = {
    "two decimals": lambda clip: clip.round(2),
    "integer pixels": lambda clip: clip.round(),
    "truncated": np.floor,
    "float16": lambda clip: clip.astype(np.float16),
    "jitter": lambda clip: clip + np.random.default_rng(0).normal(0, 0.05, clip.shape),
}


@pytest.mark.parametrize("transform", COPY_TRANSFORMS.values(), ids=COPY_TRANSFORMS)
def test_near_copies_stay_in_one_split_and_leak_across_source_split(transform):
    clips = [
        clip
        for seed in range(16)
        for clip in (generate_motion(seed).round(4), transform(generate_motion(seed)))
    ]
    assert_splits_disjoint(create_dataset(clips), lambda record: get_clip_index(record) // 2)
    assert create_dataset(clips, splits=["train", "test"] * 16).summary()["leaked_test_clips"] == 16


@pytest.mark.parametrize("noise", [0.02, 0.002])
def test_repetitions_with_independent_noise_are_not_copies(noise):
    rng = np.random.default_rng(0)
    movement = rng.uniform(1, 2, (17, 2)) + 0.5 * np.sin(
        np.arange(16)[:, None, None] + rng.uniform(0, 6, (17, 2))
    )
    clips = [movement + rng.normal(0, noise, movement.shape) for _ in range(16)]
    assert not create_dataset(clips, splits=["train", "test"] * 8).leaked_test_indices


def test_clips_far_from_the_origin_are_not_copies():
    clips = [generate_motion(seed) / 400 + 1000 for seed in range(8)]
    assert not create_dataset(clips, splits=["train", "test"] * 4).leaked_test_indices


@pytest.mark.parametrize("frames", [[0, 0, 0], [0, 1, 2, 3]])
def test_common_first_frames_do_not_relate_clips(frames):
    clips = [np.concatenate([generate_motion(99)[frames], generate_motion(seed)]) for seed in range(8)]
    assert not create_dataset(clips, splits=["train", "test"] * 4).leaked_test_indices


@pytest.mark.parametrize(
    "spellings", [("carl{}", "Carl{}"), ("S0{}", "s {}"), ("00{}", "{}"), ("{}.0", "{}")]
)
def test_subject_spellings_are_merged(spellings):
    subjects = [spellings[index % 2].format(index // 4 + 1) for index in range(24)]
    dataset = create_dataset([*map(generate_motion, range(24))], subjects=subjects)
    assert dataset.summary()["subjects"] == 6
    assert "are merged" in " ".join(dataset.notes)
    assert_splits_disjoint(dataset, lambda record: get_clip_index(record) // 4)


def test_subject_with_unique_class_stays_in_one_split():
    labels = [
        f"unique{index // 4}" if index < 12 and index % 4 == 0 else "ab"[index % 2] for index in range(24)
    ]
    subjects = [index // 4 for index in range(24)]
    dataset = create_dataset([*map(generate_motion, range(24))], labels, subjects=subjects)
    assert_splits_disjoint(dataset, lambda record: record.subject)


def test_missing_subject_error_names_clips():
    with pytest.raises(InputError, match=r"2 of 8 labelled clips have no subject.*'clip_1', 'clip_6'"):
        create_dataset([*map(generate_motion, range(8))], subjects=["p", "", "p", "p", "q", "q", "NaN", "q"])


@pytest.mark.slow
def test_source_split_is_kept_and_results_report_subject_overlap(command, tmp_path):
    clips = np.array([*map(generate_motion, range(8)), generate_motion(0).round(2)])
    splits = ["train", "test"] * 4 + ["test"]
    np.savez("data.npz", x=clips, y=[*"aabbaabba"], subjects=[*"ppppqqqqp"], splits=splits)
    dataset = import_dataset("data.npz", "data")
    assert [record.split for record in dataset.records] == splits
    assert dataset.summary()["test_subjects_in_training"] == ["p", "q"]
    training = gcnsearch.retrain(write_space(tmp_path), data="data", out="model")
    assert training.summary()["test_subjects_in_training"] == ["p", "q"]
    assert training.summary()["test_leaked_clips"] == 1
    assert "also trained" in command("evaluate", "model").out
    comparison = gcnsearch.compare("space.yaml", data="data", seeds=1, test=True, executor="inline")
    assert "also trained on 2" in comparison.details["verdict"]
    assert "also trained" in Path("model/report.html").read_text()


def test_index_without_groups_keeps_split_and_reports_leaks():
    clips = np.array([generate_motion(index // 2).round(2 + 2 * (index % 2)) for index in range(8)])
    np.savez("data.npz", x=clips, y=[*"aabbaabb"], splits=["train", "test"] * 4)
    import_dataset("data.npz", "data")
    index = json.loads(Path("data/dataset.json").read_text())
    del index["groups"], index["read_settings"]
    Path("data/dataset.json").write_text(json.dumps(index))
    assert open_dataset("data").leaked_test_indices == {1, 3, 5, 7}
