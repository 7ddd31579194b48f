"""Scales with round ticks, and the frame that two of them make."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from trtkit.render.canvas import Canvas, width_of


class Scale:
    """Maps values to 0..1. A logarithmic one has its ticks at the values themselves."""

    def __init__(self, values: Iterable[float], *, zero: bool = False, log: bool = False) -> None:
        known = sorted({*values, *[0.0] * zero})
        self._warp = math.log if log else float
        low, high = known[0], known[-1]
        if log:
            self.ticks = known
            self._low, self._high = math.log(low) - 0.15, math.log(high) + 0.15
            return
        if high - low <= 1e-9 * abs(high):
            pad = abs(high) / 20 or 1
            low, high = low - pad * (not zero), high + pad
        power = 10.0 ** math.floor(math.log10((high - low) / 5))
        step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor * 6 >= high - low)
        self.ticks = [step * index for index in range(math.floor(low / step), math.ceil(high / step - 1e-9) + 1)]
        self._low, self._high = self.ticks[0], self.ticks[-1]

    def __call__(self, value: float) -> float:
        return (self._warp(value) - self._low) / (self._high - self._low)

    def labels(self) -> list[str]:
        return [f"{tick:,.10g}" for tick in self.ticks]


def along(canvas: Canvas, scale: Scale, left: float, right: float, top: float, bottom: float, title: str) -> None:
    """Upright grid lines, with their values and a title below. A value that has no room is left out."""
    free = -math.inf
    for tick, label in zip(scale.ticks, scale.labels(), strict=True):
        x, half = left + scale(tick) * (right - left), width_of(label) / 2
        if x - half >= free:
            canvas.line([(x, top), (x, bottom)])
            canvas.text(x, bottom + 10, label, anchor="middle", look="faint")
            free = x + half + 4
    canvas.text((left + right) / 2, bottom + 28, title, room=right - left, anchor="middle")


class Frame:
    """A gridded area from the canvas's free row down, between `left` and `right`. It ends at `end`."""

    def __init__(self, canvas: Canvas, left: float, right: float, x: Scale, y: Scale, titles: Sequence[str]) -> None:
        self.left, self.right = left + max(map(width_of, y.labels())) + 6, right - 14
        self.top, self.bottom = canvas.top + 24, canvas.top + 224
        self.end, self._x, self._y = self.bottom + 38, x, y
        canvas.text(left, canvas.top + 6, titles[1], room=right - left)
        along(canvas, x, self.left, self.right, self.top, self.bottom, titles[0])
        for tick, label in zip(y.ticks, y.labels(), strict=True):
            level = self.at(x.ticks[0], tick)[1]
            canvas.line([(self.left, level), (self.right, level)])
            canvas.text(self.left - 6, level, label, anchor="end", look="faint")

    def at(self, x: float, y: float) -> tuple[float, float]:
        return self.left + self._x(x) * (self.right - self.left), self.bottom - self._y(y) * (self.bottom - self.top)
