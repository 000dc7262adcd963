"""Verdicts use clips that no search has seen, and count a repeated fold or clip once."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import gcnsearch
from gcnsearch import InputError
from gcnsearch.data.splits import Clips, TrainingClips
from gcnsearch.evaluation.sampling_error import ValidationSets
from gcnsearch.search.evaluators.trained import TrainingJob
from gcnsearch.search.jobs import WorkerContext
from gcnsearch.search.paired_difference import PairedDifference
from gcnsearch.search.repeated_training import RepeatedResults
from gcnsearch.search.trial import TrialResult
from gcnsearch.storage.run_directory import RunDirectory

from support import (
    MIXTURE,
    create_chain_layout,
    create_dataset,
    create_small_clips,
    create_small_dataset,
    write_space,
)

CLIP_COUNT = 100
SHORT_SCHEDULES = {"finalists": 2, "finalist_epochs": 0.3, "inherited_epochs": 0, "shared_epochs": 0.5}


@pytest.fixture
def space(tmp_path):
    return write_space(tmp_path, MIXTURE)


def run_search(space, clips, overrides=None, **options):
    overrides = SHORT_SCHEDULES | (overrides or {})
    return gcnsearch.run(
        space,
        data=create_dataset(clips, create_chain_layout(5)),
        executor="inline",
        overrides=overrides,
        **options,
    )


def mark_validation_subject(clips):
    return [replace(clip, split="val") if clip.subject == "0" else clip for clip in clips]


@pytest.mark.slow
@pytest.mark.parametrize(
    "clips",
    [
        *(create_small_clips(subjects=count + 1, takes=2) for count in (4, 8, 12)),
        [replace(clip, subject=None) for clip in create_small_clips()],
        mark_validation_subject(create_small_clips()),
    ],
    ids=["4 subjects", "8 subjects", "12 subjects", "no subjects", "marked validation"],
)
def test_verdict_clips_are_not_read_before_the_verdict(space, monkeypatch, clips):
    clips_read = set()
    verdict_splits = []
    read_batch = Clips.load_batch
    warm_up = TrainingJob.warm_up

    def record_batch(self, rows):
        if not verdict_splits:
            clips_read.update(self.records[row] for row in rows)
        return read_batch(self, rows)

    def record_verdict_job(job, worker_context):
        if job.held_out is not None:
            verdict_splits.append([set(part.records) for part in job.get_clips(worker_context)])
        warm_up(job, worker_context)

    monkeypatch.setattr(Clips, "load_batch", record_batch)
    monkeypatch.setattr(TrainingJob, "warm_up", record_verdict_job)
    control = run_search(space, clips, control=True).details["control"]

    training_clips, reserved_clips = verdict_splits[0]
    assert len(reserved_clips) == control["reserved_clips"] >= 6
    assert clips_read == training_clips
    assert not reserved_clips & clips_read
    assert {record.split for record in reserved_clips} == {"train"}
    assert not {*control["reserved_subjects"]} & {record.subject for record in clips_read}
    assert bool(control["reserved_subjects"]) == (clips[0].subject is not None)
    assert f"over 5 seeds on the same {len(reserved_clips)} clips" in control["verdict"]


def test_control_is_refused_without_enough_clips_to_reserve(space):
    with pytest.raises(InputError, match=r"`control`: 9 training clips are too few"):
        run_search(space, create_small_clips(takes=1), control=True, out="search")
    assert not Path("search").exists()


@pytest.mark.slow
def test_control_run_without_reserved_clips_resumes_without_a_verdict(space):
    """As an earlier release recorded it."""
    search = run_search(space, create_small_clips())
    RunDirectory.create(Path("earlier"), RunDirectory(search.run).record.replace(has_control=True))
    control = gcnsearch.resume("earlier", data=create_small_dataset(), executor="inline").details["control"]
    assert control["verdict"].startswith("There is no verdict")
    assert "interval" not in control

    result = search.details | {"control": {"verdict": "ceim did better than random search"}}
    Path("earlier/result.json").write_text(json.dumps(result))
    assert "reserved no clips" in gcnsearch.report("earlier").read_text()


def test_finalists_repeat_their_own_folds_rather_than_the_search_fold():
    worker_context = WorkerContext(TrainingClips.from_dataset(create_small_dataset()), 0.25, 0, "cpu")
    subjects = [
        worker_context.get_folds(index).validation_subjects[0]
        for index in worker_context.select_unused_folds(3)
    ]
    assert {*subjects} == {"0", "1", "2"} - {*worker_context.get_folds().validation_subjects}


@pytest.mark.slow
def test_validation_interval_counts_a_repeated_fold_once(space):
    details = run_search(
        space, mark_validation_subject(create_small_clips()), {"finalist_repeats": 3}
    ).details
    expected = stats.binomtest(round(12 * details["validation_accuracy"]), 12).proportion_ci()
    assert details["validation_accuracy_interval"] == pytest.approx(list(expected))
    assert details["scored_on_search_fold"]
    assert "over 3 seeds on the same 12 clips" in details["finalists_verdict"]


def create_folds(fold_count, seed_count):
    return [np.arange(CLIP_COUNT) + CLIP_COUNT * (seed % fold_count) for seed in range(seed_count)]


def test_unevenly_repeated_folds_lower_the_effective_clip_count():
    # Weights of 2/3 and 1/3 give 100 / (4/9 + 1/9) clips.
    assert ValidationSets(create_folds(2, 3)).effective_clip_count == 180


@pytest.mark.parametrize("cycle_count", [1, 2, 5])
def test_interval_over_repeated_folds_is_students_over_the_distinct_ones(cycle_count):
    first = [0.91, 0.95, 0.90]
    second = [0.85, 0.93, 0.91]
    results = [[TrialResult(accuracy=value) for value in values * cycle_count] for values in (first, second)]
    difference = PairedDifference.from_results(
        *map(RepeatedResults, results), ValidationSets(create_folds(3, 3 * cycle_count))
    )
    assert difference.interval == pytest.approx(tuple(stats.ttest_rel(first, second).confidence_interval()))


def simulate_clear_fraction(folds, clip_deviation, seed_deviation, advantage=0):
    """Return how often two networks differ clearly. With no `advantage`, they are equal over all possible clips."""
    rng = np.random.default_rng(0)
    validation_sets = ValidationSets(folds)
    clear_count = 0
    for _ in range(400):
        clip_margins = rng.normal(1, 1, validation_sets.unit_count)
        networks = []
        for offset in (0, advantage):
            margins = clip_margins + rng.normal(offset, clip_deviation, len(clip_margins))
            thresholds = [rng.normal(rng.normal(0, seed_deviation), 0.4, len(fold)) for fold in folds]
            hits = [margins[fold] > threshold for fold, threshold in zip(folds, thresholds, strict=True)]
            networks.append(
                [TrialResult(accuracy=row.mean(), clip_accuracies=row.astype(int).tolist()) for row in hits]
            )
        clear_count += PairedDifference.from_results(
            *map(RepeatedResults, networks), validation_sets
        ).is_significant
    return clear_count / 400


@pytest.mark.slow
@pytest.mark.parametrize(("clip_deviation", "seed_deviation"), [(1, 0), (0, 0.5), (0.3, 0.15)])
@pytest.mark.parametrize(("fold_count", "seed_count"), [(1, 2), (1, 5), (4, 12)])
def test_equal_networks_rarely_differ_clearly(fold_count, seed_count, clip_deviation, seed_deviation):
    clear_fraction = simulate_clear_fraction(
        create_folds(fold_count, seed_count), clip_deviation, seed_deviation
    )
    assert clear_fraction <= 0.075  # 5%, and two standard errors of 400 simulations


def test_better_network_differs_clearly_on_one_fold():
    assert simulate_clear_fraction(create_folds(1, 5), 0.3, 0.1, advantage=0.6) > 0.8
