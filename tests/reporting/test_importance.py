import numpy as np
import pytest

from gcnsearch.reporting.importance import compute_importances
from gcnsearch.search.trial import Trial
from gcnsearch.space.decisions import Decision

DECISIONS = [
    Decision("choice", "one_of", ("a", "b")),
    Decision("rate", "range", low=0, high=1),
    Decision("subset", "any_of", ("a", "b")),
    Decision("mixture", "mix_of", ("a", "b", "c")),
]
LOSS_FUNCTIONS = {
    "choice": lambda point: point["choice"],
    "rate": lambda point: point["rate"],
    "subset: b": lambda point: point["subset"][1],
    "mixture: c": lambda point: point["mixture"][2],
}


@pytest.mark.parametrize("name", LOSS_FUNCTIONS)
def test_planted_decision_is_most_important_despite_generation_trend(name):
    rng = np.random.default_rng(0)
    trials = []
    for number in range(64):
        point = {decision.name: decision.sample(rng) for decision in DECISIONS}
        generation = number // 16
        loss = LOSS_FUNCTIONS[name](point) + rng.normal(0, 0.05) - 10 * generation
        trials.append(Trial(number=number, point=point, loss=loss))
    importances = compute_importances(DECISIONS, trials, population_size=16)
    assert next(iter(importances)) == name
    assert importances[name] > 0.5
