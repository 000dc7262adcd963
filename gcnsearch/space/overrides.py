"""Overrides: values that replace those of a space or architecture file, addressed by key path."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from gcnsearch.space.architecture import Architecture
from gcnsearch.space.settings import Recipe, SearchSettings
from gcnsearch.utils.errors import InputError, format_choices_hint
from gcnsearch.utils.option_names import format_override_location
from gcnsearch.utils.yaml_file import Node

TOP_LEVEL_KEYS = (*Architecture.model_fields, "version", "block", "search", "strategy", "presets")
_SECTION_FIELDS = {"search": SearchSettings.model_fields, "recipe": Recipe.model_fields}

ParsedOverride = tuple[list[str], Node]
"""A key path and its new value."""


def parse_overrides(overrides: Mapping[str, Any] | None, sections: Sequence[str]) -> list[ParsedOverride]:
    """Split each key into a path. A bare key, such as `frames`, belongs to the first of `sections` that has it."""
    parsed_overrides = []
    for key, value in (overrides or {}).items():
        node = value if isinstance(value, Node) else Node.wrap(value, format_override_location(key))
        parsed_overrides.append((_parse_key(key, sections), node))
    return parsed_overrides


def _parse_key(key: str, sections: Sequence[str]) -> list[str]:
    path = re.findall(r"[^.\[\]]+", key)
    if path and path[0] in TOP_LEVEL_KEYS:
        return path
    for section in sections:
        if key in _SECTION_FIELDS[section]:
            return [section, key]
    bare_keys = {name for section in sections for name in _SECTION_FIELDS[section]}
    hint = format_choices_hint(key, [*bare_keys, *TOP_LEVEL_KEYS], "Known keys")
    raise InputError(f"unknown key '{key}'", hint, format_override_location(key))


def apply_override(node: Node, path: Sequence[str], value: Node) -> Node:
    """Return a copy of `node` with `value` at `path`. Missing mappings on the path are created."""
    if not path:
        return value
    key, *remaining_path = path
    if isinstance(node.value, list):
        items = list(node.value)
        if not key.isdecimal() or int(key) >= len(items):
            raise InputError(
                f"the list index must be an integer >= 0 and < {len(items)}, got {key}",
                location=value.location,
            )
        items[int(key)] = apply_override(items[int(key)], remaining_path, value)
        return Node(items, node.location)
    # A scalar on the path is a module's name, which expands so that it can take options.
    entries = dict(node.value) if isinstance(node.value, dict) else {"type": node}
    entries[key] = apply_override(entries.get(key, Node({}, value.location)), remaining_path, value)
    return Node(entries, node.location)
