"""Finding a space or architecture file, and applying its preset and the user's overrides."""

from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from gcnsearch.space.architecture import VERSION, Architecture
from gcnsearch.space.overrides import TOP_LEVEL_KEYS, ParsedOverride, apply_override, parse_overrides
from gcnsearch.space.parser import Parser, is_choice
from gcnsearch.space.settings import SEARCH_PRESETS, SearchSettings, check_preset
from gcnsearch.space.space import Space
from gcnsearch.utils import registry, yaml_file
from gcnsearch.utils.errors import InputError, check_version, format_choices_hint
from gcnsearch.utils.files import StrPath
from gcnsearch.utils.yaml_file import Node

BEST_FILE = "best.yaml"  # in the directory of a search
ARCHITECTURE_FILE = "architecture.yaml"  # in the directory of a training

# A preset updates these sections key by key, and replaces any other top-level value.
_MERGED_SECTIONS = ("search", "strategy", "recipe", "block")
_EPOCH_SETTINGS = ("shared_epochs", "trained_epochs", "finalist_epochs", "inherited_epochs")

Overrides = Mapping[str, Any]
"""Values by key path, such as `recipe.frames`. If a value is a `Node`, errors in it cite its location."""


def list_bundled_spaces() -> dict[str, Path]:
    """Return the paths of the spaces and published models that ship with gcnsearch, by name."""
    directory = Path(str(resources.files("gcnsearch_spaces")))
    return {path.stem: path for path in sorted([*directory.glob("*.yaml"), *directory.glob("models/*.yaml")])}


def find_file(reference: StrPath) -> Path:
    """Return the YAML file for a file path, a run directory or a bundled name."""
    path = Path(reference)
    for candidate in (path, path / BEST_FILE, path / ARCHITECTURE_FILE):
        if candidate.is_file():
            if isinstance(reference, str) and _is_published_model(reference):
                hint = f"Write ./{reference} for the directory, or {reference}.yaml for the published model."
                raise InputError("names both a directory and a published model", hint, reference)
            return candidate
    name = str(reference).lower().removeprefix("search_spaces/").removeprefix("models/").removesuffix(".yaml")
    bundled_paths = list_bundled_spaces()
    if name in bundled_paths:
        return bundled_paths[name]
    if path.is_dir():
        raise InputError(
            f"the directory has no {BEST_FILE}", "Give the directory of a finished search.", path
        )
    raise InputError(
        "no such file, run or bundled name", format_choices_hint(name, bundled_paths, "Bundled"), reference
    )


def _is_published_model(name: str) -> bool:
    path = list_bundled_spaces().get(name)
    return path is not None and path.parent.name == "models"


def load_space(reference: StrPath, preset: str = "standard", overrides: Overrides | None = None) -> Space:
    """Read and validate a search space.

    Args:
        reference: The path of a YAML file or a run directory, or a bundled name such as `"nas_gcn"`.
        preset: `"quick"`, `"standard"` or `"paper"`.
        overrides: Values that replace those of the file, by key path, such as `{"layers[0].width": 48}`. A
            bare key, such as `"frames"`, is looked up in `search`, then in `recipe`.

    Returns:
        The space, with the preset and overrides applied.

    Raises:
        InputError: The file is missing or invalid, or `preset` or an override is invalid.
    """
    path = find_file(reference)
    root = yaml_file.read(path)
    return _load_document(root, path.stem, preset, parse_overrides(overrides, ["search", "recipe"]))


def load_architecture(
    reference: StrPath, preset: str = "standard", overrides: Overrides | None = None
) -> Architecture:
    """Read and validate an architecture.

    Args:
        reference: The path of a YAML file or a run directory, or a published model's name such as `"ctrgcn"`.
        preset: `"quick"`, `"standard"` or `"paper"`.
        overrides: Values that replace those of the file, by key path, such as `{"layers[0].width": 48}`. A
            bare key, such as `"frames"`, is looked up in `recipe`.

    Returns:
        The architecture, with the file's section for `preset` and the overrides applied.

    Raises:
        InputError: The file is missing, is invalid or contains a choice, or `preset` or an override is invalid.
    """
    return resolve_architecture(load_architecture_space(reference, preset, overrides))


def load_architecture_space(
    reference: Architecture | StrPath,
    preset: str = "standard",
    overrides: Overrides | None = None,
    layout: str = "",
) -> Space:
    """Return an architecture as a single-point space, which keeps the source location of each value.

    `layout` is the name of the data's layout. It selects a recipe from the preset's `layouts`, since papers
    use different recipes for different datasets.
    """
    if isinstance(reference, Architecture):
        root = Node.wrap(reference.to_data(), "the architecture")
        name = "architecture"
    else:
        path = find_file(reference)
        root = yaml_file.read(path)
        name = path.stem
    return _load_document(root, name, preset, parse_overrides(overrides, ["recipe"]), layout)


def parse_space(
    data: dict[str, Any], location: object, name: str = "space", preset: str = "standard"
) -> Space:
    """Return the space for the output of `Space.to_data` or `Architecture.to_data`."""
    return _load_document(Node.wrap(data, str(location)), name, preset, overrides=[])


