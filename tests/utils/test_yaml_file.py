import pytest

from gcnsearch import InputError
from gcnsearch.utils import yaml_file


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1e-3", 0.001),
        (".5e3", 500.0),
        ("010", 10),
        ("True", True),
        ("~", None),
        ("'7'", "7"),
        ("no", "no"),
        ("1:30", "1:30"),
        ("01_02", "01_02"),
        ("2024-01-01", "2024-01-01"),
        ("2024-13-01", "2024-13-01"),
    ],
)
def test_parse_resolves_scalar_type(text, expected):
    (value,) = yaml_file.parse(f"[{text}]", "text").unwrap()
    assert value == expected
    assert type(value) is type(expected)


def test_dump_quotes_strings_that_resemble_other_types():
    data = ["1e-3", 1e-5, "no"]
    assert yaml_file.parse(yaml_file.dump(data), "text").unwrap() == data


def test_mapping_value_has_location_of_its_key():
    root = yaml_file.parse("a:\n  b: [x, y]\n", "file.yaml")
    assert root.find_nearest(["a", "b"]).location == "file.yaml:2:3"
    assert root.find_nearest(["a", "b", 1]).location == "file.yaml:2:10"


def test_explicit_key_overrides_merged_key():
    root = yaml_file.parse("a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}", "text")
    assert root.unwrap()["b"] == {"x": 1, "y": 3}


def test_python_tag_constructs_no_object():
    assert yaml_file.parse("!!python/tuple [1, 2]", "text").unwrap() == [1, 2]


def test_read_rejects_file_over_size_limit(tmp_path):
    path = tmp_path / "large.yaml"
    path.write_text("#" * 1_000_001)
    with pytest.raises(InputError, match="<= 1,000,000 bytes, got 1,000,001"):
        yaml_file.read(path)
