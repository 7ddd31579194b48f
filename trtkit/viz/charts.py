"""Charts of any numbers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trtkit.render import charts
from trtkit.render.figures import number
from trtkit.render.picture import Picture
from trtkit.viz import arguments


def bars(values: Mapping[Any, float], *, title: str = "", unit: str = "") -> Picture:
    """A horizontal bar chart.

    Args:
        values: a number of zero or more for each label.
        title: the text above the chart.
        unit: written after each value.

    Returns:
        A `Picture` with a bar for each label.

    Raises:
        TrtkitError: `values` is empty, or a value is negative or not a finite number.

    Example:
        >>> from trtkit import viz
        >>> viz.bars({"FP32": 10.2, "FP16": 5.1}, unit="ms")
        <Picture: FP32 10.2 ms, FP16 5.1 ms>
    """
    checked = arguments.entries(values, "{label: number}", lambda value: arguments.finite(value, 0))
    return charts.bars(title, [charts.Bar(name, value, f"{number(value)} {unit}") for name, value in checked.items()])


def lines(
    series: Mapping[Any, Mapping[float, float] | Sequence[float]], *, title: str = "", x: str = "", y: str = ""
) -> Picture:
    """A line chart.

    Args:
        series: for each label, `{x: y}` or a sequence of y.
        title: the text above the chart.
        x: the label of the x axis.
        y: the label of the y axis.

    Returns:
        A `Picture` with a line for each label.

    Raises:
        TrtkitError: there is no line, a line has no points, or a value is not a finite number.

    Example:
        >>> from trtkit import viz
        >>> viz.lines({"train": [0.9, 0.4, 0.2]}, x="epoch", y="loss")
        <Picture: loss by epoch>
    """
    checked = arguments.entries(series, "{label: {x: y}} or {label: [y, ...]}", _points)
    return charts.lines(title, {y: checked}, x, log=False)


def _points(given: Any) -> dict[float, float]:
    points = dict(enumerate(given)) if isinstance(given, Sequence) or np.ndim(given) else given
    return arguments.entries(points, "points on each line", arguments.finite, key=arguments.finite)
