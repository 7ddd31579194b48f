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
from trtkit.render import charts, figures, style
from trtkit.render.picture import Picture
from trtkit.viz import arguments


def ranges_of(shapes: Any, name: str | None) -> tuple[str, list[ShapeRange]]:
    """An input's name, by default the first, and its range in each profile."""
    if isinstance(shapes, Runner):
        shapes = shapes.profiles
    elif isinstance(shapes, str | os.PathLike):
        built = record.read(files.readable(shapes, "engine-file-invalid"))[0]
        if built is None:
            raise arguments.invalid("an engine that trtkit built; for any other, give `trtkit.load(engine)`", shapes)
        shapes = built.profiles
    parsed = profiles.parse(shapes)
    if not parsed or not all(parsed):
        raise arguments.invalid("an engine with dynamic shapes, or the `shapes` that `build` takes", shapes)
    name = next(iter(parsed[0])) if name is None else name
    for number, profile in enumerate(parsed):
        where = f"profile {number}"
        if name not in profile:
            Report([profiles.unknown_input(name, profile, where)]).require()
        Report(profiles.check_order(name, profile[name], where)).require()
    ranges = [profile[name] for profile in parsed]
    if len({len(limits.min) for limits in ranges}) > 1:
        raise arguments.invalid("the same number of axes in each profile", ranges)
    return name, ranges


@style.applied()
def shape_profiles(
    shapes: Mapping[str, Any] | Sequence[Mapping[str, Any]] | Runner | files.PathLike,
    shape: Sequence[int] | None = None,
    *,
    name: str | None = None,
) -> Picture:
    """The range of each axis in each optimisation profile, and whether a shape fits.

    Args:
        shapes: what `build` takes as `shapes`, an engine that trtkit built, or a loaded engine.
        shape: a shape to mark on the ranges.
        name: the input; by default the first.

    Returns:
        A `Picture` with a row for each axis of each profile.

    Raises:
        TrtkitError: there is no valid profile, no input is called `name`, or `shape` has the wrong rank or a
            negative size.

    Example:
        >>> from trtkit import viz
        >>> shapes = {"x": ((1, 3), (4, 3), (8, 3))}
        >>> viz.shape_profiles(shapes, (16, 3))
        <Picture: x: (16, 3) fits no profile: (1, 3) to (8, 3)>
    """
    name, ranges = ranges_of(shapes, name)
    rank = len(ranges[0].min)
    try:
        sizes = None if shape is None else tuple(map(operator.index, shape))
    except TypeError:
        sizes = (-1,)
    if sizes is not None and (len(sizes) != rank or min(sizes, default=0) < 0):
        raise arguments.invalid(f"a shape of {rank} whole numbers, none below zero", shape)
    verdict = "accepted shapes"
    if sizes is not None:
        fitting = [str(number) for number, limits in enumerate(ranges) if limits.holds(sizes)]
        verdict = f"{sizes} fits " + (f"profile {' and '.join(fitting)}" if fitting else "no profile")
    axes = _draw_ranges(ranges, sizes or (None,) * rank)
    return figures.finish(axes.figure, f"{figures.shorten(name, 200)}: {verdict}", map(str, ranges))


def _draw_ranges(ranges: Sequence[ShapeRange], sizes: Sequence[int | None]) -> Any:
    """New axes with a heading for each profile and a row for each of its axes. Each axis has its own scale."""
    labels = [f"axis {axis}" for axis in range(len(sizes))]
    axes = charts.row_axes([label for number in range(len(ranges)) for label in (f"profile {number}", *labels)], 22)
    axes.set_xlim(-0.02, 1.02)
    texts: list[str] = []
    outside = []
    for limits in ranges:
        axes.text(0, len(texts), figures.shorten(limits, 600), va="center_baseline", color=style.FAINT, in_layout=False)
        axes.get_yticklabels()[len(texts)].set_weight("bold")
        texts.append("")
        for axis, (low, best, high, size) in enumerate(zip(*limits, sizes, strict=True)):
            row, scale = len(texts), max(1.25 * max(other.max[axis] for other in ranges), size or 1)
            texts.append(f"{low} only" if low == high else f"{low} to {high}, best at {best}")
            axes.plot([0, 1], [row, row], color="#88888888")
            axes.barh(row, (high - low) / scale, 0.55, low / scale, color=style.BLUE + "70")
            axes.plot(best / scale, row, "|", color="black", markersize=16, markeredgewidth=2)
            if size is not None and low <= size <= high:
                axes.plot(size / scale, row, "o", color=style.GREEN, markersize=9)
            elif size is not None:
                axes.plot(size / scale, row, "o", color=style.RED, markersize=9)
                texts[row] = f"{size} is below {low}" if size < low else f"{size} is above {high}"
                outside.append(row)
    charts.label_rows(axes, [1.02] * len(texts), texts, bold=outside)
    return axes
