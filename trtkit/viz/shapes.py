"""A picture of the shapes that an engine accepts."""

from __future__ import annotations

import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any

from trtkit import files
from trtkit.engine import profiles, record
from trtkit.engine.profiles import ShapeRange
from trtkit.engine.runner import Runner
from trtkit.findings import Report
from trtkit.render.canvas import BLUE, GREEN, MARGIN, RED, WIDTH, Canvas, fitted
from trtkit.render.picture import Picture
from trtkit.viz import arguments

_LEFT, _RIGHT = 100, WIDTH - 250


def ranges_of(shapes: Any, name: str | None) -> tuple[str, list[ShapeRange]]:
    """An input's name, by default the first, and its range in each profile."""
    if isinstance(shapes, Runner):
        shapes = shapes.profiles
    elif isinstance(shapes, str | os.PathLike):
        built = record.read(files.readable(shapes, "engine-file-invalid"))[0]
        if built is None:
            raise arguments.refusal("an engine that trtkit built; for any other, give `trtkit.load(engine)`", shapes)
        shapes = built.profiles
    parsed = profiles.parse(shapes)
    if not parsed or not all(parsed):
        raise arguments.refusal("an engine with dynamic shapes, or the `shapes` that `build` takes", shapes)
    name = next(iter(parsed[0])) if name is None else name
    for number, profile in enumerate(parsed):
        where = f"profile {number}"
        if name not in profile:
            Report([profiles.unknown_input(name, profile, where)]).require()
        Report(profiles.check_order(name, profile[name], where)).require()
    ranges = [profile[name] for profile in parsed]
    if len({len(limits.min) for limits in ranges}) > 1:
        raise arguments.refusal("the same number of axes in each profile", ranges)
    return name, ranges


def shape_profiles(
    shapes: Mapping[str, Any] | Sequence[Mapping[str, Any]] | Runner | files.PathLike,
    shape: Sequence[int] | None = None,
    *,
    name: str | None = None,
) -> Picture:
    """The range of each axis in each optimisation profile, and whether `shape` fits.

    Args:
        shapes: what `build` takes as `shapes`, an engine that trtkit built, or a loaded engine.
        name: the input; by default the first.
    """
    name, ranges = ranges_of(shapes, name)
    rank = len(ranges[0].min)
    try:
        sizes = None if shape is None else tuple(map(operator.index, shape))
    except TypeError:
        sizes = (-1,)
    if sizes is not None and (len(sizes) != rank or min(sizes, default=0) < 0):
        raise arguments.refusal(f"a shape of {rank} whole numbers, none below zero", shape)
    verdict = "accepted shapes"
    if sizes is not None:
        fitting = [str(number) for number, limits in enumerate(ranges) if limits.holds(sizes)]
        verdict = f"{sizes} fits " + (f"profile {' and '.join(fitting)}" if fitting else "no profile")
    canvas = Canvas(f"{fitted(name, 200)}: {verdict}")
    for number, limits in enumerate(ranges):
        canvas.caption(f"profile {number}: {limits}")
        for axis, (low, usual, high) in enumerate(zip(*limits, strict=True)):
            size = None if sizes is None else sizes[axis]
            gain = (_RIGHT - _LEFT) / max(1.25 * max(other.max[axis] for other in ranges), size or 1)
            y, text = canvas.top + 10, f"{low} only" if low == high else f"{low} to {high}, best at {usual}"
            canvas.text(2 * MARGIN, y, f"axis {axis}")
            canvas.line([(_LEFT, y), (_RIGHT, y)], "#8888")
            canvas.box(_LEFT + low * gain - 2, y - 6, (high - low) * gain + 4, 12, BLUE + "70", rx=2)
            canvas.line([(_LEFT + usual * gain, y - 8), (_LEFT + usual * gain, y + 8)], "currentColor", stroke_width=2)
            if size is not None:
                fits = low <= size <= high
                canvas.add("circle", cx=_LEFT + size * gain, cy=y, r=5, fill=GREEN if fits else RED)
                text = text if fits else f"{size} is {'below' if size < low else 'above'} {min(max(size, low), high)}"
            canvas.text(_RIGHT + 14, y, text, room=230, look=None if size is None or fits else "bold")
            canvas.top += 22
    return canvas.picture(str(limits) for limits in ranges)
