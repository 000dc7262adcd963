from functools import partial

import numpy as np
import pytest
import torch

import gcnsearch
from gcnsearch.benchmark import plain_loops, plain_models
from gcnsearch.benchmark.networks import create_plain_network
from gcnsearch.data.splits import TrainingClips

from support import MODELS, SHARED, create_small_dataset, load_reference_weights, needs_shared


@pytest.mark.slow
@needs_shared
@pytest.mark.parametrize("name", [*MODELS, "gcnnas_supernet"])
def test_baseline_logits_match_reference(name):
    weights = load_reference_weights()
    x = torch.from_numpy(weights.clip()).float()
    mixture_weights = torch.from_numpy(weights.tensor("mixture", (10, 8), "mixture")).float()
    network = create_plain_network(
        plain_models.MODELS.get(name) or partial(plain_models.run_supernet, mixture_weights=mixture_weights),
        "ntu-25",
        x,
    )
    state = weights.state(SHARED / f"reference/{name}.json")
    with torch.no_grad():
        for key, tensor in network.tensors.items():
            tensor.copy_(torch.from_numpy(state[key]))
        np.testing.assert_allclose(
            network.eval()(x), np.load(SHARED / f"reference/{name}.npz")["logits_eval"], atol=2e-5
        )


@pytest.mark.slow
def test_bench_json_has_expected_keys_and_ratio(command):
    result = command("bench", "--only", "infer stgcnpp, batch 1", "--repeats", 1, "--json").json
    (row,) = result["rows"]
    assert row["ratio"] == row["baseline_s"] / row["ours_s"]
    assert list(result) == ["hardware", "threads", "torch", "product_flops_per_s", "rows"]
    assert set(row) == {
        "precision",
        "name",
        "ours_s",
        "baseline_s",
        "ratio",
        "ratio_range",
        "repeats",
        "flops",
        "rate_share",
    }


def test_bench_rejects_unknown_group():
    with pytest.raises(gcnsearch.InputError, match="Did you mean 'train'"):
        gcnsearch.bench("trian")


@pytest.mark.slow
def test_released_search_runs_2500_validation_passes(monkeypatch):
    pass_count = 0

    def count_pass(forward, loader, device):
        nonlocal pass_count
        if pass_count == 0:  # the first pass only creates the parameters
            forward(next(iter(loader))[0])
        pass_count += 1
        return 1.0

    monkeypatch.setattr(plain_loops, "compute_accuracy", count_pass)
    mixture_weights = plain_loops.run_released_search(
        TrainingClips.from_dataset(create_small_dataset()), [(4, 1)], 4, torch.device("cpu")
    )
    assert pass_count - 1 == 2500
    assert mixture_weights.shape == (1, 8)
