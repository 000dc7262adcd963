"""The ten published models against the outputs of their authors' code."""

import json
import re

import numpy as np
import pytest
import torch
from gcnsearch_plugins.bases import Directed, Partitions

from gcnsearch import InputError, build_model, from_published, load_layout
from gcnsearch.nn.network import to_channels_last

from support import (
    MODELS,
    SHARED,
    assert_matches_reference,
    create_context,
    load_reference_weights,
    needs_shared,
)

pytestmark = needs_shared

CASES = [*MODELS, "ctrgcn_ucla"]


def load_manifest(case):
    return json.loads((SHARED / f"reference/{case}.json").read_text())


def load_state(case):
    return load_reference_weights().state(SHARED / f"reference/{case}.json")


def load_expected_arrays(case):
    return np.load(SHARED / f"reference/{case}.npz")


def load_network(case):
    name, _, dataset = case.partition("_")
    network = from_published(name, load_state(case), "ucla-20" if dataset else "ntu-25")
    for module in network.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    return network


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_logits_gradients_and_parameter_count_match_reference(case):
    network = load_network(case)
    manifest = load_manifest(case)
    clip = load_reference_weights().clip(**manifest["input"])
    with torch.no_grad():
        np.testing.assert_allclose(
            network(torch.from_numpy(clip)), load_expected_arrays(case)["logits_eval"], atol=1e-6, rtol=0
        )
    for mode in ("eval", "train"):
        assert_matches_reference(network, clip, load_expected_arrays(case), mode)
    retained_pattern = (
        r"conv_(a|T1|ST11)\.[012]\.bias"  # inert because it cancels in a softmax, but fused with others
    )
    dropped = [
        entry
        for entry in manifest["state"]
        if entry.get("inert") and not re.search(retained_pattern, entry["key"])
    ]
    size = manifest["parameters"] - sum(np.prod(entry["shape"]) for entry in dropped)
    assert sum(parameter.numel() for parameter in network.parameters()) == size


@pytest.mark.parametrize(
    ("name", "graph", "key"),
    [
        ("stgcn", "A", "0.graphs.importance.graph"),
        ("agcn", "A", "0.graphs.fixed.graph"),
        ("aagcn", "A", "9.graphs.learned.graph"),
        ("asgcn", "A", "0.graphs.importance.graph"),
        ("stgcnpp", "A", "0.graphs.learned.graph"),
        ("gcnnas", "Q2", "6.graphs.chebyshev.graph"),
        ("gcnnas", "Q4n", "6.graphs.chebyshev_2.graph"),
        ("msg3d", "hops", "0.graphs.fixed.graph"),
        ("msg3d", "window3", "0.parallel.g3d.basis"),
        ("msg3d", "window5", "0.parallel.g3d_2.basis"),
    ],
)
def test_initial_graphs_match_reference(name, graph, key):
    layers = build_model(name).layers
    actual = dict([*layers.named_parameters(), *layers.named_buffers()])[key]
    np.testing.assert_allclose(
        actual.detach().squeeze(), load_expected_arrays(name)[f"graph/{graph}"], atol=1e-6
    )


@pytest.mark.parametrize(("case", "layout"), [("ctrgcn", "ntu-25"), ("ctrgcn_ucla", "ucla-20")])
def test_ctrgcn_initial_graph_is_transposed_basis(case, layout):
    graph = build_model("ctrgcn", layout).layers[0].graphs["learned"].graph.detach()
    np.testing.assert_allclose(graph.mT, load_expected_arrays(case)["graph/A"], atol=1e-6)


def test_dgnn_initial_incidence_matches_reference():
    matrices = build_model("dgnn").layers[0].spatial.incidence.matrices.detach()
    np.testing.assert_allclose(
        matrices, [load_expected_arrays("dgnn")[f"graph/{end}"] for end in ("source", "target")], atol=1e-6
    )


