import pytest
from scipy.stats import binomtest

from gcnsearch.evaluation.metrics import compute_accuracy_interval


@pytest.mark.parametrize(
    ("correct_count", "clip_count"), [(0, 1), (1, 1), (0, 12), (7, 12), (12, 12), (430, 464)]
)
def test_accuracy_interval_matches_scipy_exact_interval(correct_count, clip_count):
    expected = binomtest(correct_count, clip_count).proportion_ci(method="exact")
    assert compute_accuracy_interval(correct_count, clip_count) == pytest.approx(list(expected), abs=1e-9)
