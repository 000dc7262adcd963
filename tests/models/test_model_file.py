import json
from pathlib import Path

import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import gcnsearch
from gcnsearch import InputError

STORED_MODEL = Path(__file__).parents[1] / "stored/2/model.safetensors"


def read_header(path):
    with safe_open(path, "pt") as file:
        return json.loads(file.metadata()["gcnsearch"])


def write_model_with_header(header):
    save_file(load_file(STORED_MODEL), "model.safetensors", {"gcnsearch": json.dumps(header)})
    return "model.safetensors"


def test_save_preserves_stored_header_sections():
    gcnsearch.load_model(STORED_MODEL).save("copy.safetensors")
    expected = read_header(STORED_MODEL)
    actual = read_header("copy.safetensors")
    assert list(actual) == list(expected)
    for key in ("version", "signature", "data", "pace"):
        assert json.dumps(actual[key]) == json.dumps(expected[key])


def test_load_model_ignores_unknown_header_keys():
    header = read_header(STORED_MODEL)
    header["signature"]["added_later"] = 1
    header["pace"]["added_later"] = 1
    model = gcnsearch.load_model(write_model_with_header(header))
    assert list(model.classes) == header["signature"]["classes"]


def test_load_model_error_names_invalid_header_key():
    header = read_header(STORED_MODEL)
    header["signature"]["people"] = "many"
    with pytest.raises(InputError, match=r"signature\.people: Input should be a valid integer"):
        gcnsearch.load_model(write_model_with_header(header))
