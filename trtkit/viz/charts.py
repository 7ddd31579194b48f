"""Charts of any numbers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trtkit.render import kinds
from trtkit.render.canvas import number
from trtkit.render.picture import Picture
from trtkit.viz import arguments


def bars(values: Mapping[Any, float], *, title: str = "", unit: str = "") -> Picture:
    """A bar for each label, such as `{"FP32": 10.2, "FP16": 5.1}`. Values are zero or more."""
    checked = [
        (str(name), arguments.finite(value, 0)) for name, value in arguments.entries(values, "{label: number}").items()
    ]
    return kinds.bars(title, [kinds.Bar(name, value, f"{number(value)} {unit}") for name, value in checked])


def lines(
    series: Mapping[Any, Mapping[float, float] | Sequence[float]], *, title: str = "", x: str = "", y: str = ""
) -> Picture:
    """A line for each label, from `{x: y}` or from a sequence of y. `x` and `y` name the axes."""
    checked = {}
    for name, points in arguments.entries(series, "{label: {x: y}} or {label: [y, ...]}").items():
        listed = dict(enumerate(points)) if isinstance(points, Sequence) or np.ndim(points) else points
        checked[str(name)] = {
            arguments.finite(across): arguments.finite(up)
            for across, up in arguments.entries(listed, "points on each line").items()
        }
    return kinds.curves(title, {y: checked}, x, log=False)
