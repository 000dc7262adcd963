from dataclasses import replace

import numpy as np
import pytest
import torch

import gcnsearch
from gcnsearch import InputError
from gcnsearch.data.clip import Clip
from gcnsearch.data.splits import Folds, TrainingClips
from gcnsearch.nn import GraphModule
from gcnsearch.search.evaluators.scorer import Scorer

from support import (
    MIXTURE,
    create_chain_layout,
    create_dataset,
    create_small_clips,
    create_small_dataset,
    read_trials,
    summarize_search,
    write_space,
)


class NanGraph(GraphModule):
    def __init__(self, context):
        super().__init__()

    def forward(self, x):
        return x.new_full((x.shape[1], x.shape[1]), torch.nan)


@pytest.fixture
def space(tmp_path):
    return write_space(tmp_path, MIXTURE)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["single_path", "mixture"])
@pytest.mark.parametrize("strategy", ["ceim", "random"])
def test_equal_seeds_give_equal_searches(space, strategy, mode):
    first, repeated, other = (
        gcnsearch.run(space, strategy, data=create_small_dataset(), seed=seed, overrides={"mode": mode})
        for seed in (1, 1, 2)
    )
    assert summarize_search(first) == summarize_search(repeated) != summarize_search(other)


@pytest.mark.slow
def test_search_is_independent_of_test_clips(space):
    rng = np.random.default_rng(1)
    changed = [
        replace(clip, keypoints=rng.normal(0, 99, (40, 2, 5, 3)), label=f"a new label {rng.integers(5)}")
        if clip.split == "test"
        else clip
        for clip in create_small_clips()
    ]
    first, second = (
        gcnsearch.run(space, data=create_dataset(clips, create_chain_layout(5)))
        for clips in (create_small_clips(), changed)
    )
    assert summarize_search(first) == summarize_search(second)


@pytest.mark.slow
@pytest.mark.parametrize("trials", [1, 2, 7])
def test_trial_count_is_exact(space, trials):
    search = gcnsearch.run(space, data=create_small_dataset(), trials=trials)
    assert len(read_trials(search)) == search.summary()["trials"] == trials


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["ceim", "random"])
def test_nan_candidate_fails_and_never_wins(tmp_path, strategy):
    gcnsearch.use_plugin(NanGraph)
    space = write_space(tmp_path, "[learned, {mix_of: [nan_graph, chebyshev, spatial_graph]}]")
    search = gcnsearch.run(space, strategy, data=create_small_dataset(), trials=24)
    failures = [trial for trial in read_trials(search) if trial["failure"]]
    assert 0 < len(failures) == search.summary()["failed_trials"] < 24
    assert "nan_graph" not in search.best.read_text()


def test_search_reports_cause_when_every_trial_fails(tmp_path):
    gcnsearch.use_plugin(NanGraph)
    with pytest.raises(InputError, match="all failed: loss is NaN or infinite"):
        gcnsearch.run(
            write_space(tmp_path, "[nan_graph, {any_of: [chebyshev]}]"), data=create_small_dataset()
        )


def test_score_is_independent_of_running_statistics(space):
    space = gcnsearch.load_space(space)
    folds = Folds.from_clips(TrainingClips.from_dataset(create_small_dataset()), 0.3, 0)
    clean, corrupted = Scorer(space, folds, "cpu"), Scorer(space, folds, "cpu")
    for name, buffer in corrupted.model.named_buffers():
        if "running" in name:
            buffer.add_(5)
    candidate = space.resolve(space.sample(np.random.default_rng(0)))
    assert clean.score(candidate) == corrupted.score(candidate)


@pytest.mark.slow
def test_single_clip_class_with_one_frame_is_used(space):
    rare_clips = [Clip("lone", np.arange(15.0).reshape(1, 1, 5, 3), "rare", "0", "train")]
    data = create_dataset(create_small_clips() + rare_clips, create_chain_layout(5))
    training = gcnsearch.retrain(gcnsearch.run(space, data=data).run, data=data)
    assert "rare" in gcnsearch.load_model(training.model).classes


def test_existing_run_is_not_overwritten(space, tmp_path):
    search = gcnsearch.run(space, data=create_small_dataset(), out="mine")
    before = summarize_search(search)
    with pytest.raises(InputError, match="never overwritten"):
        gcnsearch.run(space, data=create_small_dataset(), out="mine", seed=5)
    with pytest.raises(InputError, match="never overwritten"):
        gcnsearch.retrain(search.run, data=create_small_dataset(), out="mine")
    assert summarize_search(search) == before


@pytest.mark.slow
def test_plan_repeats_budgeted_search(space):
    first = gcnsearch.run(space, data=create_small_dataset(), budget="2s")
    assert summarize_search(
        gcnsearch.run(first.run / "plan.yaml", data=create_small_dataset())
    ) == summarize_search(first)
