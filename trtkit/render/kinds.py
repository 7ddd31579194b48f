"""Bars, stacks, histograms, curves and scattered points. Callers give finite numbers, and at least one."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from trtkit.render.axes import Frame, Scale, along
from trtkit.render.canvas import BLUE, GREY, MARGIN, WIDTH, Canvas, colour, fitted, number, width_of
from trtkit.render.picture import Picture

_ROW = 21
_BINS = 60


class Bar(NamedTuple):
    label: str
    value: float
    text: str
    fill: str = BLUE


def _column(texts: Iterable[str], most: float) -> float:
    return max(width_of(fitted(text, most)) for text in texts)


def bars(title: str, rows: Sequence[Bar], legend: Iterable[tuple[str, str]] = (), caption: str = "") -> Picture:
    canvas = Canvas(title)
    canvas.legend(legend)
    names, texts = _column((row.label for row in rows), 290), _column((row.text for row in rows), 260)
    left, longest = MARGIN + names + 8, max(row.value for row in rows) or 1
    for row in rows:
        length = max(row.value / longest * (WIDTH - MARGIN - left - texts - 6), 1)
        canvas.text(left - 8, canvas.top + 8, row.label, room=290, anchor="end")
        canvas.box(left, canvas.top, length, _ROW - 5, row.fill)
        canvas.text(left + length + 6, canvas.top + 8, row.text, room=260)
        canvas.top += _ROW
    if caption:
        canvas.caption(caption)
    return canvas.picture(f"{row.label} {row.text}" for row in rows)


def stacks(title: str, rows: Mapping[str, Mapping[str, float]]) -> Picture:
    """A bar of milliseconds for each row, in parts. A single row has its figures in the legend."""
    canvas = Canvas(title)
    parts: list[str] = []
    for row in rows.values():  # a part that earlier rows lack goes before the one that follows it in its own row
        place = len(parts)
        for name in reversed(list(row)):
            if name not in parts:
                parts.insert(place, name)
            place = parts.index(name)
    only = next(iter(rows.values())) if len(rows) == 1 else {}
    labels = [f"{name} {number(only[name])} ms" if only else name for name in parts]
    canvas.legend((label, colour(index)) for index, label in enumerate(labels))
    names = _column(rows, 200)
    left = MARGIN + names + 8 * bool(names)
    gain = (WIDTH - MARGIN - 76 - left) / (max(sum(row.values()) for row in rows.values()) or 1)
    for label, row in rows.items():
        x, whole = left, sum(row.values())
        canvas.text(left - 8, canvas.top + 12, label, room=200, anchor="end")
        for name, ms in row.items():
            canvas.box(x, canvas.top, max(ms * gain - 1, 0.5), 24, colour(parts.index(name)))
            if ms * gain > 38:
                canvas.text(x + ms * gain / 2, canvas.top + 12, f"{ms / whole:.0%}", anchor="middle", fill="#000")
            x += ms * gain
        canvas.text(x + 6, canvas.top + 12, f"{number(whole)} ms")
        canvas.top += 30
    return canvas.picture(labels if only else (f"{name} {number(sum(row.values()))} ms" for name, row in rows.items()))


def histograms(title: str, rows: Mapping[str, Sequence[float]]) -> Picture:
    """Run times on one axis. It ends near the p99, or at twice the p90, so that stalls do not squeeze the rest."""
    canvas = Canvas(title)
    ranks = {label: np.percentile(samples, (0, 50, 90, 99)).tolist() for label, samples in rows.items()}
    scale = Scale(value for least, _, most, tail in ranks.values() for value in (least, min(tail, 2 * most)))
    left, right, low, high = 2.0 * MARGIN, WIDTH - 2.5 * MARGIN, scale.ticks[0], scale.ticks[-1]
    along(canvas, scale, left, right, canvas.top + 78 * len(rows) - 6, canvas.top + 78 * len(rows), "ms for one run")
    details, step = [], (right - left) / _BINS
    for index, (label, samples) in enumerate(rows.items()):
        _, median, _, tail = ranks[label]
        beyond = sum(sample > high for sample in samples)
        text = f"median {number(median)} ms (solid), p99 {number(tail)} ms" + " (dashed)" * (tail <= high)
        text += f", {len(samples):,} run{'s' * (len(samples) > 1)}" + f", {beyond} off the axis" * bool(beyond)
        details.append(f"{label} median {number(median)} ms".strip())
        canvas.text(left, canvas.top + 10, label, room=(right - left - width_of(text)) / 1.1, look="bold")
        canvas.text(right, canvas.top + 10, text, anchor="end", look="faint")
        canvas.top += 72
        counts = np.histogram(samples, _BINS, (low - 1e-9 * step, high + 1e-9 * step))[0]
        outline = "".join(
            f"M{left + place * step:.1f} {canvas.top:g}v-{max(48 * count / counts.max(), 1.5):.1f}"
            f"h{step - 1:.1f}V{canvas.top:g}z"
            for place, count in enumerate(counts.tolist())
            if count
        )
        canvas.add("path", d=outline, fill=colour(index))
        canvas.line([(left, canvas.top), (right, canvas.top)], GREY)
        for value, dashes in [(median, None), (tail, "3 3")][: 1 + (tail <= high)]:
            x = left + scale(value) * (right - left)
            canvas.line([(x, canvas.top - 52), (x, canvas.top)], "currentColor", stroke_dasharray=dashes)
        canvas.top += 6
    canvas.top += 38
    return canvas.picture(details)


def curves(title: str, panels: Mapping[str, Mapping[str, Mapping[float, float]]], across: str, log: bool) -> Picture:
    """Panels side by side, by the title of their upright axis. Each holds the same series, of y by x."""
    canvas = Canvas(title)
    names = list(next(iter(panels.values())))
    canvas.legend((name, colour(index)) for index, name in enumerate(names) if name and name not in panels)
    room = (WIDTH - MARGIN) / len(panels)
    for place, (upright, series) in enumerate(panels.items()):
        xs = Scale((x for points in series.values() for x in points), log=log)
        ys = Scale((y for points in series.values() for y in points.values()), zero=True)
        frame = Frame(canvas, MARGIN + place * room, (place + 1) * room, xs, ys, (across, upright))
        for index, points in enumerate(series.values()):
            spots = [frame.at(x, y) for x, y in sorted(points.items())]
            canvas.line(spots, colour(index), stroke_width=2, stroke_dasharray=(None, "7 3", "2 3")[index % 3])
            for x, y in spots if len(spots) <= 32 else ():
                canvas.add("circle", cx=x, cy=y, r=3.5, fill=colour(index))
    canvas.top = frame.end
    return canvas.picture(f"{upright} by {across}" for upright in panels)


def trade_off(title: str, points: Mapping[str, tuple[float, float]], titles: tuple[str, str]) -> Picture:
    """Named points, where left and up is better. A line joins those that no other beats on both."""
    canvas = Canvas(title)
    xs, ys = zip(*points.values(), strict=True)
    pad = (max(ys) - min(ys)) / 10
    across, up = Scale([*xs, 1.05 * max(xs)], zero=True), Scale([min(ys) - pad, max(ys) + pad])
    frame = Frame(canvas, MARGIN, WIDTH - MARGIN, across, up, titles)
    best = [
        (x, y)
        for x, y in sorted(points.values())
        if not any(a <= x and b >= y and (a, b) != (x, y) for a, b in zip(xs, ys, strict=True))
    ]
    canvas.line((frame.at(*point) for point in best), BLUE, stroke_dasharray="4 3")
    taken = [(x - 5, x + 5, y) for x, y in (frame.at(*point) for point in points.values())]
    for name, point in points.items():
        (x, y), label = frame.at(*point), fitted(name, 200)
        canvas.add("circle", cx=x, cy=y, r=5, fill=BLUE if point in best else "none", stroke=BLUE, stroke_width=1.5)
        start, _, level = spot = _free_spot(x, y, width_of(label), frame, taken)
        taken.append(spot)
        if abs(level - y) > 14:
            canvas.line([(x, y), (start - 2 if start > x else x - 7, level)], GREY)
        canvas.text(start if start > x else x - 9, level, label, anchor=None if start > x else "end")
    canvas.top = frame.end
    if len(best) < len(points):
        canvas.caption("A hollow point is beaten or equalled on both counts by another.")
    return canvas.picture(f"{name} ({number(x)}, {y:.4g})" for name, (x, y) in points.items())


def _free_spot(
    x: float, y: float, width: float, frame: Frame, taken: Sequence[tuple[float, float, float]]
) -> tuple[float, float, float]:
    """The start, end and level of a label beside (x, y), as near as it can be without covering another."""

    def cost(spot: tuple[float, float, float]) -> float:
        start, end, level = spot
        if start < frame.left or end > WIDTH or not frame.top - 8 <= level <= frame.bottom - 4:
            return math.inf
        return sum(start < stop and begin < end and abs(level - other) < 13 for begin, stop, other in taken)

    shifts = sorted(range(-84, 85, 14), key=abs)
    return min(((start, start + width, y + shift) for shift in shifts for start in (x + 9, x - 9 - width)), key=cost)
