"""Time budgets."""

import math
import re
import time
from collections.abc import Callable

from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option

USABLE_FRACTION = 0.93  # of the remaining time; the rest allows for a machine that slows down
TOLERANCE_SECONDS = 3.0  # a run overruns by at most this or a tenth of its budget, whichever is larger
_SUGGESTION_HEADROOM = 1.35  # the next attempt times the machine again, and may find it slower by this factor
_SHORT_BUDGET_SECONDS = 5
_SECONDS_PER_UNIT = {"h": 3600, "m": 60, "s": 1}
_DURATION_TERM = r"(\d+(?:\.\d+)?)\s*(h|m|s)(?:ours?|in|inutes?|ec|econds?)?\s*"


class Budget:
    """A wall-time limit. Time counts from construction, or from the call of `start_clock`.

    Args:
        duration: A number of seconds, or text such as "90s", "10m" or "1h30m".
        clock: Returns a monotonic time in seconds. By default, `time.monotonic`.

    Raises:
        InputError: If `duration` is malformed or not positive.
    """

    def __init__(self, duration: str | float, clock: Callable[[], float] | None = None) -> None:
        self.seconds = _parse_duration(duration)
        self._clock = clock or time.monotonic
        self._start_time = self._clock()
        self._uncounted_seconds = 0.0

    def start_clock(self, import_modules: Callable[[], None]) -> float:
        """Restart the elapsed time, call `import_modules`, and return the start time as a value of `clock`.

        The imports count for at most a quarter of the budget beyond its first 5 seconds. Otherwise they would
        use half of a budget of a few seconds.
        """
        import_start_time = self._clock()
        import_modules()
        max_counted_seconds = max(0.0, self.seconds - _SHORT_BUDGET_SECONDS) / 4
        self._uncounted_seconds = max(0.0, self._clock() - import_start_time - max_counted_seconds)
        self._start_time = import_start_time + self._uncounted_seconds
        return self._start_time

    def get_elapsed_seconds(self) -> float:
        return self._clock() - self._start_time

    def require_seconds(self, remaining_seconds: float, allowed_overrun: float, work: str) -> None:
        """Check that the elapsed time plus `remaining_seconds` fits in this budget.

        Args:
            remaining_seconds: The estimated duration of the minimum useful work.
            allowed_overrun: The seconds by which that work may exceed the budget.
            work: A description of that work, for the error message.

        Raises:
            InputError: If it does not fit. The message gives a budget that a second attempt accepts.
        """
        required_seconds = self.get_elapsed_seconds() + remaining_seconds
        if required_seconds <= self.seconds + allowed_overrun:
            return
        suggested_seconds = (
            _SUGGESTION_HEADROOM * required_seconds + self._uncounted_seconds - allowed_overrun
        )
        suggestion = f"{math.ceil(suggested_seconds)}s"
        raise InputError(
            f"budget must be at least {suggestion} for {work} on this machine, got {self.seconds:g}s",
            f"Give {format_option('budget', suggestion)} or more, "
            "or use a smaller network, fewer frames or less data.",
            format_option("budget"),
        )


def _parse_duration(duration: str | float) -> float:
    text = duration.strip().lower() if isinstance(duration, str) else f"{duration:f}s"
    terms = re.findall(_DURATION_TERM, text) if re.fullmatch(f"(?:{_DURATION_TERM})+", text) else []
    seconds = sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in terms)
    if not seconds:
        raise InputError(
            f"budget must be a positive duration, got {duration!r}",
            "Give a unit: 90s, 10m or 1h30m.",
            format_option("budget"),
        )
    return seconds


def compute_closing_margin(budget_seconds: float) -> float:
    """Return the seconds reserved at the end of a budget for the result, the report and estimation errors."""
    return max(0.03 * budget_seconds, min(2.0, 0.12 * budget_seconds))


def round_epochs(epochs: float) -> float:
    """Round down to a whole number from 10 epochs. Below that, round to three decimals and at least 0.001."""
    return math.floor(epochs) if epochs >= 10 else max(0.001, round(epochs, 3))
