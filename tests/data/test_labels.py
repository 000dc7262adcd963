"""Label validation, and ambiguous name patterns."""

import numpy as np
import pytest

from gcnsearch import Dataset, InputError, import_dataset

from data.factories import create_body_poses, create_pose_rows, write_csv


def create_dataset(labels):
    return Dataset.from_arrays([create_body_poses(4, 17, 2, seed) for seed in range(len(labels))], labels)


@pytest.mark.parametrize(
    "format_score", [float, "{:.1f}".format, lambda score: f"{score:.2f}".replace(".", ",")]
)
def test_continuous_labels_are_rejected(format_score):
    with pytest.raises(InputError, match="continuous scores"):
        create_dataset([*map(format_score, np.random.default_rng(0).uniform(0, 10, 48))])


def test_few_fractional_labels_are_classes():
    assert create_dataset([0.5, 1, 1.5, 2, 2.5] * 3).classes == ("0.5", "1", "1.5", "2", "2.5")


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([0, 1, -1], ["0", "1", None]),
        (["0.0", "1.0", "-1.0"], ["0.0", "1.0", None]),
        (["0", "nan", "-1"], ["0", None, None]),
        ([1, -1], ["1", "-1"]),
        (["0", "wave", "-1"], ["0", "wave", "-1"]),
    ],
)
def test_minus_one_is_unlabelled_only_among_zero_based_integers(labels, expected):
    assert [record.label for record in create_dataset(labels).records] == expected


@pytest.mark.parametrize("variant", ["sit-down", "Sit_down", "sit down.", "sitdown"])
def test_similar_labels_add_note(variant):
    dataset = create_dataset(["sit_down", variant, "-1", "1"])
    assert len(dataset.classes) == 4
    assert dataset.notes[-1].endswith(f"separate classes: 'sit_down' and '{variant}'.")


def import_named_files(names, pattern):
    for seed, name in enumerate(names):
        write_csv(f"data/{name}.csv", create_pose_rows(create_body_poses(4, 17, 2, seed)))
    return import_dataset("data", "out", pattern=pattern)


def test_pattern_is_rejected_if_ambiguous_about_numeric_subject():
    names = ["fall_1_left_side", "non_fall_2_walk"]
    with pytest.raises(InputError, match="is ambiguous for 'fall_1_left_side'"):
        import_named_files(names, "{label}_{subject}_*")
    dataset = import_named_files(names, "{label}_{subject:d}_*")
    assert [record[1:3] for record in dataset.records] == [("fall", "1"), ("non_fall", "2")]


def test_ambiguous_pattern_without_numeric_subject_adds_note():
    dataset = import_named_files(["sit_down_anna_1", "wave_bo_1"], "{label}_{subject}_*")
    assert [record[1:3] for record in dataset.records] == [("sit_down", "anna"), ("wave", "bo")]
    assert "ambiguous for 1 clips" in " ".join(dataset.notes)


def test_many_one_decimal_labels_are_rejected():
    with pytest.raises(InputError, match="continuous scores"):
        create_dataset([f"{index % 80 / 10}" for index in range(320)] + ["N/A"])
