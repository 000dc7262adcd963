"""FLOP counts of operators that torch's counter omits on a CPU."""

import pytest
import torch
from torch import nn

import gcnsearch
from gcnsearch.nn import GraphModule
from gcnsearch.nn.cost import count_flops

from support import create_chain_layout, write_space

TOKENS = 6
WIDTH = 8
HIDDEN = 16
ATTENTION_FLOPS = 2 * 2 * TOKENS * TOKENS * WIDTH  # QKᵀ, and the weights times V
PROJECTION_FLOPS = 4 * 2 * TOKENS * WIDTH * WIDTH  # Q, K, V and the output


def create_sdpa():
    return lambda x: nn.functional.scaled_dot_product_attention(x[None], x[None], x[None])


def create_multihead_attention():
    layer = nn.MultiheadAttention(WIDTH, 2, batch_first=True).eval()
    return lambda x: layer(x, x, x, need_weights=False)


def create_encoder_layer():
    return nn.TransformerEncoderLayer(WIDTH, 2, HIDDEN, batch_first=True).eval()


def create_lstm():
    return nn.LSTM(WIDTH, HIDDEN, batch_first=True).eval()


@pytest.mark.parametrize("grad_enabled", [True, False])  # without gradients, torch takes its fused kernels
@pytest.mark.parametrize(
    ("create_operator", "expected"),
    [
        (create_sdpa, ATTENTION_FLOPS),
        (create_multihead_attention, ATTENTION_FLOPS + PROJECTION_FLOPS),
        (create_encoder_layer, ATTENTION_FLOPS + PROJECTION_FLOPS + 2 * 2 * TOKENS * WIDTH * HIDDEN),
        (create_lstm, 2 * TOKENS * 4 * HIDDEN * (WIDTH + HIDDEN)),
    ],
)
def test_count_flops_includes_fused_operators(tmp_path, create_operator, expected, grad_enabled):
    operators = []

    class Probe(GraphModule):
        def __init__(self, context):
            super().__init__()

        def forward(self, x):
            with torch.set_grad_enabled(grad_enabled):
                for operator in operators:
                    operator(torch.ones(1, TOKENS, WIDTH))
            return torch.eye(x.shape[1])

    gcnsearch.use_plugin(Probe)
    network = gcnsearch.build_model(
        write_space(tmp_path, "[probe]"), create_chain_layout(5), classes=3, people=1
    )
    baseline = count_flops(network, 8)
    operators.append(create_operator())
    assert count_flops(network, 8) - baseline == len(network.layers) * expected
    assert torch.backends.mha.get_fastpath_enabled()
