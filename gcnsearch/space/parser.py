"""Parsing the YAML of a space into an expression and its named decisions."""

from dataclasses import replace
from typing import Annotated, Any, get_args

from pydantic import Field, JsonValue, StrictFloat, StrictInt

from gcnsearch.space import expressions
from gcnsearch.space.architecture import MAX_LAYERS, SHARED_SLOTS, format_value
from gcnsearch.space.decisions import Decision, DecisionKind
from gcnsearch.space.expressions import Expression
from gcnsearch.utils.errors import InputError, format_choices_hint
from gcnsearch.utils.schema import FrozenModel
from gcnsearch.utils.yaml_file import MAX_VALUES, Node, format_key_path

KINDS: tuple[DecisionKind, ...] = get_args(DecisionKind)

_Options = Annotated[list[JsonValue], Field(min_length=1)]
_KeyPath = tuple[str | int, ...]


class _Choice(FrozenModel):
    one_of: _Options | None = None
    any_of: _Options | None = None
    mix_of: _Options | None = None
    range: tuple[StrictFloat, StrictFloat] | None = None
    step: Annotated[StrictInt | StrictFloat, Field(gt=0)] | None = None
    log: bool = False
    name: str | None = None  # choices with the same name are one decision
    default: JsonValue = None


def is_choice(node: Node) -> bool:
    return isinstance(node.value, dict) and any(kind in node.value for kind in KINDS)


class Parser:
    """Parses one space, and collects its `decisions` in file order."""

    def __init__(self) -> None:
        self.decisions: dict[str, Decision] = {}
        self._value_count = 0

    def parse(self, node: Node, path: _KeyPath = (), *, in_list: bool = False) -> Expression:
        """Return the expression for `node`.

        Args:
            node: The YAML to parse.
            path: The key path of `node`, which is the default name of a decision.
            in_list: Whether `node` is an element of a list, into which it may splice any number of values.
        """
        self._value_count += 1
        if self._value_count > MAX_VALUES:
            raise InputError(
                f"the space has more than {MAX_VALUES:,} values", "Reduce the `repeat` counts.", node.location
            )
        if isinstance(node.value, list):
            return self._parse_list(node, path)
        if not isinstance(node.value, dict):
            return expressions.Constant(node, node.value)
        if "when" in node.value:
            return self._parse_when(node, path, in_list)
        if "repeat" in node.value and len(path) == 2 and path[0] == "layers":
            return self._parse_repeat(node, path)
        if is_choice(node):
            return self._parse_choice(node, path, in_list)
        return self._parse_record(node, path)

    def _parse_list(self, node: Node, path: _KeyPath) -> Expression:
        entries = [self.parse(item, (*path, index), in_list=True) for index, item in enumerate(node.value)]
        if all(isinstance(entry, expressions.Constant) for entry in entries):
            return expressions.Constant(node, node.unwrap())
        return expressions.Items(entries, node.location)

    def _parse_record(self, node: Node, path: _KeyPath) -> Expression:
        for key, child in node.value.items():
            if isinstance(child.value, list) and key.lower().endswith("of"):  # such as `anyof` or `one-of`
                raise InputError(
                    f"unknown kind of choice '{key}'", format_choices_hint(key, KINDS), child.location
                )
        fields = {key: self.parse(child, (*path, key)) for key, child in node.value.items()}
        # Only a module is folded into a constant. A layer is matched key by key, since it may omit defaults.
        if "type" in fields and all(isinstance(field, expressions.Constant) for field in fields.values()):
            return expressions.Constant(node, node.unwrap())
        return expressions.Record(fields, node.location)

    def _parse_when(self, node: Node, path: _KeyPath, in_list: bool) -> Expression:
        body = self.parse(_drop_key(node, "when"), path, in_list=in_list)
        for name, condition in node.value["when"].require_mapping("`when`").items():
            one_of_names = [key for key, decision in self.decisions.items() if decision.kind == "one_of"]
            if name not in one_of_names:
                hint = format_choices_hint(
                    name, [key for key in one_of_names if "[" not in key], "Named so far"
                )
                raise InputError(f"no earlier `one_of` has the name '{name}'", hint, condition.location)
            # The decision adds or removes other values, which a supernet cannot represent.
            decision = replace(self.decisions[name], shared=False)
            self.decisions[name] = decision
            allowed_indices = frozenset(
                index
                for value in _list_items(condition)
                for index in _find_option_indices(decision.options, value)
            )
            body = expressions.When(decision, allowed_indices, body)
        return body

    def _parse_repeat(self, node: Node, path: _KeyPath) -> Expression:
        count_node = node.value["repeat"]
        count = self.parse(count_node, (*path, "repeat"))
        counts: list[Any] = [variant[0].value if variant else None for variant in count.list_variants({})]
        for value in counts:
            if type(value) is not int or not 0 <= value <= MAX_LAYERS:
                problem = f"`repeat` must be an integer from 0 to {MAX_LAYERS}, got {format_value(value)}"
                raise InputError(problem, location=count_node.location)
        body = _drop_key(node, "repeat")
        copies = [self.parse(body, (*path, index), in_list=True) for index in range(max(counts))]
        return expressions.Repeat(count, copies)

    def _parse_choice(self, node: Node, path: _KeyPath, in_list: bool) -> Expression:
        choice = node.validate(_Choice)
        kind, *other_kinds = (kind for kind in KINDS if kind in node.value)
        if other_kinds or getattr(choice, kind) is None:
            raise InputError(
                "a choice needs exactly one list", f"Give one of {', '.join(KINDS)}.", node.location
            )
        name = choice.name or format_key_path(path)
        if kind == "range":
            decision = self._register_decision(_create_range_decision(name, choice, node), node)
            return expressions.Range(decision, node.location)
        if kind == "mix_of" and "graphs" not in path:
            raise InputError("only graphs can be mixed", "Use `any_of` or `one_of` here.", node.location)

        labels = tuple(format_value(option) for option in getattr(choice, kind))
        decision = Decision(
            name,
            kind,
            labels,
            default=_parse_default(kind, labels, node.value.get("default")),
            has_explicit_default="default" in node.value,
            shared=_is_in_shared_slot(path),
        )
        decision = self._register_decision(decision, node)
        options = [
            self.parse(option, (*path, kind, index), in_list=in_list or kind != "one_of")
            for index, option in enumerate(node.value[kind].value)
        ]
        if kind == "one_of":
            return expressions.OneOf(decision, options)
        subset_class = expressions.AnyOf if kind == "any_of" else expressions.MixOf
        subset = subset_class(decision, options)
        return subset if in_list else expressions.Items([subset], node.location)

    def _register_decision(self, decision: Decision, node: Node) -> Decision:
        """Add `decision`, and return the first decision that was registered under its name."""
        first_decision = self.decisions.setdefault(decision.name, decision)
        if _get_domain(first_decision) != _get_domain(decision):
            raise InputError(
                f"the choices named '{decision.name}' differ",
                "Choices with the same name are one decision, so they need the same kind and number of options.",
                node.location,
            )
        self.decisions[decision.name] = replace(
            first_decision, shared=first_decision.shared and decision.shared
        )
        return first_decision


