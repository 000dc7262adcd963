import re

import pytest

from gcnsearch import InputError, load_architecture, load_space
from gcnsearch.nn.slots import check_modules

VALID_SPACE = """\
block:
  basis: directed
  graphs:
    - learned
    - any_of: [{type: chebyshev, order: 2}, spatial_graph]
  spatial: graph_conv
  temporal: temporal_conv
layers:
  - width: {one_of: [8, 16]}
  - {width: 16, stride: 2}
recipe:
  learning_rate: 1e-3
"""
DEEPLY_NESTED_LIST = "- " * 5000  # exceeds the recursion limit


def load_space_text(tmp_path, text, **options):
    (tmp_path / "s.yaml").write_text(text)
    space = load_space(tmp_path / "s.yaml", **options)
    check_modules(space)
    return space


@pytest.mark.parametrize(
    ("valid_text", "invalid_text", "line_number", "expected_message"),
    [
        ("chebyshev", "chebyshv", 5, "Did you mean 'chebyshev'?"),
        ("order: 2", "ordr: 2", 5, "Did you mean 'order'?"),
        ("order: 2", "order: 0", 5, "greater than or equal to 1"),
        ("order: 2", "order:2", 5, "space after the colon"),
        ("any_of", "anyof", 5, "Did you mean 'any_of'?"),
        ("stride", "strid", 10, "Did you mean 'stride'?"),
        ("[8, 16]", "[8, wide]", 9, "valid integer"),
        ("[8, 16]", "[8, true]", 9, "valid integer"),
        ("[8, 16]", "[]", 9, "at least 1"),
        ("recipe", "recipes", 11, "Did you mean 'recipe'?"),
        ("learning_rate", "learningrate", 12, "Did you mean 'learning_rate'?"),
        ("spatial: graph_conv", "spatial: learned", 6, "is not a Spatial"),
        ("temporal: temporal_conv", "temporal: {type: temporal_conv, kernel: 4}", 7, "odd"),
        ("  spatial", "\tspatial", 6, "Use spaces"),
        ("stride: 2", "width: 2", 10, "duplicate key 'width'"),
        ("stride: 2", "repeat: 1000", 10, "from 0 to 64, got 1000"),
        ("one_of: [8, 16]", "range: [16, 8]", 9, "low < high, got [16, 8]"),
        ("one_of: [8, 16]", "range: [8, 16], log: true", 9, "got low 8 and step 1"),
        ("one_of: [8, 16]", "range: [8, 16], step: 5", 9, "16 is not on the grid from 8 with step 5"),
        ("one_of: [8, 16]", "range: [8, 16], default: 20", 9, "range [8, 16], got 20"),
        ("stride: 2", "when: {depth: 2}", 10, "no earlier `one_of`"),
        ("block:", "version: 99\nblock:", 1, "newer gcnsearch"),
    ],
)
def test_invalid_space_error_has_line_number_and_hint(
    tmp_path, valid_text, invalid_text, line_number, expected_message
):
    with pytest.raises(InputError, match=re.escape(expected_message)) as error:
        load_space_text(tmp_path, VALID_SPACE.replace(valid_text, invalid_text))
    assert f"s.yaml:{line_number}:" in error.value.location


@pytest.mark.parametrize(
    "text", ["", "just words", "[1, 2]", VALID_SPACE[:100], "a: &a [*a]", DEEPLY_NESTED_LIST]
)
def test_malformed_file_error_names_the_file(tmp_path, text):
    with pytest.raises(InputError, match=r"s\.yaml"):
        load_space_text(tmp_path, text)


@pytest.mark.slow
def test_alias_expansion_is_limited(tmp_path):
    lines = ["a0: &a0 [x, x]"]
    for level in range(1, 12):
        aliases = ", ".join([f"*a{level - 1}"] * 9)
        lines.append(f"a{level}: &a{level} [{aliases}]")
    with pytest.raises(InputError, match="50,000 values"):
        load_space_text(tmp_path, "\n".join(lines))


def test_unused_preset_is_validated(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'width'"):
        load_space_text(tmp_path, VALID_SPACE + "presets: {paper: {layers: [{widht: 64}]}}")


def test_overrides_apply_to_settings_layers_and_module_options(tmp_path):
    overrides = {"epochs": 7, "frames": 24, "layers[1].width": 12, "block.temporal.kernel": 3}
    space = load_space_text(tmp_path, VALID_SPACE, overrides=overrides)
    architecture = space.resolve({})
    assert space.search.shared_epochs == 7
    assert architecture.recipe.frames == 24
    assert architecture.layers[1].width == 12
    assert architecture.layers[0].temporal.options == {"kernel": 3}


@pytest.mark.parametrize("key", ["epoch", "recipe.epoch", "layers[5].width"])
def test_invalid_override_error_names_its_key(tmp_path, key):
    with pytest.raises(InputError, match=re.escape(f"overrides[{key!r}]")):
        load_space_text(tmp_path, VALID_SPACE, overrides={key: 3})


def test_bundled_space_size_depends_on_preset():
    spaces = {preset: load_space("nas_gcn.yaml", preset) for preset in ("quick", "standard", "paper")}
    paper = spaces["paper"]
    assert [layer.width for layer in paper.resolve({}).layers] == [64] * 4 + [128] * 3 + [256] * 3
    assert [len(decision.options) for decision in paper.decisions] == [8] * 10
    assert len(spaces["quick"].decisions) < len(spaces["standard"].decisions) < 10


def test_load_architecture_rejects_space():
    with pytest.raises(InputError, match="this is a space"):
        load_architecture("nas_gcn.yaml")
