from pathlib import Path

import pytest

import gcnsearch

TABLE = Path(__file__).parents[2] / "results/lookup"


def test_random_search_matches_expected_trial_count():
    """Drawing from 256 without replacement, the first of three comes at (256 + 1) / (3 + 1) on average."""
    assert gcnsearch.judge_strategy("random", TABLE, seeds=400)["mean_tried"] == pytest.approx(64.25, abs=7)


def test_evolution_needs_half_the_trials_of_random_search():
    assert gcnsearch.judge_strategy("evolution", TABLE)["mean_tried"] <= 32
