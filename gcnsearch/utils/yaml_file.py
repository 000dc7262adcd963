"""Reading and writing YAML. Every parsed value keeps its source location, for error messages."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from gcnsearch.utils.errors import InputError, format_choices_hint

MAX_BYTES = 1_000_000
MAX_VALUES = 50_000  # with aliases expanded
MAX_DEPTH = 40

Model = TypeVar("Model", bound=BaseModel)

# Matches the elements that pydantic adds to an error's path to name a member of a union.
_UNION_MEMBER_PATTERN = re.compile(r"\[|^constrained-|^(float|int|str)$")

# Unquoted scalars follow YAML 1.2, with decimal numbers only: `1e-3` is a float and `010` is ten, while `no`,
# `1_000` and dates are strings. PyYAML implements YAML 1.1, and ruamel.yaml converts the last two.
_NULL_PATTERN = re.compile(r"~|null|Null|NULL|")
_BOOL_PATTERN = re.compile(r"true|false", re.IGNORECASE)
_INT_PATTERN = re.compile(r"[-+]?[0-9]{1,18}")  # fits in 64 bits; a longer integer becomes a float
_FLOAT_PATTERN = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


@dataclass(frozen=True)
class Node:
    """A scalar, a list of nodes or a dictionary of nodes, with its source location."""

    value: Any
    location: str

    @classmethod
    def wrap(cls, data: Any, location: str) -> "Node":
        """Convert plain `data` to a tree whose nodes all have `location`."""
        if isinstance(data, dict):
            return cls({key: cls.wrap(value, location) for key, value in data.items()}, location)
        if isinstance(data, list | tuple):
            return cls([cls.wrap(value, location) for value in data], location)
        return cls(data, location)

    def unwrap(self) -> Any:
        """Convert this tree to plain data, without locations."""
        if isinstance(self.value, dict):
            return {key: node.unwrap() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.unwrap() for node in self.value]
        return self.value

    def find_nearest(self, path: Sequence[str | int]) -> "Node":
        """Return the descendant at `path`, or its nearest existing ancestor."""
        node = self
        for key in path:
            try:
                child = node.value[key]
            except (LookupError, TypeError):
                break
            if not isinstance(child, Node):
                break
            node = child
        return node

    def require_mapping(self, description: str) -> dict[str, "Node"]:
        """Return the children of a mapping. For any other node, raise an InputError about `description`."""
        if not isinstance(self.value, dict):
            raise InputError(
                f"{description} must be a mapping",
                "Write `key: value`, with a space after the colon.",
                self.location,
            )
        return self.value

    def validate(self, model: type[Model]) -> Model:
        """Build `model` from this node, or raise InputError at the location of the invalid value."""
        try:
            return model.model_validate(self.unwrap())
        except ValidationError as validation_error:
            errors = validation_error.errors()
        # A misspelt key is reported as both unknown and missing. The unknown key is the cause.
        error = next((error for error in errors if error["type"] == "extra_forbidden"), errors[0])
        problem, hint = _describe_error(error, model)
        raise InputError(problem, hint, self.find_nearest(error["loc"]).location)


def format_key_path(path: Sequence[str | int]) -> str:
    """Return `layers[0].width` for `("layers", 0, "width")`."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".")


def _describe_error(error: ErrorDetails, model: type[BaseModel]) -> tuple[str, str]:
    """Return the problem and the hint for one validation error of `model`."""
    if error["type"] == "extra_forbidden":
        *path, key = error["loc"]
        problem = f"unknown key '{key}'"
        hint = format_choices_hint(str(key), _list_field_names(model, path), "Known keys")
    elif error["type"] == "missing":
        *path, key = error["loc"]
        problem = f"'{key}' is missing"
        hint = "Add it."
    else:
        path = [key for key in error["loc"] if not _UNION_MEMBER_PATTERN.search(str(key))]
        problem, hint = _describe_invalid_value(error["input"], error["msg"])
    key_path = format_key_path(path)
    return f"{key_path}: {problem}" if key_path else problem, hint


def _describe_invalid_value(value: object, pydantic_message: str) -> tuple[str, str]:
    hint = pydantic_message.removeprefix("Value error, ").replace("Input", "It").replace("tuple", "list")
    hint = hint.rstrip(".") + "."
    if value is None:
        return "it has no value", hint
    if isinstance(value, dict | list):
        return "not valid", hint
    if isinstance(value, str) and re.fullmatch(r"[\d.]+", value):
        hint += " Remove the quotes."
    return f"{value!r} is not valid", hint


