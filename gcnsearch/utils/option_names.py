"""Naming an option in a message as the caller spells it: a flag in a command, a keyword argument in Python."""

import os

# An environment variable, so that worker processes inherit the spelling. `cli.main` sets it.
CLI_VARIABLE = "GCNSEARCH_CLI"


def is_command_line() -> bool:
    """Return whether this process runs a `gcnsearch` command, or is a worker of one."""
    return CLI_VARIABLE in os.environ


def format_option(name: str, value: object = None) -> str:
    """Return `--start-from ctrgcn` in a command, and `start_from='ctrgcn'` in Python.

    Args:
        name: The name of the Python argument.
        value: The value to show, or None for the name alone. True stands for a flag that takes no value.
    """
    if is_command_line():
        flag = f"--{name.replace('_', '-')}"
        return flag if value is None or value is True else f"{flag} {value}"
    return f"`{name}`" if value is None else f"{name}={value!r}"


def format_override(key: str, value: object = "...") -> str:
    """Return `--set epochs=3` in a command, and `overrides={'epochs': 3}` in Python."""
    if is_command_line():
        return f"--set {key}={str(value).lower() if isinstance(value, bool) else value}"
    return f"overrides={{{key!r}: {value if value == '...' else repr(value)}}}"


def format_override_location(key: str) -> str:
    """Return the location of an error in an override: `--set epochs`, or `overrides['epochs']` in Python."""
    return f"--set {key}" if is_command_line() else f"overrides[{key!r}]"
