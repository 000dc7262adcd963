"""A task that only the graph which reaches three bones can solve."""

import numpy as np
import pytest

import gcnsearch
from gcnsearch.data.clip import Clip
from gcnsearch.data.layout import Layout

from support import create_dataset

JOINTS = 32
FRAMES = 2
RING = Layout("ring", tuple(map(str, range(JOINTS))), tuple((i, (i + 1) % JOINTS) for i in range(JOINTS)), 0)

# The eight modules in one layer, without the learned graph that could replace any of them.
ONE_LAYER = {
    "layers": [{"width": 16, "residual": "none"}],
    "block.graphs[0].weight": 0,
    "block.temporal.kernel": 1,
    "recipe": {"frames": FRAMES, "rotation": 0, "proportions": 0, "centre": "clip", "learning_rate": 0.02},
    "search": {"shared_trials": 160, "population": 16, "shared_epochs": 40, "finalists": 0},
}


def create_planted_dataset(seed):
    """Two joints of a ring are displaced, anywhere on it: three bones apart in one class, five in the other.

    Two more are displaced far from them, so that there are too many patterns to memorise.
    """
    rng = np.random.default_rng(seed)
    clips = []
    for number in range(512):
        apart = 3 if number % 2 else 5
        first = rng.integers(JOINTS)
        keypoints = rng.normal(0, 0.03, (FRAMES, 1, JOINTS, 3))
        keypoints[
            :, :, (first + np.array([0, apart, rng.integers(10, 17), rng.integers(21, 28)])) % JOINTS, 0
        ] += 1
        clips.append(Clip(str(number), keypoints, f"{apart} apart", split="train"))
    return create_dataset(clips, RING)


def search_graph_weights(seed):
    search = gcnsearch.run("nas_gcn.yaml", data=create_planted_dataset(seed), seed=seed, overrides=ONE_LAYER)
    return {str(graph): graph.weight for graph in search.architecture.layers[0].graphs if graph.weight}


@pytest.mark.slow
def test_planted_module_has_largest_exported_weight():
    winners = [search_graph_weights(seed) for seed in range(10)]
    print(winners)
    assert [max(winner, key=winner.get) for winner in winners].count("chebyshev(order=3)") >= 9
