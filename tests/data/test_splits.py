from dataclasses import replace

import pytest
from hypothesis import given, settings, strategies as st

from gcnsearch import InputError
from gcnsearch.data.clip import Clip
from gcnsearch.data.splits import Folds, TrainingClips

from data.factories import create_body_poses
from support import create_chain_layout, create_dataset


def create_clip(seed, label, subject=None, split="train"):
    """Return a clip whose keypoints depend only on `seed`."""
    return Clip(str(seed), create_body_poses(2, seed=seed)[:, None], label, subject, split)


def create_folds(clips, seed=0):
    return Folds.from_clips(
        TrainingClips.from_dataset(create_dataset(clips, create_chain_layout(4))), 0.25, seed
    )


def get_field_values(clips, field):
    return {getattr(record, field) for record in clips.records}


BALANCED_CLIPS = [create_clip(index, f"c{index % 3}", f"s{index // 6}") for index in range(48)]


def test_validation_fold_has_disjoint_subjects_and_every_class():
    folds = create_folds(BALANCED_CLIPS)
    assert len(folds.validation_subjects) == 2
    assert get_field_values(folds.train, "subject").isdisjoint(get_field_values(folds.validation, "subject"))
    assert get_field_values(folds.validation, "label") == {"c0", "c1", "c2"}


def test_validation_fold_without_subjects_is_stratified():
    folds = create_folds([replace(clip, subject=None) for clip in BALANCED_CLIPS])
    assert sorted(folds.validation.labels) == [0] * 4 + [1] * 4 + [2] * 4
    assert folds.validation_subjects == []


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.integers(0, 9), st.sampled_from("abc"), st.sampled_from([None, "p", "q", "r"]))),
    st.sampled_from(["train", "validation"]),
    st.integers(0, 9),
)
def test_duplicates_stay_in_one_fold(extra_arguments, split, seed):
    clips = [create_clip(100 + index, "ab"[index % 2]) for index in range(4)]
    for index, arguments in enumerate(extra_arguments):
        clips.append(create_clip(*arguments, split if index % 3 == 0 else "train"))
    folds = create_folds(clips, seed)
    assert get_field_values(folds.train, "digest").isdisjoint(get_field_values(folds.validation, "digest"))
    assert len(folds.train) + len(folds.validation) == len(clips)
    assert get_field_values(folds.train, "label") == {clip.label for clip in clips}


@pytest.mark.parametrize("subject", [f"s{index}" for index in range(8)])
def test_single_clip_class_stays_in_training_fold(subject):
    clips = [replace(clip, split=None) for clip in [*BALANCED_CLIPS, create_clip(99, "rare", subject)]]
    assert "rare" in get_field_values(create_folds(clips).train, "label")


def test_generated_test_split_is_by_subject():
    dataset = create_dataset([replace(clip, split=None) for clip in BALANCED_CLIPS], create_chain_layout(4))
    test_subjects = {dataset.records[index].subject for index in dataset.get_indices("test")}
    training_subjects = {dataset.records[index].subject for index in dataset.get_indices("train")}
    assert (len(test_subjects), len(training_subjects), dataset.has_source_split) == (2, 6, False)


def test_source_validation_split_becomes_validation_fold():
    folds = create_folds(
        [replace(clip, split="validation") for clip in BALANCED_CLIPS[:5]] + BALANCED_CLIPS[5:]
    )
    assert get_field_values(folds.validation, "name") == {"0", "1", "2", "3", "4"}


def test_training_classes_exclude_test_only_class():
    assert create_folds([*BALANCED_CLIPS, create_clip(99, "secret", "s9", "test")]).train.classes == (
        "c0",
        "c1",
        "c2",
    )


@pytest.mark.parametrize(
    ("clips", "message"),
    [
        ([create_clip(0, "a"), create_clip(1, "a")], "only one class"),
        (
            [create_clip(0, None), create_clip(1, None)],
            "(?s)no training clip has a label.*`label` column.*directory.*labels='TABLE.csv'",
        ),
        ([create_clip(0, "a"), create_clip(1, "b")], "too few clips"),
    ],
)
def test_folds_reject_insufficient_data(clips, message):
    with pytest.raises(InputError, match=message):
        create_folds(clips)
