"""The syntax tree of a space file: plain values, and choices between values.

Every expression evaluates to a *sequence* of values. Most produce exactly one. A subset or a repeat produces
any number, which are spliced into the enclosing list. An expression whose `when:` is false produces none.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

from gcnsearch.space.decisions import Chooser, Decision, Point
from gcnsearch.utils.yaml_file import Node

MAX_MODULE_VARIANTS = 256
_WEIGHT_SUM_TOLERANCE = 1e-4

Variant = list[Node]
"""One sequence of values that an expression can produce, with their source locations."""

Matches = Iterator[tuple[Point, int]]
"""Pairs of a point and the number of values that an expression produces at that point."""


class Expression(ABC):
    @abstractmethod
    def resolve(self, choose: Chooser) -> list[Any]:
        """Return the plain values at one point. `choose` is called only for the active decisions."""

    @abstractmethod
    def list_variants(self, fixed: Point) -> list[Variant]:
        """Return a few choice-free variants that together cover every option and module that `fixed` allows."""

    @abstractmethod
    def match(self, values: Sequence[Any], point: Point) -> Matches:
        """Yield each extension of `point` at which this produces a prefix of `values`, and the prefix length."""


@dataclass(frozen=True)
class Constant(Expression):
    """A value that contains no choice."""

    node: Node
    value: Any

    def resolve(self, choose: Chooser) -> list[Any]:
        return [self.value]

    def list_variants(self, fixed: Point) -> list[Variant]:
        return [[self.node]]

    def match(self, values: Sequence[Any], point: Point) -> Matches:
        if values and normalize_value(values[0]) == normalize_value(self.value):
            yield point, 1


@dataclass(frozen=True)
class Record(Expression):
    """A mapping. A field that produces no value is omitted."""

    fields: dict[str, Expression]
    location: str

    def resolve(self, choose: Chooser) -> list[Any]:
        return [{key: value for key, field in self.fields.items() for value in field.resolve(choose)}]

    def list_variants(self, fixed: Point) -> list[Variant]:
        field_variants = [field.list_variants(fixed) for field in self.fields.values()]
        combinations: Iterator[tuple[Variant, ...]]
        if "type" in self.fields:
            # Each combination of a module's options is a distinct module, which a supernet must contain.
            combinations = islice(product(*field_variants), MAX_MODULE_VARIANTS)
        else:
            combinations = _zip_cyclic(field_variants)
        return [[self._create_node(combination)] for combination in combinations]

    def _create_node(self, field_values: Sequence[Variant]) -> Node:
        entries = {key: node for key, nodes in zip(self.fields, field_values, strict=True) for node in nodes}
        return Node(entries, self.location)

    def match(self, values: Sequence[Any], point: Point) -> Matches:
        if not values:
            return
        record = _expand_module_name(values[0])
        if not isinstance(record, dict):
            return
        if "type" in record and record.keys() - {*self.fields, "compat"}:  # a module with other options
            return
        points = [point]
        for key, field in self.fields.items():
            # A key that `record` omits constrains no decision here. `Space.locate` compares the results.
            if key in record and key != "compat":
                points = [
                    extended for partial in points for extended, _ in field.match([record[key]], partial)
                ]
        for matched_point in points:
            yield matched_point, 1


@dataclass(frozen=True)
class Items(Expression):
    """A list: the concatenation of the values that its entries produce."""

    entries: list[Expression]
    location: str

    def resolve(self, choose: Chooser) -> list[Any]:
        return [[value for entry in self.entries for value in entry.resolve(choose)]]

    def list_variants(self, fixed: Point) -> list[Variant]:
        return [[Node(nodes, self.location)] for nodes in _concatenate_variants(self.entries, fixed)]

    def match(self, values: Sequence[Any], point: Point) -> Matches:
        if values and isinstance(values[0], list):
            for matched_point, length in _match_sequence(self.entries, values[0], point):
                if length == len(values[0]):
                    yield matched_point, 1


@dataclass(frozen=True)
class OneOf(Expression):
    """Exactly one of the options."""

    decision: Decision
    options: list[Expression]

    def resolve(self, choose: Chooser) -> list[Any]:
        return self.options[choose(self.decision)].resolve(choose)

    def list_variants(self, fixed: Point) -> list[Variant]:
        indices = _list_possible_indices(self.decision, fixed)
        return [variant for index in indices for variant in self.options[index].list_variants(fixed)]

    def match(self, values: Sequence[Any], point: Point) -> Matches:
        for index in _list_possible_indices(self.decision, point):
            yield from self.options[index].match(values, {**point, self.decision.name: index})


@dataclass(frozen=True)
class AnyOf(Expression):
    """A subset of the options, in their written order."""

    decision: Decision
    options: list[Expression]

    def resolve(self, choose: Chooser) -> list[Any]:
        options = self._select_options(choose(self.decision))
        return [value for option in options for value in option.resolve(choose)]

    def list_variants(self, fixed: Point) -> list[Variant]:
        mask = fixed.get(self.decision.name, [True] * len(self.options))
        return _concatenate_variants(self._select_options(mask), fixed)

    def match(self, values: Sequence[Any], point: Point) -> Matches:
        name = self.decision.name

        def extend_mask(mask: list[bool], partial_point: Point, offset: int) -> Matches:
            """Match the options after the first `len(mask)` against `values[offset:]`."""
            if len(mask) == len(self.options):
                if partial_point.get(name, mask) == mask:
                    yield {**partial_point, name: mask}, offset
                return
            for extended_point, length in self.options[len(mask)].match(values[offset:], partial_point):
                if length:
                    yield from extend_mask([*mask, True], extended_point, offset + length)
            yield from extend_mask([*mask, False], partial_point, offset)

        return extend_mask([], point, 0)

    def _select_options(self, mask: Sequence[float]) -> list[Expression]:
        return [option for option, is_selected in zip(self.options, mask, strict=True) if is_selected]


class MixOf(AnyOf):
    """A subset of modules, each with its mixture weight under the key `weight`."""

    def resolve(self, choose: Chooser) -> list[Any]:
        return [
            {**_expand_module_name(module), "weight": weight}
            for option, weight in zip(self.options, choose(self.decision), strict=True)
            if weight
            for module in option.resolve(choose)
        ]

    def match(self, values: Sequence[Any], point: Point) -> Matches:
        name = self.decision.name
        module_weights = [value.get("weight", 1.0) if isinstance(value, dict) else 1.0 for value in values]
        modules = [_drop_key(value, "weight") for value in values]
        for matched_point, length in super().match(modules, _drop_key(point, name)):
            remaining_weights = iter(module_weights)
            weights = [next(remaining_weights) if is_selected else 0.0 for is_selected in matched_point[name]]
            if abs(sum(weights) - 1) < _WEIGHT_SUM_TOLERANCE and point.get(name, weights) == weights:
                yield {**matched_point, name: weights}, length


@dataclass(frozen=True)
class Range(Expression):
    """A number between two bounds."""

    decision: Decision
    location: str

    def resolve(self, choose: Chooser) -> list[Any]:
        return [choose(self.decision)]

    def list_variants(self, fixed: Point) -> list[Variant]:
        decision = self.decision
        values = [fixed[decision.name]] if decision.name in fixed else [decision.low, decision.high]
        return [[Node(value, self.location)] for value in values]

    def match(self, values: Sequence[Any], point: Point) -> Matches:
        name = self.decision.name
        if values and self.decision.contains_value(values[0]) and point.get(name, values[0]) == values[0]:
            yield {**point, name: values[0]}, 1


@dataclass(frozen=True)
class Repeat(Expression):
    """The first `count` copies of a layer."""

    count: Expression
    copies: list[Expression]  # as many as the maximum count, each with its own decisions

    def resolve(self, choose: Chooser) -> list[Any]:
        (count,) = self.count.resolve(choose)
        return [value for copy in self.copies[:count] for value in copy.resolve(choose)]

    def list_variants(self, fixed: Point) -> list[Variant]:
        max_count = max(node.value for (node,) in self.count.list_variants(fixed))
        return _concatenate_variants(self.copies[:max_count], fixed)

    def match(self, values: Sequence[Any], point: Point) -> Matches:
        for count in range(len(self.copies), -1, -1):
            for partial_point, _ in self.count.match([count], point):
                yield from _match_sequence(self.copies[:count], values, partial_point)


@dataclass(frozen=True)
class When(Expression):
    """The values of `body` if the `one_of` decision takes one of `allowed_indices`, and otherwise none."""

    decision: Decision
    allowed_indices: frozenset[int]
    body: Expression

    def resolve(self, choose: Chooser) -> list[Any]:
        return self.body.resolve(choose) if choose(self.decision) in self.allowed_indices else []

    def list_variants(self, fixed: Point) -> list[Variant]:
        name = self.decision.name
        if name in fixed and fixed[name] not in self.allowed_indices:
            return [[]]
        return self.body.list_variants(fixed)

    def match(self, values: Sequence[Any], point: Point) -> Matches:
        for index in _list_possible_indices(self.decision, point):
            extended_point = {**point, self.decision.name: index}
            if index in self.allowed_indices:
                yield from self.body.match(values, extended_point)
            else:
                yield extended_point, 0


def normalize_value(value: Any) -> Any:
    """Return plain `value` without `compat:` keys, and with each module that has no options as its name."""
    if isinstance(value, list):
        return [normalize_value(item) for item in value]
    if isinstance(value, dict):
        value = {key: normalize_value(item) for key, item in value.items() if key != "compat"}
        return value["type"] if value.keys() == {"type"} else value
    return value


def _expand_module_name(value: Any) -> Any:
    return {"type": value} if isinstance(value, str) else value


def _drop_key(value: Any, key: str) -> Any:
    return {name: item for name, item in value.items() if name != key} if isinstance(value, dict) else value


def _list_possible_indices(decision: Decision, point: Point) -> Sequence[int]:
    """Return the option index that `point` gives a `one_of` decision, or all indices if it gives none."""
    return [point[decision.name]] if decision.name in point else range(len(decision.options))


def _zip_cyclic(columns: Sequence[list[Variant]]) -> Iterator[tuple[Variant, ...]]:
    """Zip `columns` to the length of the longest, cycling through the shorter ones."""
    for row_index in range(max(map(len, columns), default=1)):
        yield tuple(column[row_index % len(column)] for column in columns)


def _concatenate_variants(entries: Sequence[Expression], fixed: Point) -> list[Variant]:
    rows = _zip_cyclic([entry.list_variants(fixed) for entry in entries])
    return [[node for variant in row for node in variant] for row in rows]


def _match_sequence(entries: Sequence[Expression], values: Sequence[Any], point: Point) -> Matches:
    """Match `entries` against consecutive runs of `values`, with backtracking."""
    if not entries:
        yield point, 0
        return
    for head_point, head_length in entries[0].match(values, point):
        for matched_point, tail_length in _match_sequence(entries[1:], values[head_length:], head_point):
            yield matched_point, head_length + tail_length
