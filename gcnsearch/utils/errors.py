"""The errors that commands report without a traceback."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_MAX_DESCRIPTION_LENGTH = 500


class InputError(Exception):
    """An invalid argument, file or setting that the user can correct. A command exits with code 2.

    Args:
        problem: What is wrong, with the parameter and its value.
        hint: How to correct it. May have several lines.
        location: The path, `file:line:column` or option that contains the error. Stored as a string, which
            is empty for None.
    """

    def __init__(self, problem: str, hint: str = "", location: object = None) -> None:
        self.problem = problem
        self.hint = hint
        self.location = "" if location is None else str(location)
        super().__init__(problem, hint, self.location)

    def __str__(self) -> str:
        heading = f"{self.location}: {self.problem}" if self.location else self.problem
        return "\n  ".join([heading, *self.hint.splitlines()])


class WorkerError(ConnectionError):
    """A worker process failed to start or was lost. The input is not known to be at fault."""


@contextmanager
def error_location(location: object) -> Iterator[None]:
    """Set `location` on any InputError that the block raises, replacing its previous location."""
    try:
        yield
    except InputError as error:
        raise InputError(error.problem, error.hint, location) from None


def describe_exception(error: BaseException) -> str:
    """Return the type and message of `error`, truncated for a log entry."""
    return f"{type(error).__name__}: {error}"[:_MAX_DESCRIPTION_LENGTH]


def format_choices_hint(name: str, choices: Iterable[str], title: str = "Choose from") -> str:
    """Return the hint for an unknown `name`: the closest of `choices`, then all of them after `title`."""
    sorted_choices = sorted(choices)
    close_matches = difflib.get_close_matches(name.lower(), sorted_choices, n=1)
    suggestion = f"Did you mean '{close_matches[0]}'? " if close_matches else ""
    return f"{suggestion}{title}: {', '.join(sorted_choices) or 'none'}."


def check_version(version: object, max_version: int, location: object) -> None:
    """Raise InputError unless a stored file's format `version` is an integer from 1 to `max_version`."""
    if type(version) is not int or version < 1:
        raise InputError(
            f"the format version must be an integer >= 1, got {version!r}",
            f"The current version is {max_version}.",
            location,
        )
    if version > max_version:
        raise InputError(
            f"written by a newer gcnsearch (format version {version}; this release reads up to {max_version})",
            "Upgrade gcnsearch to open it.",
            location,
        )
