import pytest
from matplotlib.ticker import MaxNLocator

from gcnsearch.reporting.charts import Chart, Marker


@pytest.mark.parametrize(("low", "high"), [(0.013, 0.087), (0.4, 2.3), (-3, 41), (120, 9800)])
def test_ticks_match_matplotlib_locator(low, high):
    ticks = Chart("x", "y", [Marker(low, 0), Marker(high, 1)]).compute_geometry().x_ticks
    expected = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high)
    assert [float(tick.label) for tick in ticks] == pytest.approx(expected)


@pytest.mark.parametrize("value", [0, 1.1])
def test_axis_of_single_value_has_two_ticks(value):
    first, last = Chart("x", "y", [Marker(value, value)]).compute_geometry().x_ticks
    assert float(first.label) <= value < float(last.label)
