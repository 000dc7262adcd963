"""`gcnsearch.retrain`, from an architecture file to a saved and evaluated model."""

import json
import os
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch

import gcnsearch
from gcnsearch import InputError
from gcnsearch.storage.run_directory import RunDirectory
from gcnsearch.workflows import retrain

from support import (
    create_chain_layout,
    create_dataset,
    create_small_clips,
    create_small_dataset,
    needs_cuda,
    write_faulty_plugin,
    write_small_dataset,
    write_space,
)


@pytest.fixture
def architecture_file(tmp_path):
    return write_space(tmp_path)


def load_weights(training):
    return gcnsearch.load_model(training.model).state_dict()


@pytest.mark.slow
def test_seed_determines_weights_and_global_rng_state_is_preserved(architecture_file):
    rng_state = torch.get_rng_state()
    first, same_seed, other_seed = (
        load_weights(gcnsearch.retrain(architecture_file, data=create_small_dataset(), seed=seed))
        for seed in (1, 1, 2)
    )
    torch.testing.assert_close(first, same_seed, atol=0, rtol=0)
    assert not torch.equal(first["network.head.weight"], other_seed["network.head.weight"])
    assert torch.equal(rng_state, torch.get_rng_state())


@pytest.mark.slow
def test_trained_model_classifies_raw_keypoints(architecture_file):
    dataset = create_small_dataset()
    training = gcnsearch.retrain(architecture_file, data=dataset, overrides={"epochs": 40})
    keypoints, lengths = map(torch.from_numpy, dataset.load_batch(dataset.get_indices("test")))
    model = gcnsearch.load_model(training.model)
    assert training.test_accuracy == 1
    np.testing.assert_allclose(model(keypoints).detach(), training.evaluation.logits, atol=1e-5)
    torch.testing.assert_close(model(keypoints.nan_to_num(7), lengths), model(keypoints))


@pytest.mark.slow
def test_summary_reports_accuracy_with_and_without_leaked_clips(architecture_file):
    clips = create_small_clips()
    mislabelled_copies = [
        replace(clip, name=f"copy {clip.name}", label="class 1", split="test") for clip in clips[:4]
    ]
    dataset = create_dataset(clips + mislabelled_copies, create_chain_layout(5))
    summary = gcnsearch.retrain(architecture_file, data=dataset, overrides={"epochs": 40}).summary()
    assert summary["test_leaked_clips"] == 4
    assert summary["test_accuracy"] == 0.75
    assert summary["test_accuracy_without_leaks"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("has_test_clips", "expected_test_keys"),
    [
        (
            True,
            "accuracy accuracy_interval accuracy_without_leaks clips leaked_clips subjects_in_training "
            "clips_of_unknown_classes",
        ),
        (False, "accuracy accuracy_without_leaks"),
    ],
)
def test_result_and_progress_keys_are_stable(architecture_file, has_test_clips, expected_test_keys):
    clips = [clip for clip in create_small_clips() if has_test_clips or clip.split == "train"]
    training = gcnsearch.retrain(architecture_file, data=create_dataset(clips, create_chain_layout(5)))
    test_keys = [f"test_{key}" for key in expected_test_keys.split()]
    summary_keys = ["data", "synthetic", *test_keys, "parameters", "flops", "epochs", "seconds", "init"]
    assert list(training.summary()) == summary_keys
    assert list(json.loads((training.run / "result.json").read_text())) == [
        *summary_keys,
        "confusion",
        "pose",
    ]
    assert list(RunDirectory(training.run).read_events("progress")[0]) == [
        "event",
        "step",
        "epoch",
        "loss",
        "seconds",
    ]


def test_new_training_evaluates_the_test_clips_once(architecture_file, monkeypatch):
    spy = Mock(wraps=retrain.evaluate_model)
    monkeypatch.setattr(retrain, "evaluate_model", spy)
    training = gcnsearch.retrain(architecture_file, data=create_small_dataset())
    assert spy.call_count == 1
    assert (training.run / "report.html").exists()


def test_resume_of_finished_training_returns_the_same_result(architecture_file):
    training = gcnsearch.retrain(architecture_file, data=create_small_dataset())
    resumed = gcnsearch.resume(training.run, data=create_small_dataset())
    assert resumed.summary() == training.summary()
    np.testing.assert_array_equal(resumed.evaluation.logits, training.evaluation.logits)


@pytest.mark.slow
def test_resume_retrains_a_deleted_model(architecture_file):
    training = gcnsearch.retrain(architecture_file, data=create_small_dataset())
    expected = load_weights(training)
    training.model.unlink()
    resumed = gcnsearch.resume(training.run, data=create_small_dataset())
    torch.testing.assert_close(load_weights(resumed), expected, atol=0, rtol=0)