def _get_domain(decision: Decision) -> tuple[object, ...]:
    """Return the fields that determine which values `decision` can take."""
    return decision.kind, len(decision.options), decision.low, decision.high, decision.step


def _is_in_shared_slot(path: _KeyPath) -> bool:
    if path[0] != "layers":
        return False
    layer_key = next((key for key in path[2:] if isinstance(key, str)), None)  # skips the index of a repeat
    return layer_key in SHARED_SLOTS


def _create_range_decision(name: str, choice: _Choice, node: Node) -> Decision:
    low, high = node.value["range"].unwrap()  # `choice.range` has converted integers to floats
    step = choice.step
    if step is None and type(low) is int and type(high) is int:
        step = 1
    if low >= high:
        raise InputError(f"`range` must have low < high, got [{low}, {high}]", location=node.location)
    if choice.log and (low <= 0 or step):
        raise InputError(
            f"a `log` range must have low > 0 and no step, got low {low} and step {step}",
            "Write the bounds as decimals: integer bounds imply a step of 1.",
            node.location,
        )
    decision = Decision(name, "range", low=low, high=high, step=step, log=choice.log)
    default = decision.position_to_value(0.5) if choice.default is None else choice.default
    if not decision.contains_value(high):
        raise InputError(
            f"the upper bound {high} is not on the grid from {low} with step {step}",
            "Change `step` or the bound.",
            node.location,
        )
    if not decision.contains_value(default):
        raise InputError(
            f"`default` must be a value of the range [{low}, {high}], got {default!r}",
            "Check the bounds and `step`.",
            node.location,
        )
    return replace(decision, default=default, has_explicit_default=choice.default is not None)


def _parse_default(kind: DecisionKind, labels: tuple[str, ...], default: Node | None) -> Any:
    """Return the default value of a decision between options.

    Without `default`, that is the first option of a `one_of`, the empty subset, or the uniform mixture.
    """
    if kind == "one_of":
        return 0 if default is None else _find_option_indices(labels, default)[0]
    values = [] if default is None else _list_items(default)
    selected_indices = {_find_option_indices(labels, value)[0] for value in values}
    mask = [index in selected_indices for index in range(len(labels))]
    if kind == "any_of":
        return mask
    if not selected_indices:
        return [1 / len(labels)] * len(labels)
    return [1 / len(selected_indices) if is_selected else 0.0 for is_selected in mask]


def _find_option_indices(labels: tuple[str, ...], value: Node) -> list[int]:
    """Return the indices of the options that `value` names, exact matches first.

    A module's bare name also matches that module with any options.
    """
    name = format_value(value.unwrap())
    indices = [index for index, label in enumerate(labels) if label == name]
    indices += [index for index, label in enumerate(labels) if label.startswith(f"{name}(")]
    if not indices:
        raise InputError(
            f"'{name}' is not one of the options", format_choices_hint(name, labels), value.location
        )
    return indices


def _list_items(node: Node) -> list[Node]:
    """Return the items of a list, or any other node as a single item."""
    return node.value if isinstance(node.value, list) else [node]


def _drop_key(node: Node, key: str) -> Node:
    return Node({name: child for name, child in node.value.items() if name != key}, node.location)
