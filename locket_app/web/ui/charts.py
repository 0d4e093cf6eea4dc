"""Scales a training curve to the SVG line chart that the `line_charts` macro draws."""

from collections.abc import Sequence
from dataclasses import dataclass

from locket_app.core.formatting import format_count

# In the units of the SVG's viewBox, which is 100 wide and 60 high. The y axis points down.
_WIDTH = 100
_BASELINE = 58
_HEIGHT = 56

_MIN_X_AXIS_STEPS = 100  # so that the first few steps do not fill the whole width
_MIN_Y_MAX = 1e-9  # so that a curve of zeros divides by something


@dataclass(frozen=True)
class LineChart:
    """A curve with its captions."""

    title: str
    latest_value: str
    scale: str
    points: str  # the `points` attribute of an SVG polyline


def make_line_chart(
    title: str,
    curve: Sequence[tuple[int, float]],
    value_format: str,
    y_max: float | None = None,
) -> LineChart:
    """Scale (step, value) pairs to the chart. By default the y axis ends at the largest value."""
    if not curve:
        return LineChart(title, latest_value="…", scale="by step", points="")
    if y_max is None:
        y_max = max(_MIN_Y_MAX, *(value for _, value in curve))
    x_max = max(_MIN_X_AXIS_STEPS, *(step for step, _ in curve))
    points = []
    for step, value in curve:
        x = _WIDTH * step / x_max
        y = _BASELINE - _HEIGHT * value / y_max
        points.append(f"{x:.1f},{y:.1f}")
    last_step, last_value = curve[-1]
    return LineChart(
        title,
        latest_value=format(last_value, value_format),
        scale=f"0 to {y_max:.2g}, over {format_count(last_step, 'step')}",
        points=" ".join(points),
    )
