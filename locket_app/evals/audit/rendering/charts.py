"""Lays out the report's charts. `templates/chart.jinja` draws them, and `report.css` colours them.

Coordinates are in SVG units, in which y grows downwards.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from locket_app.evals.audit.rendering.explanations import (
    BAR_CHARTS,
    BAR_LABELS,
    LEGEND_LABELS,
    LINE_CHARTS,
    ChartText,
)
from locket_app.evals.audit.rendering.numbers import format_number
from locket_app.evals.audit.report import CONDITION_LABELS, Measure, Plot, Point, Row, Unit

_WIDTH = 380
_HEIGHT = 250
# The edges of the plotting area.
_LEFT = 62
_RIGHT = 362
_TOP = 10
_BOTTOM = 195
_LINE_HEIGHT = 13
_X_TICK_LABEL_Y = _BOTTOM + 15

_TICK_FRACTIONS = (0, 0.25, 0.5, 0.75, 1)
_Y_AXIS_LIMITS = (0.04, 0.2, 0.4, 1)  # A line chart takes the lowest that fits its points.
_MAX_BAR_WIDTH = 24
_MIN_BAR_HEIGHT = 2  # so that a value of zero still shows its colour
_GROUP_FILL = 0.8  # the most of its space that a group of bars may take
_CHANCE_OVERHANG = 3


class Line(NamedTuple):
    """A polyline through the points."""

    css_class: str
    points: Sequence[Point]


class Bar(NamedTuple):
    """A rectangle, by its top left corner and its size."""

    css_class: str
    x: float
    y: float
    width: float
    height: float


class Label(NamedTuple):
    """A text, with the SVG `text-anchor` that aligns it to its position."""

    x: float
    y: float
    text: str
    anchor: str = "middle"


@dataclass
class Chart:
    """The words of one chart, and its shapes in the order in which they are drawn."""

    text: ChartText
    width: int = _WIDTH
    height: int = _HEIGHT
    centre: Point = ((_LEFT + _RIGHT) / 2, (_TOP + _BOTTOM) / 2)  # of the plotting area
    grid: list[Line] = field(default_factory=list)
    bars: list[Bar] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)

    @property
    def legend(self) -> dict[str, str]:
        """A label for each kind of bar and line that is drawn, by its CSS class."""
        drawn = {bar.css_class for bar in self.bars} | {line.css_class for line in self.lines}
        return {name: label for name, label in LEGEND_LABELS.items() if name in drawn}


def build_charts(measure: Measure) -> list[Chart]:
    """Return a line chart for each plot that has points, and the measure's bar chart if any."""
    charts = []
    for index, plot in enumerate(measure.plots):
        if any(plot.lines.values()):
            stored_text = ChartText(plot.title, plot.x, plot.y, good_result="")
            text = LINE_CHARTS.get((measure.id, index), stored_text)
            charts.append(_build_line_chart(text, plot))
    if measure.id in BAR_CHARTS:
        rows = [row for row in measure.rows if row.id in BAR_LABELS and row.figures]
        if rows:
            charts.append(_build_bar_chart(BAR_CHARTS[measure.id], rows))
    return charts


def _build_line_chart(chart_text: ChartText, plot: Plot) -> Chart:
    chart = Chart(chart_text)
    all_points = [point for points in plot.lines.values() for point in points]
    highest = max(y for _, y in all_points)
    y_limit = next(limit for limit in _Y_AXIS_LIMITS if highest <= limit)
    _add_y_axis(chart, y_limit, "share")

    x_values = sorted({x for x, _ in all_points})

    def to_svg_x(x: float) -> float:
        fraction = x
        if plot.kind == "budget":  # Query budgets are on a logarithmic scale.
            log_range = math.log(x_values[-1] / x_values[0])
            fraction = math.log(x / x_values[0]) / log_range if log_range else 0
        return _LEFT + fraction * (_RIGHT - _LEFT)

    if plot.kind == "roc":
        ticks = {x: format_number(x, "share") for x in _TICK_FRACTIONS}
        chart.lines.append(Line("chance", [(_LEFT, _BOTTOM), (_RIGHT, _TOP)]))
    else:
        ticks = {x: f"{x:,.0f}" for x in x_values}
    chart.labels += [Label(to_svg_x(x), _X_TICK_LABEL_Y, text) for x, text in ticks.items()]

    for condition in reversed(CONDITION_LABELS):  # The first condition is drawn on top.
        points = [(to_svg_x(x), _to_svg_y(y / y_limit)) for x, y in plot.lines.get(condition, [])]
        if len(points) == 1:
            points.append(points[0])  # A line of zero length shows as a dot.
        if points:
            chart.lines.append(Line(condition, points))
    return chart


def _build_bar_chart(chart_text: ChartText, rows: Sequence[Row]) -> Chart:
    """Return a chart with a group of bars for each row."""
    chart = Chart(chart_text)
    y_limit = max(row.top for row in rows)
    _add_y_axis(chart, y_limit, rows[0].unit)

    group_space = (_RIGHT - _LEFT) / len(rows)
    for index, row in enumerate(rows):
        centre = _LEFT + (index + 0.5) * group_space
        _add_bar_group(chart, row, centre, group_space, y_limit)
        for number, text in enumerate(BAR_LABELS[row.id]):
            chart.labels.append(Label(centre, _X_TICK_LABEL_Y + number * _LINE_HEIGHT, text))
    return chart


def _add_bar_group(chart: Chart, row: Row, centre: float, space: float, y_limit: float) -> None:
    """Add a bar and its confidence interval for each condition, and a line at chance."""
    bar_width = min(_MAX_BAR_WIDTH, _GROUP_FILL * space / len(row.figures))
    half_width = bar_width * len(row.figures) / 2
    for index, (condition, figure) in enumerate(row.figures.items()):
        left = centre - half_width + index * bar_width
        top = min(_to_svg_y(figure.value / y_limit), _BOTTOM - _MIN_BAR_HEIGHT)
        chart.bars.append(Bar(condition, left, top, bar_width - 1.5, _BOTTOM - top))
        middle = left + bar_width / 2
        whisker = [(middle, _to_svg_y(end / y_limit)) for end in (figure.low, figure.high)]
        chart.lines.append(Line("whisker", whisker))
    if row.chance:
        y = _to_svg_y(row.chance / y_limit)
        reach = half_width + _CHANCE_OVERHANG
        chart.lines.append(Line("chance", [(centre - reach, y), (centre + reach, y)]))


def _add_y_axis(chart: Chart, y_limit: float, unit: Unit) -> None:
    for fraction in _TICK_FRACTIONS:
        value = fraction * y_limit
        text = format_number(value, "share") if unit == "share" else f"{value:.1f}"
        y = _to_svg_y(fraction)
        chart.grid.append(Line("grid", [(_LEFT, y), (_RIGHT, y)]))
        chart.labels.append(Label(_LEFT - 6, y + 4, text, anchor="end"))


def _to_svg_y(fraction: float) -> float:
    return _BOTTOM - fraction * (_BOTTOM - _TOP)
