"""Locating known architectures in a space, so that a search can start from them."""

from typing import Any

from gcnsearch.space.decisions import Decision, Point
from gcnsearch.space.loading import load_architecture
from gcnsearch.space.space import Space
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option


def locate_initial_point(reference: str, space: Space, full_size_space: Space) -> Point:
    """Return the point of `space` that corresponds to the architecture `reference`.

    An architecture that lies only in `full_size_space` keeps the values that both spaces offer, such as its
    modules, and takes the defaults of `space` for the rest.

    Raises:
        InputError: If the architecture lies in neither space.
    """
    architecture = load_architecture(reference)
    if (point := space.locate(architecture)) is not None:
        return {**space.get_default_point(), **point}
    if (point := full_size_space.locate(architecture)) is None:
        hint = "The published models are points of unified.yaml."
        raise InputError(f"'{reference}' is not a point of {space.name}", hint, format_option("start_from"))
    return {
        decision.name: _convert_value(
            point[decision.name], full_size_space.all_decisions[decision.name], decision
        )
        if decision.name in point
        else decision.default
        for decision in space.decisions
    }


def _convert_value(value: Any, source: Decision, target: Decision) -> Any:
    """Return the value of `target` that means the same as `value` of `source`, or else its default."""
    if source.kind != target.kind:
        return target.default
    if target.kind == "range":
        return value if target.contains_value(value) else target.default
    if target.kind == "one_of":
        option = source.options[value]
        return target.options.index(option) if option in target.options else target.default
    value_by_option = dict(zip(source.options, value, strict=True))
    values = [value_by_option.get(option, False) for option in target.options]
    if target.kind == "any_of":
        return values
    return [weight / sum(values) for weight in values] if any(values) else target.default
