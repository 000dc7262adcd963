import numpy as np
import pytest
import torch

from gcnsearch import InputError, build_model, load_space, use_plugin
from gcnsearch.nn import GraphModule, Network, Task

from support import create_chain_layout, write_space


@pytest.fixture
def space():
    return load_space("nas_gcn.yaml", "quick")


@pytest.fixture
def supernet(space):
    return Network(space, Task(create_chain_layout(6), classes=4, people=2, channels=3))


@pytest.mark.slow
def test_extracted_network_matches_selected_path(space, supernet):
    rng = np.random.default_rng(0)
    x = torch.randn(3, 3, 9, 6, 2)
    for _ in range(5):
        supernet.select(space.resolve_pruned(space.sample(rng)))
        extracted = supernet.extract()
        assert len(extracted.state_dict()) < len(supernet.state_dict())
        torch.testing.assert_close(extracted(x), supernet(x))


def test_inactive_modules_get_no_gradient(space, supernet):
    supernet.select(space.resolve({decision.name: np.eye(8)[5].tolist() for decision in space.decisions}))
    supernet(torch.randn(3, 3, 9, 6, 2)).sum().backward()
    graphs = supernet.layers[0].graphs
    assert graphs["spatial_graph"].embed.weight.grad is not None
    assert graphs["temporal_graph"].embed.weight.grad is None


def test_invalid_graph_shape_error_names_module(tmp_path):
    class PerSubset(GraphModule):
        def __init__(self, context):
            super().__init__()
            self.graph = context.basis

        def forward(self, x):
            return self.graph

    use_plugin(PerSubset)
    network = build_model(write_space(tmp_path, "[per_subset]"), create_chain_layout(5), people=1)
    with pytest.raises(InputError, match=r"PerSubset returned a graph of shape \(3, 5, 5\)"):
        network(torch.randn(2, 3, 8, 5, 1))
