"""What a release stored must open in every later one. Never regenerate these files; add a new version beside them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import gcnsearch
from gcnsearch import InputError
from gcnsearch.storage.run_directory import RunDirectory


@pytest.fixture(autouse=True)
def stored(tmp_path):
    shutil.copytree(Path(__file__).with_name("stored") / "1", tmp_path, dirs_exist_ok=True)
    return json.loads(Path("expected.json").read_text())


def test_stored_dataset_keeps_fingerprint(stored):
    assert gcnsearch.open_dataset("data").summary()["fingerprint"] == stored["fingerprint"]


def test_stored_model_reproduces_logits(stored):
    np.testing.assert_allclose(gcnsearch.evaluate("training").logits, stored["logits"], atol=1e-4)
    assert gcnsearch.report("training").exists()


def test_stored_architecture_keeps_parameter_count(stored):
    assert gcnsearch.retrain("search/best.yaml").parameters == stored["parameters"]


@pytest.mark.slow
def test_stored_search_resumes_and_extends(stored):
    assert gcnsearch.resume("search").validation_accuracy == stored["validation_accuracy"]
    assert gcnsearch.resume("search", trials=12, executor="inline").details["trials"] == 12


def test_stored_comparison_trains_only_missing_jobs():
    assert len(RunDirectory(Path("comparison")).read_events("training")) == 3
    gcnsearch.resume("comparison", executor="inline")
    assert len(RunDirectory(Path("comparison")).read_events("training")) == 4


def test_version_2_architecture_reproduces_logits():
    directory = Path(__file__).with_name("stored") / "2"
    logits = gcnsearch.evaluate(directory / "model.safetensors", data="data").logits
    np.testing.assert_allclose(logits, json.loads((directory / "logits.json").read_text()), atol=1e-4)
    architecture = gcnsearch.load_architecture(directory / "architecture.yaml")
    assert (architecture.recipe.taper, architecture.to_data()["version"]) == (0.25, 2)


@pytest.mark.parametrize(
    ("file", "old", "new", "target"),
    [
        ("data/dataset.json", b'"version": 1', b'"version": 2', "data"),
        ("search/run.json", b'"version": 1', b'"version": 2', "search"),
        ("search/best.yaml", b"version: 1", b"version: 3", "search/best.yaml"),
        (
            "training/model.safetensors",
            rb"{\"version\": 1",
            rb"{\"version\": 2",
            "training/model.safetensors",
        ),
    ],
)
def test_newer_format_version_is_refused(file, old, new, target):
    Path(file).write_bytes(Path(file).read_bytes().replace(old, new, 1))
    with pytest.raises(InputError, match="written by a newer gcnsearch"):
        gcnsearch.inspect(target)