def test_nan_loss_raises_and_saves_no_model(tmp_path):
    gcnsearch.use_plugin(write_faulty_plugin(tmp_path, "return torch.eye(x.shape[1]) * torch.nan"))
    with pytest.raises(InputError, match="loss is NaN or infinite in epoch 1"):
        gcnsearch.retrain(write_space(tmp_path, "[faulty]"), data=create_small_dataset(), out="run")
    assert not (tmp_path / "run/model.safetensors").exists()


@pytest.mark.slow
def test_torchrun_weights_equal_local_worker_weights(architecture_file, tmp_path):
    data_directory = write_small_dataset(tmp_path)
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        _, free_port = listener.getsockname()
    torchrun = [sys.executable, "-m", "torch.distributed.run"]
    torchrun_options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port}"]
    arguments = ["retrain", architecture_file, "--data", data_directory, "--device", "cpu", "--json"]
    process = subprocess.run(
        [*torchrun, *torchrun_options, "-m", "gcnsearch", *arguments],
        capture_output=True,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        text=True,
    )
    assert process.returncode == 0, process.stderr
    actual = gcnsearch.load_model(json.loads(process.stdout)["model"]).state_dict()
    expected = load_weights(
        gcnsearch.retrain(architecture_file, data=data_directory, workers=2, device="cpu")
    )
    torch.testing.assert_close(actual, expected)


def test_load_model_rejects_truncated_or_corrupt_file(architecture_file):
    content = gcnsearch.retrain(architecture_file, data=create_small_dataset()).model.read_bytes()
    for corrupt_content in (content[:-9], content[:40], b"not a model"):
        Path("corrupt").write_bytes(corrupt_content)
        with pytest.raises(InputError, match="model file is truncated, corrupt or incompatible"):
            gcnsearch.load_model("corrupt")


@needs_cuda
@pytest.mark.parametrize("worker_count", [1, 2])
def test_cuda_training_uses_mixed_precision_and_its_model_runs_on_cpu(architecture_file, worker_count):
    training = gcnsearch.retrain(
        architecture_file, data=create_small_dataset(), overrides={"epochs": 40}, workers=worker_count
    )
    runtime = gcnsearch.inspect(training.run)["runtime"]
    assert runtime["device"] == "cuda"
    assert runtime["precision"].endswith("16")
    cpu_evaluation = gcnsearch.evaluate(training.model, data=create_small_dataset(), device="cpu")
    assert cpu_evaluation.accuracy == training.test_accuracy == 1


@needs_cuda
@pytest.mark.parametrize("worker_count", [1, 3])
def test_staged_search_runs_with_workers_that_share_a_gpu(worker_count):
    search = gcnsearch.run(
        "unified.yaml", data=create_small_dataset(), preset="quick", trials=16, workers=worker_count
    )
    assert search.details["failed_trials"] == 0


@pytest.mark.slow
def test_model_moved_out_of_its_run_retrains_on_its_recorded_data(architecture_file, tmp_path):
    training = gcnsearch.retrain(architecture_file, data=write_small_dataset(tmp_path))
    moved_model = training.model.rename(tmp_path / "moved.safetensors")
    assert gcnsearch.retrain(moved_model).data == "test data"


@pytest.mark.slow
def test_training_clips_of_the_initial_model_count_as_leaked(architecture_file):
    initial_training = gcnsearch.retrain(architecture_file, data=create_small_dataset())
    resplit_clips = [
        replace(clip, split="test" if clip.subject == "0" else "train") for clip in create_small_clips()
    ]
    dataset = create_dataset(resplit_clips, create_chain_layout(5))
    fine_tuning = gcnsearch.retrain(architecture_file, init=initial_training.model, data=dataset)
    assert fine_tuning.evaluation.leaked.all()


def test_run_directory_named_like_a_published_model_is_ambiguous(architecture_file):
    gcnsearch.retrain(architecture_file, data=create_small_dataset(), out="stgcn")
    with pytest.raises(InputError, match=r"both a \w+ and a published model"):
        gcnsearch.retrain("stgcn", data=create_small_dataset())
    assert len(gcnsearch.load_architecture("./stgcn").layers) == 2
    Path("agcn").mkdir()  # not a run directory, so the name is unambiguous
    assert len(gcnsearch.load_architecture("agcn").layers) == 10


@pytest.mark.slow
@pytest.mark.parametrize("key", ["epochs", "recipe.epochs"])
def test_epochs_override_discards_the_refits_of_a_plan(architecture_file, key):
    overrides = {"refits": [[1, 2]], key: 2}
    training = gcnsearch.retrain(architecture_file, data=create_small_dataset(), overrides=overrides)
    assert training.recipe.epochs == 2
