"""Pictures of where two results differ."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from trtkit.cuda.arrays import to_host
from trtkit.findings import failure
from trtkit.measure.comparison import chart
from trtkit.measure.comparison.result import Comparison
from trtkit.render import figures, style
from trtkit.render.figures import number
from trtkit.render.picture import Picture
from trtkit.viz import arguments

_LEVELS = 15  # with one more colour for NaN, a cell takes four bits of a PNG
_NOT_FINITE = "#00dcff"
_MAX_CELLS = 256


def output_errors(comparison: Comparison) -> Picture:
    """Each output's largest error, as a share of its tolerance.

    Args:
        comparison: the result of `trtkit.compare`.

    Returns:
        A `Picture` with a bar for each of up to 20 outputs, the failed ones first.

    Raises:
        TrtkitError: `comparison` is something else, or compared no output.

    Example:
        >>> import numpy as np
        >>> import trtkit
        >>> comparison = trtkit.compare({"y": np.ones(4)}, {"y": np.full(4, 1.001)})
        >>> trtkit.viz.output_errors(comparison)
        <Picture: Largest error, as a share of what is allowed: y 20.0%, ok>
    """
    if not arguments.instance(comparison, Comparison, "the result of `trtkit.compare`").outputs:
        raise arguments.invalid("a comparison of at least one output", comparison.headline())
    return chart.against_limits(comparison.outputs)


@style.applied()
def error_map(reference: Any, candidate: Any, *, output: str | None = None, title: str = "Absolute error") -> Picture:
    """A heat map of the absolute error, over the last two axes that are longer than one.

    A cell shows the largest error of all that it covers, so one bad value is never averaged away.

    Args:
        reference: an array, or the dict that `Runner.run` returns.
        candidate: the same, with the same shape.
        output: which entry of those dicts, if there are several.
        title: the text above the chart.

    Returns:
        A `Picture`, in which NaN and infinite errors have a colour of their own.

    Raises:
        TrtkitError: the shapes differ, an array is empty or not numeric, or `output` is missing or unknown.

    Example:
        >>> from trtkit import viz
        >>> viz.error_map([[1, 2], [3, 4]], [[1, 2], [3, 6]])
        <Picture: Absolute error: largest 2 at (1, 1), mean 0.5>
    """
    wanted, got = _array(reference, output), _array(candidate, output)
    if wanted.shape != got.shape:
        raise failure("shape-mismatch", f"the reference has shape {wanted.shape}, and the candidate {got.shape}")
    with np.errstate(all="ignore"):
        errors = np.where(wanted == got, 0, np.abs(wanted - got))
    finite = np.isfinite(errors)
    errors[~finite] = 0
    largest, worst = float(errors.max()), tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
    summary = f"largest {number(largest)} at {worst}, mean {number(errors[finite].mean())}" if largest else "no error"
    legend = []
    if not finite.all():
        errors[~finite] = np.nan
        summary += " in the finite values"
        legend.append((f"{np.count_nonzero(~finite):,} NaN or infinite", _NOT_FINITE))
    shown = [axis for axis, side in enumerate(errors.shape) if side > 1][-2:]
    if errors.ndim == 3 and errors.shape[2] in (3, 4) and min(errors.shape[:2]) > 4:  # an image, with channels last
        shown = [0, 1]
    plane = errors.max(axis=tuple(axis for axis in range(errors.ndim) if axis not in shown))
    axes = _heat_map(np.atleast_2d(plane), largest or 1)
    for ruler, axis in itertools.zip_longest((axes.xaxis, axes.yaxis), reversed(shown)):
        ruler.set(visible=axis is not None, label_text=f"axis {axis}")
    return figures.finish(axes.figure, title, [summary], legend, [summary, f"shape {errors.shape}"])


def _array(side: Any, output: str | None) -> np.ndarray:
    if isinstance(side, Mapping):
        if output not in side and (output is not None or len(side) != 1):
            raise arguments.invalid(f"`output` to be one of {list(side)}", output)
        side = next(iter(side.values())) if output is None else side[output]
    array = to_host(side) if hasattr(side, "shape") else np.asarray(side)
    if array.dtype.kind in "OSUc" or not array.size:
        raise arguments.invalid("two arrays of numbers", side)
    return np.atleast_1d(array).astype(np.float64)


def _heat_map(plane: np.ndarray, largest: float) -> Any:
    """New axes with a colour bar. Errors are rounded up to a level, so that only zero has the darkest colour."""
    from matplotlib import colormaps

    rows, columns = plane.shape
    for axis, side in enumerate(plane.shape):
        plane = np.maximum.reduceat(plane, range(0, side, math.ceil(side / _MAX_CELLS)), axis)
    cells = np.ceil(plane / largest * (_LEVELS - 1)) / (_LEVELS - 1) * largest
    scale = min(520 / columns, 300 / rows)
    width, height = max(columns * scale, 120), max(rows * scale, 120)
    axes = figures.new(height + 36).subplots(subplot_kw={"box_aspect": height / width, "anchor": "W"})
    colours = colormaps["inferno"].resampled(_LEVELS).with_extremes(bad=_NOT_FINITE)
    extent = (-0.5, columns - 0.5, rows - 0.5, -0.5)
    image = axes.imshow(cells, colours, vmin=0, vmax=largest, extent=extent, aspect="auto")
    axes.locator_params(integer=True, min_n_ticks=1, nbins="auto")
    bar = axes.inset_axes((1 + 12 / width, 0, 12 / width, 1))
    axes.figure.colorbar(image, bar, ticks=[0, largest], format="{x:.3g}")
    return axes
