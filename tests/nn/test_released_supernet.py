import numpy as np
import pytest
import torch

from gcnsearch.data.layout import load_layout
from gcnsearch.models.published_weights import load_published_weights
from gcnsearch.nn import Network, Task
from gcnsearch.space.loading import load_space

from support import SHARED, assert_matches_reference, load_reference_weights, needs_shared

pytestmark = needs_shared


@pytest.fixture
def space():
    return load_space("gcnnas_supernet")


@pytest.fixture
def supernet(space):
    network = Network(space, Task(load_layout("ntu-25"), classes=60, people=2, channels=3)).double()
    load_published_weights(network, load_reference_weights().state(SHARED / "reference/gcnnas_supernet.json"))
    return network


@pytest.fixture
def expected():
    return np.load(SHARED / "reference/gcnnas_supernet.npz")


def select_mixture(supernet, space, mixture_weights):
    supernet.select(
        space.resolve(
            {decision.name: list(row) for decision, row in zip(space.decisions, mixture_weights, strict=True)}
        )
    )


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["eval", "train"])
def test_mixture_logits_and_gradients_match_reference(supernet, space, expected, mode):
    weights = load_reference_weights()
    select_mixture(supernet, space, weights.tensor("mixture", (10, 8), "mixture").tolist())
    assert_matches_reference(supernet, weights.clip(), expected, mode)


@pytest.mark.slow
def test_single_path_logits_match_reference(supernet, space, expected):
    x = torch.from_numpy(load_reference_weights().clip())
    for module, mixture_weights in enumerate(np.eye(8).tolist()):
        select_mixture(supernet, space, [mixture_weights] * 10)
        with torch.no_grad():
            np.testing.assert_allclose(
                supernet.eval()(x), expected["logits_onehot"][module], atol=1e-6, rtol=0
            )


def test_fixed_graphs_match_reference(supernet, expected):
    graphs = [module.graph[0] for module in list(supernet.layers[0].graphs.values())[:5]]
    for graph, name in zip(graphs, ["A", "T4n", "T4", "T3", "T2"], strict=True):
        np.testing.assert_allclose(graph, expected[f"graph/{name}"], atol=1e-6)
