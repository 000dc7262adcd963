"""The keys of `--json` objects are a public format, so each test lists them literally."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import gcnsearch

PREDICTION = {
    "file": "caf\udce9.csv",  # a file name that is not valid UTF-8
    "clip": "a",
    "label": "wave",
    "probability": 0.75,
    "reliable": True,
    "note": None,
    "probabilities": {"clap": 0.25, "wave": 0.75},
}
SEGMENT = {
    "person": "0",
    "start": 3,
    "end": 9,
    "label": "wave",
    "probability": 0.75,
    "file": "a.csv",
    "clip": "a",
    "start_time": 0.1,
    "end_time": None,
}


@pytest.mark.parametrize(
    ("function_name", "flags", "expected_row"),
    [("predict", [], PREDICTION), ("find_segments", ["--segments"], SEGMENT)],
)
def test_predict_json_has_only_schema_keys(command, monkeypatch, function_name, flags, expected_row):
    result = SimpleNamespace(**expected_row, internal_field=1)
    monkeypatch.setattr(gcnsearch, function_name, lambda *args, **kwargs: [result])
    (row,) = command("predict", "model", "a.csv", *flags, "--json").json["predictions"]
    assert list(row.items()) == list(expected_row.items())


def test_plugins_list_json_keys(command):
    plugins = command("plugins", "list", "--json").json["plugins"]
    assert list(plugins[0]) == ["group", "name", "origin", "kind", "summary", "problem"]


def test_plugins_check_json_keys(command):
    check_names = ["shapes", "gradients", "independence", "saving", "devices"]
    assert command("plugins", "check", "fixed", "--json").json == {
        "passed": True,
        "checks": [{"name": name, "problem": None, "remedy": None} for name in check_names],
    }


def test_plugins_new_json_keys(command):
    assert command("plugins", "new", "hub_graph", "--json").json == {"folder": "hub_graph"}


def test_evaluate_json_starts_with_dataset_keys(command, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "stored/1", tmp_path, dirs_exist_ok=True)
    keys = list(command("evaluate", "training", "--json").json)
    assert keys[:3] == ["data", "synthetic", "accuracy"]