@pytest.mark.parametrize("by", ["uniform", "distance", "spatial"])
@pytest.mark.parametrize(
    ("reference_name", "layout"),
    [("ntu", "ntu-25"), ("ntu_edge", "ntu_edge-24"), ("openpose", "openpose-18")],
)
def test_partitions_match_reference(reference_name, layout, by):
    basis = Partitions(create_context(load_layout(layout)), by=by)()
    np.testing.assert_allclose(
        basis, load_expected_arrays("stgcn")[f"graph/{reference_name}.{by}"], atol=1e-6
    )


def test_directed_basis_matches_reference_on_openpose():
    basis = Directed(create_context(load_layout("openpose-18")))()
    np.testing.assert_allclose(basis, load_expected_arrays("agcn")["graph/openpose"], atol=1e-6)


def assert_gradient_close(actual, expected):
    actual = actual.numpy().copy()
    expected = expected.copy()
    actual[1, ..., 1] = expected[1, ..., 1] = 0
    assert np.linalg.norm(actual - expected) < 1e-5 * np.linalg.norm(expected)


@pytest.mark.slow
def test_future_pose_matches_reference():
    network = load_network("asgcn")
    expected = load_expected_arrays("asgcn_pose")
    clip = torch.from_numpy(load_reference_weights().clip(t=300))
    observed = clip[:, :, :290].clone().requires_grad_()

    def predict_poses():
        features = network.forward_features(observed)
        return features, network.auxiliary.predict(
            features.joints, features.links, to_channels_last(observed)[:, :, :, -1]
        )

    features, prediction = predict_poses()
    np.testing.assert_allclose(2 * features.links, expected["links_eval"], atol=1e-6)
    np.testing.assert_allclose(
        prediction.detach().permute(0, 3, 2, 1), expected["prediction_eval"], atol=1e-5
    )
    error = (prediction - to_channels_last(clip)[:, 0, :, 290:]).square().mean()
    error.backward()
    assert_gradient_close(observed.grad[:, :, -8:], expected["grad_mse_tail"])
    with torch.no_grad():
        loss = network.auxiliary(features.joints, features.links, to_channels_last(clip))
        assert loss.item() == pytest.approx(0.01 * expected["mse_eval"], abs=1e-8)
        network.train()
        np.testing.assert_allclose(
            predict_poses()[1].permute(0, 3, 2, 1), expected["prediction_train"], atol=1e-5
        )


@pytest.mark.slow
def test_action_links_match_reference():
    links = load_network("asgcn").links
    expected = load_expected_arrays("asgcn_aim")
    clip = torch.from_numpy(load_reference_weights().clip(t=50)).requires_grad_()
    x = to_channels_last(clip).flatten(0, 1)
    negative_log_likelihood, divergence = links.compute_losses(x, noisy=False)
    (negative_log_likelihood + divergence).backward()
    assert negative_log_likelihood.item() == pytest.approx(expected["nll_eval"], rel=1e-9)
    assert divergence.item() == pytest.approx(expected["kl_eval"], abs=1e-6)
    assert_gradient_close(clip.grad, expected["grad_eval"])
    for mode in ("eval", "train"):
        logits = links.train(mode == "train").encoder(x, links.pairs).detach().flatten(1, 2)
        np.testing.assert_allclose(logits, expected[f"edge_logits_{mode}"], atol=1e-6)


def test_from_published_strips_data_parallel_prefix():
    weights = {key: torch.from_numpy(value) for key, value in load_state("stgcn").items()}
    plain = from_published("stgcn", weights)
    prefixed = from_published("stgcn", {f"module.{key}": value for key, value in weights.items()})
    torch.testing.assert_close(plain.state_dict(), prefixed.state_dict())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "case", "message"),
    [
        ("agcn", "aagcn", "unexpected key 'l1.gcn1.alpha'"),
        ("aagcn", "agcn", "missing key 'l1.gcn1.alpha'"),
        ("stgcn", "agcn", "missing key 'fcn.bias'"),
        ("stgcnpp", "dgstgcn", "missing key 'backbone.gcn.0.gcn.conv.weight'"),
        ("ctrgcn", "ctrgcn_ucla", "not for the 25 joints of ntu-25"),
    ],
)
def test_from_published_rejects_mismatched_weights(name, case, message):
    with pytest.raises(InputError, match=message):
        from_published(name, load_state(case))
