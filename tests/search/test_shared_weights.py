from dataclasses import replace

import numpy as np
import pytest

import gcnsearch
from gcnsearch.data.splits import Folds, TrainingClips
from gcnsearch.search.evaluators.scorer import Scorer
from gcnsearch.search.evaluators.shared import create_supernet_trainer
from gcnsearch.search.jobs import WorkerContext

from support import (
    MIXTURE,
    create_chain_layout,
    create_dataset,
    create_small_clips,
    create_small_dataset,
    read_trials,
    write_space,
)


@pytest.fixture
def space(tmp_path):
    return write_space(tmp_path, MIXTURE)


@pytest.fixture(scope="module")
def demo_clips():
    return TrainingClips.from_dataset(gcnsearch.open_dataset())


@pytest.mark.slow
def test_scorer_prunes_only_candidates_that_trail_reference(tmp_path, demo_clips):
    file = write_space(tmp_path, "[{one_of: [learned, chebyshev, spatial_graph]}]")
    space = gcnsearch.load_space(file, overrides={"shared_epochs": 4})
    worker_context = WorkerContext(demo_clips, 0.25, 0, "cpu")
    points = [dict(zip((d.name for d in space.decisions), pair, strict=True)) for pair in np.ndindex(3, 3)]
    candidates = [space.resolve(point) for point in points]
    trainer = create_supernet_trainer(space, worker_context)
    trainer.run(trainer.total_steps, paths=[candidates[0]] * trainer.total_steps)  # the others stay untrained
    scorer = Scorer(space, worker_context.get_folds(), "cpu")
    scorer.model.load_state_dict(trainer.model.state_dict())
    full = [scorer.score(candidate) for candidate in candidates]
    best, worst = (choose(range(9), key=lambda index: full[index].loss) for choose in (min, max))

    with_reference = [scorer.score(candidate, candidates[best]) for candidate in candidates]
    assert with_reference[worst].stopped
    assert with_reference[best] == full[best]
    assert all(result.loss > full[best].loss for result in with_reference if result.stopped)
    assert scorer.score(candidates[best], candidates[worst]) == full[best]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "expects_pruning"),
    [({}, True), ({"stop_early": False}, False), ({"minimise": ["flops"]}, False)],
)
def test_pruning_starts_with_second_population_unless_minimising_cost(space, settings, expects_pruning):
    trials = read_trials(
        gcnsearch.run(space, overrides={"shared_trials": 20, "shared_epochs": 1, **settings})
    )
    assert not any(trial["stopped"] for trial in trials[:4])
    assert any(trial["stopped"] for trial in trials) == expects_pruning


@pytest.mark.slow
def test_finalists_inherit_weights_unless_disabled(space):
    settings = {"finalists": 2, "shared_epochs": 12, "finalist_epochs": 0.1}
    inherited, fresh = (
        gcnsearch.run(
            space, data=create_small_dataset(), overrides=settings | {"inherited_epochs": epochs}
        ).details
        for epochs in (0.1, 0)
    )
    assert (inherited["finalists_inherited"], fresh["finalists_inherited"]) == (True, False)
    assert inherited["validation_loss"] < 0.8 * fresh["validation_loss"]
    assert not {*inherited["validation_subjects"]} & {*fresh["validation_subjects"]}


def test_score_is_independent_of_earlier_candidates(tmp_path):
    """Absent people are computed once, which rounds differently, except under dropout."""
    dropout = {"one_of": ["temporal_conv", {"type": "temporal_conv", "dropout": 0.5}]}
    space = gcnsearch.load_space(
        write_space(tmp_path), overrides={"block.temporal": dropout, "precision": "float32"}
    )
    clips = [
        replace(clip, keypoints=np.concatenate([clip.keypoints, clip.keypoints + 1], 1))
        if n % 5 == 0
        else clip
        for n, clip in enumerate(create_small_clips())
    ]
    scorer = Scorer(
        space,
        Folds.from_clips(TrainingClips.from_dataset(create_dataset(clips, create_chain_layout(5))), 0.3, 0),
        "cpu",
    )
    plain, with_dropout = (
        space.resolve(dict.fromkeys(space.get_default_point(), option)) for option in (0, 1)
    )
    first = scorer.score(plain)
    scorer.score(with_dropout)
    assert scorer.score(plain) == first
