"""Units of time. A clip's times are always converted to seconds."""

import re

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.reading.names import TIME_UNITS
from gcnsearch.data.reading.reader import ReadContext

_TYPICAL_FRAME_SECONDS = 1 / 30
_MAX_STEP_IN_SECONDS = 2
_INFERRED_UNITS = {1e-3: "milliseconds", 1e-6: "microseconds", 1e-7: "ticks of 100 ns", 1e-9: "nanoseconds"}


def parse_time_unit(name: str) -> float | None:
    """Return seconds per unit for a name that ends in a unit, such as `timestamp_ms` or `Start (s)`."""
    words = re.findall(r"[A-Z]?[a-zµμ]+|[A-Z]+", name)
    last_word = words[-1].casefold() if words else ""
    if last_word in TIME_UNITS:
        return TIME_UNITS[last_word]
    return 1e-3 if last_word.endswith("ms") else None


def infer_time_unit(times: NDArray[np.float64], context: ReadContext) -> float:
    """Return seconds per unit of `times`: 1 for small steps, else the unit that is closest to 30 fps."""
    steps = np.diff(np.unique(times))
    step = float(np.median(steps)) if len(steps) else 0.0
    if step <= _MAX_STEP_IN_SECONDS:
        return 1
    unit = min(_INFERRED_UNITS, key=lambda unit: abs(np.log(step * unit / _TYPICAL_FRAME_SECONDS)))
    context.add_note(
        f"Times are taken to be in {_INFERRED_UNITS[unit]}. A name such as `time_s` states the unit."
    )
    return unit
