"""Tables and pictures, drawn so that they suit light and dark themes and keep a notebook small."""

from __future__ import annotations

import io
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from IPython.display import Image, display

from trtkit.findings import failure, markup, terminal

_WIDTH, _MAX_HEIGHT, _TITLE_HEIGHT = 9.0, 3.2, 0.32  # inches


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Show a table in a notebook. Floats get four significant digits.

    Args:
        header: the column titles.
        rows: the cells of each row.

    Example:
        >>> from trtkit import course
        >>> course.table(["precision", "error"], [("fp32", 1.2e-7), ("fp16", 0.00098)])  # doctest: +SKIP
    """
    cells = [[f"{cell:.4g}" if isinstance(cell, float | np.floating) else cell for cell in row] for row in rows]
    html = markup.fragment(markup.table(header, cells))
    display({"text/html": html, "text/plain": terminal.table(header, cells)}, raw=True)


def show(pictures: Any, titles: Iterable[object] = (), *, columns: int | None = None) -> None:
    """Show images side by side in a notebook.

    Args:
        pictures: a dict of images by title, or a sequence of them. Each is a BGR image, an RGB tensor
            (3, height, width) in 0..1, or a single channel, which is drawn in grey.
        titles: the titles, if `pictures` is a sequence.
        columns: images per row; by default up to 12.

    Raises:
        TrtkitError: `image-invalid` if an array is not an image; `invalid-argument` if there is none.

    Example:
        >>> from trtkit import course, examples
        >>> image, mask = examples.nuclei()
        >>> course.show({"image": image, "true mask": mask})
        <IPython.core.display.Image object>
    """
    from matplotlib.figure import Figure

    if isinstance(pictures, Mapping):
        titles, pictures = pictures.keys(), pictures.values()
    names, arrays = [str(title) for title in titles], [_drawable(item) for item in pictures]
    if not arrays:
        raise failure("invalid-argument", "there is no picture to show")
    columns = min(columns or 12, len(arrays))
    rows, aspects = math.ceil(len(arrays) / columns), [array.shape[1] / array.shape[0] for array in arrays]
    widths = [max(aspects[column::columns]) for column in range(columns)]
    height = min(_WIDTH / sum(widths), _MAX_HEIGHT)
    figure = Figure((height * sum(widths), rows * (height + _TITLE_HEIGHT if names else height)), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, width_ratios=widths).ravel()
    for axis in axes:
        axis.set_axis_off()
    for axis, array in zip(axes, arrays, strict=False):
        axis.imshow(array, cmap="gray")
    for axis, name in zip(axes, names, strict=False):
        axis.set_title(name, fontsize=10, parse_math=False)
    content = io.BytesIO()
    figure.savefig(content, format="jpeg", dpi=100, pil_kwargs={"quality": 85, "subsampling": 0})
    display(Image(content.getvalue(), format="jpeg", alt="; ".join(names) or "pictures"))


def _drawable(picture: Any) -> np.ndarray:
    array = np.squeeze(np.asarray(picture))
    if array.ndim == 2:
        return array.astype(np.float32)
    if array.ndim == 3 and array.shape[2] == 3 and array.dtype == np.uint8:
        return array[..., ::-1]
    if array.ndim == 3 and array.shape[0] == 3 and array.dtype.kind == "f":
        return array.transpose(1, 2, 0).astype(np.float32).clip(0, 1)
    advice = "give a list or dict of pictures, each BGR bytes, a float RGB tensor or a single channel"
    raise failure("image-invalid", f"a {array.dtype.name} array of shape {array.shape} is not a picture", help=advice)
