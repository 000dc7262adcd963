import numpy as np
import pytest
import torch
from gcnsearch_plugins.similarity import SpatialGraph, SpatiotemporalGraph, TemporalGraph
from gcnsearch_plugins.static_graphs import Chebyshev

from support import create_chain_layout, create_context

FEATURES = torch.zeros(2, 8, 16, 3)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_chebyshev_support_equals_order(order):
    graph = Chebyshev(create_context(create_chain_layout(8)), order=order)(FEATURES)[0, 0]
    assert graph[0].abs().gt(1e-6).nonzero().max() == order


@pytest.mark.parametrize("order", [2, 3, 4])
def test_chebyshev_matches_spectral_definition(order):
    adjacency = create_chain_layout(8).adjacency()
    values, vectors = np.linalg.eigh(adjacency / np.sqrt(np.outer(adjacency.sum(0), adjacency.sum(0))))
    expected = vectors * np.cos(order * np.arccos(values.clip(-1, 1))) @ vectors.T
    np.testing.assert_allclose(
        Chebyshev(create_context(create_chain_layout(8)), order=order)(FEATURES)[0, 0], expected, atol=1e-6
    )


def test_normalised_chebyshev_sums_to_one_over_sources():
    graph = Chebyshev(create_context(create_chain_layout(8)), order=4, normalised=True)(FEATURES)
    torch.testing.assert_close(graph.sum(-2), torch.ones(1, 1, 8))


@pytest.mark.parametrize(
    ("module", "radius"), [(SpatialGraph, 0), (TemporalGraph, 4), (SpatiotemporalGraph, 4)]
)
def test_similarity_embedding_has_expected_receptive_field(module, radius):
    graph = module(create_context(create_chain_layout(8), subsets=3))
    x = torch.randn(2, 8, 16, 3, requires_grad=True)
    graph.embed(x)[:, :, 8].sum().backward()
    assert x.grad.abs().sum((0, 1, 3)).nonzero().flatten().tolist() == list(range(8 - radius, 9 + radius))
    torch.testing.assert_close(graph(x).sum(-2), torch.ones(2, 3, 8))
