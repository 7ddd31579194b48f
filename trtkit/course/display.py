"""Tables and pictures, drawn so that they suit light and dark themes and keep a notebook small."""

from __future__ import annotations

import io
import math
import os
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import PIL.Image
from IPython.display import Image, display

from trtkit.cuda.arrays import to_host
from trtkit.findings import failure, markup, terminal
from trtkit.vision import showing
from trtkit.vision.images import as_frame
from trtkit.vision.showing import ImageResult

_WIDTH, _MAX_HEIGHT, _MAX_HEIGHT_ALONE, _TITLE_LINE, _PAD = 900, 320, 420, 18, 4  # pixels
_LETTER = 8.4  # the mean width of a title's characters
_PHOTO = 128  # an image with a longer side needs more room than a twelfth of the row
_FILES = str | os.PathLike | PIL.Image.Image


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
    """Show one image, or several side by side, in a notebook.

    Args:
        pictures: an image, a sequence of images, or a dict of them by title. Each is a path, a PIL image, a BGR array,
            an RGB tensor (3, height, width) in 0..1, a single channel, which is drawn in grey, or the result of a
            `Detector`, `Segmenter` or `Classifier`, which is drawn on its image.
        titles: the titles, if `pictures` is not a dict. A result's title is by default what it found.
        columns: images per row; by default up to 12 small images, or 4 photos.

    Raises:
        TrtkitError: `image-invalid` if something is not an image, or a result among several has lost its image;
            `invalid-argument` if there is none.

    Example:
        >>> from trtkit import course, examples
        >>> image, mask = examples.nuclei()
        >>> course.show(image)
        <IPython.core.display.Image object>
        >>> course.show({"image": image, "true mask": mask})
        <IPython.core.display.Image object>
    """
    if isinstance(pictures, Mapping):
        titles, pictures = pictures.keys(), list(pictures.values())
    names = [titles] if isinstance(titles, str) else [str(title) for title in titles]
    items = [pictures] if _is_one(pictures, several=len(names) > 1 or columns is not None) else list(pictures)
    if not items:
        raise failure("invalid-argument", "there is no picture to show")
    if not names and columns is None and all(isinstance(item, ImageResult) for item in items):
        display(items[0] if len(items) == 1 else showing.Results(items))
        return
    if not names and any(isinstance(item, ImageResult) for item in items):
        names = [str(item) if isinstance(item, ImageResult) else "" for item in items]
    display(Image(_sheet(items, names, columns), format="jpeg", alt="; ".join(names) or "pictures"))


def _is_one(pictures: Any, *, several: bool) -> bool:
    """Three float planes in 0..1 are one RGB tensor, unless the other arguments speak of `several` pictures."""
    if isinstance(pictures, _FILES | ImageResult):
        return True
    if not hasattr(pictures, "shape"):
        return not isinstance(pictures, Iterable)
    array = to_host(pictures)
    if array.ndim != 3:
        return array.ndim < 3
    is_rgb = len(array) == 3 and array.dtype.kind == "f" and bool(((array >= 0) & (array <= 1)).all())
    return not several and (array.shape[2] <= 4 or is_rgb)


def _sheet(items: Sequence[Any], names: Sequence[str], columns: int | None) -> bytes:
    """A JPEG of the pictures in rows of one height, under their titles."""
    from matplotlib.figure import Figure

    arrays = [_drawable(item, (_MAX_HEIGHT, _WIDTH)) for item in items]
    photos = all(max(array.shape[:2]) > _PHOTO for array in arrays)
    columns = min(columns or (4 if photos else 12), len(arrays))
    aspects = [array.shape[1] / array.shape[0] for array in arrays]
    ratios = [max(aspects[column::columns]) for column in range(columns)]
    tallest = _MAX_HEIGHT_ALONE if photos and len(arrays) == 1 else _MAX_HEIGHT
    height = max(int(min(max(_WIDTH - 2 * _PAD * columns, columns) / sum(ratios), tallest)), 1)
    widths = [min(max(round(ratio * height), 1), _WIDTH) + 2 * _PAD for ratio in ratios]
    if len(arrays) == 1 and names:
        widths = [max(widths[0], _MAX_HEIGHT_ALONE)]
    lines = [_wrapped(name, widths[place % columns]) for place, name in enumerate(names[: len(arrays)])]
    step = height + 2 * _PAD + _TITLE_LINE * max(map(len, lines), default=0)
    size = np.array([sum(widths), step * math.ceil(len(arrays) / columns)])
    figure = Figure(size / 100, dpi=100)
    for place, (item, array) in enumerate(zip(items, arrays, strict=True)):
        row, column = divmod(place, columns)
        corner = sum(widths[:column]) + _PAD, size[1] - (row + 1) * step + _PAD
        room = height, widths[column] - 2 * _PAD
        axes = figure.add_axes((*(corner / size), *(room[::-1] / size)))
        axes.set_axis_off()
        axes.imshow(_drawable(item, room) if isinstance(item, ImageResult) else array, cmap="gray")
        if place < len(lines):
            axes.set_title("\n".join(lines[place]), fontsize=10, parse_math=False, pad=4)
    content = io.BytesIO()
    figure.savefig(content, format="jpeg", dpi=100, pil_kwargs={"quality": 85, "subsampling": 0})
    return content.getvalue()


def _wrapped(title: str, width: int) -> list[str]:
    return textwrap.wrap(terminal.printable(title), max(int(width / _LETTER), 6), max_lines=3, placeholder="…")


def _drawable(picture: Any, room: showing.Room) -> np.ndarray:
    """RGB, or one channel. A result's labels are sized for `room`."""
    if isinstance(picture, ImageResult):
        if isinstance(drawn := showing.picture(picture, room), str):
            message = f"{picture!r} cannot be drawn: {drawn or 'it has no image'}"
            raise failure("image-invalid", message, help="for boxes or a mask, show `result.draw(image)`")
        return drawn[..., ::-1]
    if isinstance(picture, _FILES):
        return as_frame(picture).bgr()[..., ::-1]
    array = np.squeeze(to_host(picture))
    if array.size and array.ndim == 2:
        return array.astype(np.float32)
    if array.size and array.ndim == 3 and array.shape[2] in (3, 4) and array.dtype in (np.uint8, np.uint16):
        return as_frame(array).bgr()[..., ::-1]
    if array.size and array.ndim == 3 and array.shape[0] == 3 and array.dtype.kind == "f":
        return array.transpose(1, 2, 0).astype(np.float32).clip(0, 1)
    advice = "give a path, a PIL image, BGR bytes, a float RGB tensor (3, height, width), a single channel or a result"
    raise failure("image-invalid", f"a {array.dtype.name} array of shape {array.shape} is not a picture", help=advice)
