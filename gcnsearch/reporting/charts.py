"""The geometry of the report's charts. The templates render it as SVG, and escape all text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

# The size of a chart and the edges of its plot area, in SVG units.
WIDTH = 720
HEIGHT = 280
LEFT = 56
RIGHT = 704
TOP = 12
BOTTOM = 236
_TARGET_TICK_INTERVALS = 5


class Marker(NamedTuple):
    x: float
    y: float
    css_class: str = ""
    tooltip: str = ""


class Tick(NamedTuple):
    position: float
    label: str


class ChartGeometry(NamedTuple):
    """A chart in SVG coordinates."""

    scatter: list[Marker]
    line: list[Marker]
    x_ticks: list[Tick]
    y_ticks: list[Tick]


@dataclass(frozen=True)
class Chart:
    """A scatter plot and a polyline, in data coordinates."""

    x_label: str
    y_label: str
    scatter: Sequence[Marker] = ()
    line: Sequence[Marker] = ()

    def compute_geometry(self) -> ChartGeometry:
        markers = [*self.scatter, *self.line]
        x_axis = _Axis([marker.x for marker in markers], LEFT, RIGHT)
        y_axis = _Axis([marker.y for marker in markers], BOTTOM, TOP)

        def transform_marker(marker: Marker) -> Marker:
            return marker._replace(x=x_axis.to_position(marker.x), y=y_axis.to_position(marker.y))

        return ChartGeometry(
            scatter=[transform_marker(marker) for marker in self.scatter],
            line=[transform_marker(marker) for marker in self.line],
            x_ticks=x_axis.list_ticks(),
            y_ticks=y_axis.list_ticks(),
        )


def create_step_line(markers: Sequence[Marker]) -> list[Marker]:
    """Return the vertices of a line that keeps each marker's y until the next marker's x."""
    vertices = []
    for marker, next_marker in pairwise([*markers, *markers[-1:]]):
        vertices += [marker, Marker(next_marker.x, marker.y)]
    return vertices


class _Axis:
    """A linear axis that covers `values`, from SVG position `start` to `end`, with a tick at both ends.

    The ticks are those of matplotlib's `MaxNLocator(5, steps=[1, 2, 5, 10])`. Importing that takes longer
    than writing the whole report, which every budgeted run ends with.
    """

    def __init__(self, values: Sequence[float], start: int, end: int) -> None:
        self._start = start
        self._end = end
        low = min(values)
        high = max(values)
        span = high - low if high > low else abs(high) or 1
        min_step = span / _TARGET_TICK_INTERVALS
        magnitude = 10 ** math.floor(math.log10(min_step))
        self._step = next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor >= min_step)
        # A tick's value is its index times the step.
        self._first_index = math.floor(low / self._step)
        self._last_index = max(self._first_index + 1, math.ceil(high / self._step))

    def to_position(self, value: float) -> float:
        offset = (self._end - self._start) * (value / self._step - self._first_index)
        return round(self._start + offset / (self._last_index - self._first_index), 1)

    def list_ticks(self) -> list[Tick]:
        values = [index * self._step for index in range(self._first_index, self._last_index + 1)]
        return [Tick(self.to_position(value), f"{value:.6g}") for value in values]
