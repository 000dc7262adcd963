"""Each fast path against the plain one, in outputs, gradients and running statistics."""

import copy
import pickle

import pytest
import torch
from torch import nn

import gcnsearch
from gcnsearch.nn import Conv, Dropout, GraphModule, plain_paths
from gcnsearch.nn.backends import spectral
from gcnsearch.nn.backends.context import ExecutionContext, get_execution_context, use_execution_context
from gcnsearch.nn.optimized_forward import compute_pooled_features

from support import MODELS, create_chain_layout, write_space


def perturb_weights(network):
    """Add noise to the initial state, in which gates are zero and running statistics are 0 and 1."""
    torch.manual_seed(0)
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point():
            tensor.add_(
                0.1 * (torch.rand_like(tensor) if "running_var" in name else torch.randn_like(tensor))
            )
    return network


def create_small_network(name, dtype=torch.float64):
    architecture = gcnsearch.load_architecture(name)
    layers = tuple(layer.model_copy(update={"width": layer.width // 8}) for layer in architecture.layers[:5])
    network = gcnsearch.build_model(
        architecture.model_copy(update={"layers": layers}), create_chain_layout(6), classes=4, people=3
    )
    return perturb_weights(network).to(dtype)


def create_clips(dtype=torch.float64, people=3):
    """Return 6 clips in which each person index is absent at least once. 8 of the 18 rows are present."""
    x = torch.randn(6, 3, 11, 6, people, dtype=dtype, generator=torch.Generator().manual_seed(1))
    x[1:, ..., -1] = x[::2, ..., 1] = x[3:5, ..., 0] = 0
    return x


def run_training_step(network, x):
    torch.manual_seed(0)
    logits = network.train()(x)
    logits.square().sum().backward()
    return logits, {name: p.grad for name, p in network.named_parameters()}, dict(network.named_buffers())


def assert_training_matches_plain_path(network, x):
    replica = copy.deepcopy(network)
    with plain_paths():
        expected = run_training_step(replica, x)
    torch.testing.assert_close(run_training_step(network, x), expected, atol=1e-8, rtol=1e-7)


def count_computed_rows(network, x):
    """Return the number of rows that reach the layers in one forward pass."""
    row_counts = []
    apply_layers = network.apply_layers

    def record_rows(state):
        row_counts.append(len(state.joints))
        return apply_layers(state)

    network.apply_layers = record_rows
    network(x)
    del network.apply_layers
    return sum(row_counts)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_deduplicated_training_matches_plain_path(name):
    network = create_small_network(name)
    for module in network.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0
    assert_training_matches_plain_path(network, create_clips())
    assert count_computed_rows(network, create_clips()) == 8 + (
        1 if network.architecture.stem == "shared" else 3
    )


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", MODELS)
def test_inference_matches_plain_path(name, dtype):
    network = create_small_network(name, dtype).eval()
    x = create_clips(dtype)
    with plain_paths():
        expected = network(x)
    torch.testing.assert_close(network(x), expected, atol=1e-4, rtol=1e-4)
    for mode in (torch.inference_mode, torch.no_grad):
        with mode():
            torch.testing.assert_close(network(x), expected, atol=1e-4, rtol=1e-4)
            assert count_computed_rows(network, x) == 8


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_mixed_precision_approximates_float32(name):
    network = create_small_network(name, torch.float32).eval()
    x = create_clips(torch.float32)
    expected = network(x)
    with torch.autocast("cpu"), torch.no_grad():
        assert (network(x) - expected).norm() < 0.1 * expected.norm()
    with torch.autocast("cpu"):
        gradients = run_training_step(network, x)[1].values()
    assert all(gradient.isfinite().all() for gradient in gradients if gradient is not None)


@pytest.mark.parametrize(
    "expression",
    [
        "x + self.training * torch.randn_like(x)",
        "self.norm(x.flatten(0, 2)).view(x.shape)",
        "self.drop(x)",
        "x - self.training * x.mean(0)",
    ],
)
def test_deduplication_is_disabled_for_inexact_plugin(tmp_path, expression):
    class Inexact(GraphModule):
        def __init__(self, context):
            super().__init__()
            self.gate = nn.Parameter(torch.zeros(()))
            self.norm = nn.BatchNorm1d(context.in_channels) if "norm" in expression else None
            self.drop = nn.Dropout() if "drop" in expression else None

        def forward(self, x):
            points = eval(expression).mean(2)
            return self.gate * (points @ points.mT)

    gcnsearch.use_plugin(Inexact)
    network = gcnsearch.build_model(
        write_space(tmp_path, "[learned, inexact]"), create_chain_layout(6), people=3
    ).double()
    assert_training_matches_plain_path(network, create_clips())
    assert count_computed_rows(network, create_clips()) == 18


@pytest.mark.slow
@pytest.mark.parametrize(
    "modify_weights",
    [
        lambda network: network.layers[1].spatial.project.conv.weight.data[0, 0, 0].neg_(),
        lambda network: network.stem.running_mean.numpy().fill(1),
        lambda network: network.load_state_dict(
            gcnsearch.build_model(network.architecture, create_chain_layout(6), 4, 3).state_dict()
        ),
        lambda network: network.train()(create_clips(torch.float32)),
    ],
)
@torch.no_grad()
def test_inference_cache_is_invalidated_by_weight_change(modify_weights):
    network = create_small_network("agcn", torch.float32).eval()
    x = create_clips(torch.float32)
    initial_logits = network(x)
    modify_weights(network)
    with plain_paths():
        expected = network.eval()(x)
    assert not torch.allclose(expected, initial_logits)
    torch.testing.assert_close(network(x), expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(pickle.loads(pickle.dumps(network))(x), expected, atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_forward_hook_receives_every_row():
    network = create_small_network("agcn").eval()
    row_counts = []
    network.layers[0].spatial.project.bn.register_forward_hook(
        lambda module, inputs, output: row_counts.append(len(output))
    )
    network(create_clips())
    assert row_counts == [18]


@pytest.mark.filterwarnings("ignore:.*backward hook", "ignore:For backward hooks")
@pytest.mark.parametrize("is_global", [False, True])
@pytest.mark.parametrize("kind", ["forward", "forward_pre", "full_backward", "full_backward_pre"])
def test_every_kind_of_hook_disables_fast_paths(kind, is_global, monkeypatch):
    network = create_small_network("agcn").eval()
    fast_flags = []

    def record_fast_flag(state):
        fast_flags.append(get_execution_context().fast)
        return state

    # The layers are skipped, since backward hooks forbid their in-place operations.
    monkeypatch.setattr(network, "apply_layers", record_fast_flag)
    monkeypatch.setattr(nn.modules.module, "_global_is_full_backward_hook", None)
    register_hook = (
        getattr(nn.modules.module, f"register_module_{kind}_hook")
        if is_global
        else getattr(network.layers[0], f"register_{kind}_hook")
    )
    with register_hook(lambda *arguments: None):
        compute_pooled_features(network, create_clips(), None)
    compute_pooled_features(network, create_clips(), None)
    assert fast_flags == [False, True]


@pytest.mark.parametrize("tiles", [1, 2, 3])
@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize(("frames", "kernel"), [(1, 9), (4, 9), (16, 9), (17, 5), (31, 7)])
def test_spectral_convolution_matches_conv1d(frames, kernel, stride, tiles, monkeypatch):
    monkeypatch.setattr(spectral, "_CHUNK_ELEMENTS", 1)
    shapes = (15, frames, 3), (4, kernel, 3), (4,)
    x, weight, bias = leaves = [
        torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes
    ]
    actual = spectral.SpectralConvFunction.apply(
        *leaves, spectral._create_plan(frames, kernel, stride, tiles, torch.float64)
    )
    expected = nn.functional.conv1d(x.mT, weight.mT, bias, stride, kernel // 2).mT
    gradients = [torch.autograd.grad(y.sin().sum(), leaves) for y in (actual, expected)]
    torch.testing.assert_close((actual, gradients[0]), (expected, gradients[1]))


@pytest.mark.slow
def test_spectral_path_in_float32_matches_float64():
    network = perturb_weights(gcnsearch.build_model("agcn", people=1))
    x = torch.randn(2, 3, 32, 25, 1)
    assert spectral.choose_plan(50, 16, torch.Size([128, 9, 128]), 1, torch.float32, False)
    with plain_paths():
        expected = run_training_step(copy.deepcopy(network).double(), x.double())[0]
    torch.testing.assert_close(run_training_step(network, x)[0].double(), expected, atol=1e-4, rtol=0)


def test_fast_dropout_rescales_and_preserves_mean():
    with use_execution_context(ExecutionContext(fast=True)):
        y = Dropout(0.3)(torch.ones(100_003))
    assert y.unique().tolist() == pytest.approx([0, 1 / 0.7])
    assert y.mean().item() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("frames", "kernel", "stride"), [(1, 3, 1), (4, 9, 2), (2, 5, 2)])
def test_padding_only_tap_has_zero_gradient_in_bfloat16(frames, kernel, stride):
    conv = Conv(46, 46, kernel, stride)
    nn.init.normal_(conv.weight)
    for _ in range(5):
        # Fill freed memory with NaN, so that an uninitialized gradient is detectable.
        [torch.full((size,), torch.nan) for size in (4000, 20_000, 50_000, 200_000) * 4]
        with torch.autocast("cpu", torch.bfloat16):
            conv(torch.randn(32, 20, frames, 46)).sum().backward()
    assert not conv.weight.grad[:, 0].any()


def test_max_pooling_reduces_over_joints_per_frame():
    architecture = gcnsearch.load_architecture("stgcn", overrides={"pool": "max"})
    network = gcnsearch.build_model(architecture).eval()
    x = torch.randn(2, 3, 8, 25, 2)
    x[0, ..., 1] = 0
    with torch.no_grad():
        features = network.forward_features(x).joints.numpy()  # (clips · people, joints, frames, channels)
        pooled = torch.from_numpy(features.max(axis=1).reshape(2, -1, 256).mean(axis=1))
        torch.testing.assert_close(network(x), network.head(pooled))
