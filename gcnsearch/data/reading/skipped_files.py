"""The policy for invalid files: a few are skipped and listed; many abort an import, but not a prediction."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from gcnsearch.data.clip import Skipped
from gcnsearch.utils import progress
from gcnsearch.utils.errors import InputError

Item = TypeVar("Item")

_MAX_FAILURE_FRACTION = 0.1
_MIN_FAILURE_LIMIT = 3  # applies where `_MAX_FAILURE_FRACTION` would allow fewer
_MAX_INITIAL_FAILURES = 50  # abort if this many fail before any succeeds
_MAX_LISTED_ERRORS = 5


def try_parse(parse: Callable[[], Iterable[Item]], location: object) -> list[Item] | InputError:
    """Return the items of `parse()`, or the error that it raises, with `location` as its default location."""
    try:
        return list(parse())
    except InputError as error:
        return InputError(error.problem, error.hint, error.location or location)
    except OSError as error:
        return InputError(error.strerror or str(error), "Check the file's permissions.", location)


def skip_failures(
    results: Iterable[list[Item] | InputError], total: int, unit: str = "files", *, lenient: bool = False
) -> Iterator[Item | Skipped]:
    """Yield the items of each successful result and a `Skipped` for each error, and report progress.

    Args:
        results: Return values of `try_parse`.
        total: The number of results.
        unit: The plural noun for a result in the error message.
        lenient: Whether to raise only if every result is an error.

    Raises:
        InputError: As soon as too many results are errors.
    """
    failure_limit = max(_MIN_FAILURE_LIMIT, int(_MAX_FAILURE_FRACTION * total))
    failure_limit = max(
        1, min(failure_limit, (total - 1) // 2)
    )  # under half of the results, but at least one
    errors: list[InputError] = []
    with progress.track("Reading", total) as advance:
        for read_count, result in enumerate(results, 1):
            advance(1)
            if not isinstance(result, InputError):
                yield from result
                continue
            if total == 1:
                raise result
            errors.append(result)
            exceeds_limit = len(errors) > failure_limit or len(errors) == read_count == _MAX_INITIAL_FAILURES
            if len(errors) == total or (exceeds_limit and not lenient):
                examples = "".join(
                    f"{error.location}: {error.problem}\n" for error in errors[:_MAX_LISTED_ERRORS]
                )
                raise InputError(
                    f"{len(errors)} of the first {read_count} {unit} cannot be read, which is too many to skip",
                    examples + errors[0].hint,
                )
            yield Skipped(result.location, result.problem)