def resolve_architecture(space: Space) -> Architecture:
    """Return the only architecture of `space`, or raise InputError if it has a free decision."""
    if space.decisions:
        raise InputError(
            f"this is a space, not an architecture: '{space.decisions[0].name}' is a choice",
            "Search it with `gcnsearch run` (gcnsearch.run in Python), then use the run directory.",
            space.document.location,
        )
    return space.resolve({})


def _load_document(
    root: Node, name: str, preset: str, overrides: Sequence[ParsedOverride], layout: str = ""
) -> Space:
    check_preset(preset)
    entries = dict(root.require_mapping("a space or an architecture"))
    version = entries.pop("version", Node(VERSION, root.location))
    check_version(version.value, VERSION, version.location)
    preset_sections = entries.pop("presets", Node({}, root.location)).require_mapping("`presets`")
    for preset_name, section in preset_sections.items():
        check_preset(preset_name, section.location)

    base = Node(entries, root.location)
    selected_section = preset_sections.get(preset)
    document = _apply_preset(base, selected_section, layout)
    for path, value in overrides:
        document = apply_override(document, path, value)
    space = _build_space(document, name, preset)

    # Also validate the file under each other preset and under none, so that their errors are reported now.
    for section_or_none in [*preset_sections.values(), None]:
        if section_or_none is not selected_section:
            other_document = _apply_preset(base, section_or_none)
            if "layers" in other_document.value:
                _build_space(other_document, name, preset)
    return space


def _apply_preset(base: Node, preset_section: Node | None, layout: str = "") -> Node:
    """Return `base` updated with one section of `presets`, and then with that section's recipe for `layout`."""
    if preset_section is None:
        return base
    preset_entries = dict(preset_section.require_mapping("a preset"))
    layout_recipes = preset_entries.pop("layouts", Node({}, base.location)).require_mapping("`layouts`")
    updates = list(preset_entries.items())
    if layout in layout_recipes:
        updates.append(("recipe", layout_recipes[layout]))
    entries = dict(base.value)
    for key, node in updates:
        if key in _MERGED_SECTIONS and key in entries:
            entries[key] = Node(
                entries[key].require_mapping(f"`{key}`") | node.require_mapping(f"`{key}`"), node.location
            )
        else:
            entries[key] = node
    return Node(entries, base.location)


def _build_space(document: Node, name: str, preset: str) -> Space:
    """Parse and validate a document to which the preset and overrides have been applied."""
    entries = dict(document.value)
    for key, node in entries.items():
        if key not in TOP_LEVEL_KEYS or key in ("version", "presets"):  # these two are valid only in the file
            raise InputError(
                f"unknown key '{key}'", format_choices_hint(key, TOP_LEVEL_KEYS, "Known keys"), node.location
            )
    search = _parse_search_settings(entries.pop("search", Node({}, document.location)), preset, document)
    entries.pop("strategy", None)  # validated later, against the options of the selected strategy
    block = entries.pop("block", Node({}, document.location)).require_mapping("`block`")
    if "layers" in entries:
        entries["layers"] = _apply_block_defaults(entries["layers"], block)
    parser = Parser()
    expression = parser.parse(Node(entries, document.location))
    space = Space(name, preset, search, document, expression, parser.decisions)
    for slot, spec, node in space.iter_modules():
        registry.find_entry("modules", spec.type, node.find_nearest(["type"]).location)
        if spec.weight != 1 and slot != "graphs":
            raise InputError(
                f"`weight` is valid only under `graphs`, got {spec.weight:g} under `{slot}`",
                "Remove it.",
                node.find_nearest(["weight"]).location,
            )
    return space


def _parse_search_settings(section: Node, preset: str, document: Node) -> SearchSettings:
    """Validate the `search` section. Epoch counts that it omits are capped at the recipe's `epochs`."""
    defaults: dict[str, Any] = dict(SEARCH_PRESETS.get(preset, {}))
    recipe_epochs = document.find_nearest(["recipe", "epochs"]).value
    if type(recipe_epochs) in (int, float) and recipe_epochs > 0:
        for key in _EPOCH_SETTINGS:
            defaults[key] = min(recipe_epochs, defaults.get(key, SearchSettings.model_fields[key].default))
    entries = Node.wrap(defaults, section.location).value | section.require_mapping("`search`")
    return Node(entries, section.location).validate(SearchSettings)


def _apply_block_defaults(node: Node, block: dict[str, Node]) -> Node:
    """Add the keys of `block` to every layer in `node` that does not set them."""
    if isinstance(node.value, list):
        return Node([_apply_block_defaults(layer, block) for layer in node.value], node.location)
    if is_choice(node):
        options = {
            key: _apply_block_defaults(child, block)
            for key, child in node.value.items()
            if key.endswith("_of")
        }
        return Node(node.value | options, node.location)
    if isinstance(node.value, dict):
        return Node(block | node.value, node.location)
    return node