def _list_field_names(model: type[BaseModel], path: Sequence[str | int]) -> list[str]:
    """Return the field names of the nested model at `path`."""
    for key in path:
        if isinstance(key, str) and key in model.model_fields:
            annotation = model.model_fields[key].annotation
            field_types: list[Any] = [annotation, *get_args(annotation)]
            nested_models = [field_type for field_type in field_types if hasattr(field_type, "model_fields")]
            if nested_models:
                model = nested_models[0]
    return list(model.model_fields)


def read(path: Path) -> Node:
    """Parse the YAML file at `path`. Raise InputError if it is missing, invalid or over a size limit."""
    if not path.is_file():
        raise InputError("no such file", "Check the path.", path)
    byte_count = path.stat().st_size
    if byte_count > MAX_BYTES:
        raise InputError(
            f"file size must be <= {MAX_BYTES:,} bytes, got {byte_count:,}",
            "Check that this is the right file.",
            path,
        )
    return parse(path.read_bytes(), str(path))


def parse(text: bytes | str, source: str) -> Node:
    """Parse YAML `text`, with locations of the form `source:line:column`. Tags construct no objects."""
    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        location = _format_location(source, error.problem_mark) if error.problem_mark else source
        if "'\\t'" in str(error.problem):
            raise InputError("a tab is not allowed in YAML", "Use spaces.", location) from None
        hint = "Check the indentation, brackets and quotes on this line and the previous one."
        raise InputError(f"not valid YAML: {error.problem}", hint, location) from None
    except yaml.YAMLError:
        raise InputError("not UTF-8 text", "Save the file as UTF-8.", source) from None
    except RecursionError:
        raise InputError(f"nested more than {MAX_DEPTH} deep", "Reduce the nesting.", source) from None
    if root is None:
        return Node(None, source)
    return _Converter(source).convert_node(root, root.start_mark, depth=0)


def _format_location(source: str, mark: yaml.Mark) -> str:
    return f"{source}:{mark.line + 1}:{mark.column + 1}"


def _parse_scalar(text: str) -> bool | int | float | str | None:
    if _NULL_PATTERN.fullmatch(text):
        return None
    if _BOOL_PATTERN.fullmatch(text):
        return text.lower() == "true"
    if _INT_PATTERN.fullmatch(text):
        return int(text)
    if _FLOAT_PATTERN.fullmatch(text):
        return float(text)
    return text


class _Converter:
    """Expands PyYAML's node graph into a tree of `Node`, and enforces MAX_VALUES and MAX_DEPTH."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._value_count = 0

    def convert_node(self, node: yaml.Node, mark: yaml.Mark, depth: int) -> Node:
        """Convert `node`, and locate it at `mark`. The mark of a value in a mapping is that of its key."""
        location = _format_location(self._source, mark)
        self._value_count += 1
        if depth > MAX_DEPTH or self._value_count > MAX_VALUES:
            raise InputError(
                f"more than {MAX_VALUES:,} values, or nested more than {MAX_DEPTH} deep",
                "Look for an alias that contains itself or is repeated many times.",
                location,
            )
        if isinstance(node, yaml.SequenceNode):
            items = [self.convert_node(item, item.start_mark, depth + 1) for item in node.value]
            return Node(items, location)
        if isinstance(node, yaml.MappingNode):
            return Node(self._convert_mapping(node, depth + 1), location)
        if isinstance(node, yaml.ScalarNode) and not node.style:  # unquoted
            return Node(_parse_scalar(node.value), location)
        return Node(node.value, location)

    def _convert_mapping(self, mapping: yaml.MappingNode, depth: int) -> dict[str, Node]:
        merged_entries: dict[str, Node] = {}  # from the merge key, `<<`
        entries: dict[str, Node] = {}
        for key_node, value_node in mapping.value:
            key = key_node.value
            child = self.convert_node(value_node, key_node.start_mark, depth)
            if not isinstance(key, str):
                raise InputError("a key must be a scalar", "Look for doubled braces.", child.location)
            if key in entries:
                hint = f"Remove it here or at {entries[key].location}."
                raise InputError(f"duplicate key '{key}'", hint, child.location)
            if ":" in key and child.value is None:
                raise InputError(f"'{key}' has no value", "Put a space after the colon.", child.location)
            if key == "<<":
                merged_entries = child.require_mapping("the value of <<")
            else:
                entries[key] = child
        return merged_entries | entries


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


# Quotes the strings that `parse` would read as numbers, such as "1e-3".
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(f"^(?:{_FLOAT_PATTERN.pattern})$"), None)


def dump(data: object) -> str:
    """Return plain `data` as YAML, in its key order and without aliases."""
    return yaml.dump(
        data, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110
    )
