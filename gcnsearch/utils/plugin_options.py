"""Validating a plugin's options, which are the keyword-only parameters of its constructor."""

import inspect
from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict, create_model

from gcnsearch.utils.yaml_file import Node


@cache
def create_option_model(plugin: type) -> type[BaseModel]:
    """Return a schema with one field for each keyword-only parameter of the constructor of `plugin`."""
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(plugin, eval_str=True).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY:
            annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
            default = ... if parameter.default is parameter.empty else parameter.default  # `...`: required
            fields[name] = (annotation, default)
    return create_model(plugin.__name__, __config__=ConfigDict(extra="forbid", allow_inf_nan=False), **fields)


def validate_options(plugin: type, options: Node) -> dict[str, Any]:
    """Return the keyword arguments for `plugin`, or raise InputError at the invalid option's location."""
    return dict(options.validate(create_option_model(plugin)))
