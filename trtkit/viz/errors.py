"""Pictures of where two results differ."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from trtkit.cuda.arrays import to_host
from trtkit.findings import failure
from trtkit.measure.comparison import chart
from trtkit.measure.comparison.result import Comparison
from trtkit.render.canvas import MARGIN, WIDTH, Canvas, css, number
from trtkit.render.picture import Picture
from trtkit.viz import arguments, rasters

_LEVELS = 15  # with one more for NaN, a cell takes four bits
_STOPS = np.array([(12, 8, 40), (100, 22, 110), (200, 60, 80), (248, 145, 20), (250, 250, 160)])
_PALETTE = np.array(
    [np.interp(np.linspace(0, 4, _LEVELS), range(5), _STOPS[:, channel]) for channel in range(3)], np.uint8
).T
_NOT_FINITE = (0, 220, 255)
_CELLS = 256


def output_errors(comparison: Comparison) -> Picture:
    """Each output's largest error against what its precision allows, from the result of `compare`."""
    if not arguments.instance(comparison, Comparison, "the result of `trtkit.compare`").outputs:
        raise arguments.refusal("a comparison of at least one output", comparison.headline())
    return chart.against_limits(comparison.outputs)


def error_map(reference: Any, candidate: Any, *, output: str | None = None, title: str = "Absolute error") -> Picture:
    """A heat map of the difference over the last two axes that are longer than one.

    A cell shows the largest error of all that it covers, so one bad value is never averaged away.

    Args:
        reference, candidate: arrays of one shape, or the dicts that `Runner.run` returns.
        output: which entry of those dicts, if there are several.
    """
    wanted, got = _array(reference, output), _array(candidate, output)
    if wanted.shape != got.shape:
        raise failure("shape-mismatch", f"the reference has shape {wanted.shape}, and the candidate {got.shape}")
    with np.errstate(all="ignore"):
        gaps = np.where(wanted == got, 0, np.abs(wanted - got))
    broken = ~np.isfinite(gaps)
    gaps[broken] = 0
    largest, worst = float(gaps.max()), tuple(map(int, np.unravel_index(gaps.argmax(), gaps.shape)))
    axes = [axis for axis, side in enumerate(gaps.shape) if side > 1]
    if gaps.ndim == 3 and gaps.shape[2] in (3, 4) and min(gaps.shape[:2]) > 4:  # an image, with its channels last
        axes = [0, 1]
    axes = axes[-2:]
    levels = np.where(broken, _LEVELS, np.ceil(gaps / (largest or 1) * (_LEVELS - 1))).astype(np.uint8)
    plane = np.atleast_2d(levels.max(axis=tuple(axis for axis in range(gaps.ndim) if axis not in axes)))

    canvas = Canvas(title)
    rows, columns = plane.shape
    gain = min((WIDTH - 130) / columns, 300 / rows)
    width, height = max(columns * gain, 120), max(rows * gain, 120)
    rasters.paste(canvas, _heat(plane), MARGIN, width, height)
    for level, fill in enumerate(_PALETTE[::-1].tolist()):
        canvas.box(MARGIN + width + 12, canvas.top + level * height / _LEVELS, 12, height / _LEVELS + 0.5, css(fill))
    canvas.text(MARGIN + width + 30, canvas.top + 6, number(largest))
    canvas.text(MARGIN + width + 30, canvas.top + height - 6, "0")
    canvas.top += height + 8
    if broken.any():
        canvas.legend([(f"{np.count_nonzero(broken):,} NaN or infinite", css(_NOT_FINITE))])
    summary = f"largest {number(largest)} at {worst}, mean {number(gaps[~broken].mean())}" if largest else "no error"
    summary += " in the finite values" * bool(broken.any())
    ways = zip(("down", "across")[2 - len(axes) :], axes, strict=True)
    canvas.caption(summary)
    canvas.caption(", ".join([f"shape {gaps.shape}", *(f"axis {axis} runs {way}" for way, axis in ways)]))
    return canvas.picture([summary])


def _array(side: Any, output: str | None) -> np.ndarray:
    if isinstance(side, Mapping):
        if output not in side and (output is not None or len(side) != 1):
            raise arguments.refusal(f"`output` to be one of {list(side)}", output)
        side = next(iter(side.values())) if output is None else side[output]
    array = to_host(side) if hasattr(side, "shape") else np.asarray(side)
    if array.dtype.kind in "OSUc" or not array.size:
        raise arguments.refusal("two arrays of numbers", side)
    return np.atleast_1d(array).astype(np.float64)


def _heat(plane: np.ndarray) -> Image.Image:
    for axis, side in enumerate(plane.shape):
        plane = np.maximum.reduceat(plane, range(0, side, math.ceil(side / _CELLS)), axis)
    image = Image.fromarray(plane)
    image.putpalette([*_PALETTE.ravel().tolist(), *_NOT_FINITE])
    return image
