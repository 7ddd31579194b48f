"""Drawing results on images, and encoding the pictures."""

from __future__ import annotations

import colorsys
import functools
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from trtkit.findings.markup import escape
from trtkit.render.images import data_uri
from trtkit.vision import labels

Colour = tuple[int, int, int]  # RGB

SHOWN_SIDE = 640  # a larger picture is taken to be viewed shrunk to about this
_MIN_SIDE = 320  # a smaller image is enlarged to be shown
EDGE = 24, 24, 24  # the line that sets a box off from a light background


@functools.lru_cache(maxsize=1024)
def class_colour(number: int) -> Colour:
    """A light RGB colour that black text shows on, far from those of neighbouring classes."""
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb((0.33 + number * 0.618) % 1, 0.65, 1))
    return red, green, blue


def hex_colour(colour: Colour) -> str:
    return "#" + bytes(colour).hex()


def draw_labels(
    picture: np.ndarray,
    boxes: np.ndarray,
    class_ids: Sequence[int],
    names: Sequence[str],
    scores: np.ndarray | None,
    zoom: float,
) -> None:
    """Write a label at each box that has room for one."""
    (height, width), size = picture.shape[:2], round(labels.TEXT_SIZE * zoom)
    boxes = labels.corners(boxes, width, height)
    names = [drawable(name, number) for name, number in zip(names, class_ids, strict=False)]
    for label in labels.layout(boxes, names, scores, width, height, size):
        _stamp(picture, label.text, class_colour(class_ids[label.box]), label.left, label.top, size)


def line_width(picture: np.ndarray, zoom: float) -> int:
    return max(round(2 * zoom), 1) if max(picture.shape[:2]) >= _MIN_SIDE / 2 else 1


def outline_boxes(bgr: np.ndarray, boxes: np.ndarray, colours: Sequence[Colour], zoom: float) -> np.ndarray:
    """A new image with each box in its colour, the first on top."""
    picture = np.array(bgr, order="C")
    height, width = picture.shape[:2]
    line = line_width(picture, zoom)
    rounded = labels.corners(boxes, width, height).round().astype(int).tolist()
    for box in rounded if line > 1 else ():
        _outline(picture, box, max(line // 3, 1), 0, stripe(EDGE, width))
    for box, colour in reversed(list(zip(rounded, colours, strict=True))):
        _outline(picture, box, 0, line, stripe(colour, width))
    return picture


def draw_legend(picture: np.ndarray, entries: Sequence[tuple[str, int]]) -> None:
    """Write names, each with the number of its colour, down the picture's top left corner, as far as half way."""
    size = round(labels.TEXT_SIZE * zoom_for(picture))
    line = labels.tag_size("", size)[1]
    for row, (name, number) in enumerate(entries[: len(picture) // (2 * line)]):
        _stamp(picture, labels.short_name(name), class_colour(number), 0, row * line, size)


def drawable(name: str, number: int) -> str:
    """A class's name, or its number if the font lacks the name's script."""
    return name if _has_glyphs(name) else f"class {number}"


def zoom_for(picture: np.ndarray) -> float:
    return max(max(picture.shape[:2]) / SHOWN_SIDE, 1)


@functools.lru_cache(maxsize=128)
def stripe(colour: Colour, width: int) -> np.ndarray:
    """A row of one colour: NumPy copies rows many times faster than it repeats three bytes."""
    return np.tile(np.array(colour[::-1], np.uint8), (1, width, 1))


def _outline(picture: np.ndarray, box: Sequence[int], outside: int, inside: int, row: np.ndarray) -> None:
    left, top, right, bottom = box
    x, y, x_end, y_end = max(left - outside, 0), max(top - outside, 0), right + outside, bottom + outside
    x_end, y_end = max(x_end, x + 1), max(y_end, y + 1)  # a box of no size still shows
    for part in (
        picture[y : min(top + inside, y_end), x:x_end],
        picture[max(bottom - inside, y) : y_end, x:x_end],
        picture[y:y_end, x : min(left + inside, x_end)],
        picture[y:y_end, max(right - inside, x) : x_end],
    ):
        part[:] = row[:, : part.shape[1]]


def _stamp(picture: np.ndarray, text: str, colour: Colour, left: int, top: int, size: int) -> None:
    tag = _tag(text, colour, size)
    part = picture[top : top + tag.shape[0], left : left + tag.shape[1]]
    part[:] = tag[: part.shape[0], : part.shape[1]]


@functools.lru_cache(maxsize=256)
def _tag(text: str, colour: Colour, size: int) -> np.ndarray:
    tag = Image.new("RGB", labels.tag_size(text, size), colour[::-1])
    ImageDraw.Draw(tag).text((size / 4, size), text, "black", labels.font(size), anchor="ls")
    return np.asarray(tag)


@functools.lru_cache(maxsize=1024)
def _has_glyphs(name: str) -> bool:
    font = labels.font(labels.TEXT_SIZE)
    missing = bytes(font.getmask("\uffff"))
    return all(letter.isascii() or bytes(font.getmask(letter)) != missing for letter in labels.short_name(name))


def shown_scale(size: Sequence[int], room: Sequence[float]) -> float:
    """The scale at which an image fits `room`, a height and width. Only a small image is enlarged."""
    return min(room[0] / size[0], room[1] / size[1], max(_MIN_SIDE / max(size[:2]), 1))


def resized(pixels: np.ndarray, scale: float, *, smooth: bool = True) -> np.ndarray:
    """Bytes in any channel order, at another size. A tiny image keeps its square pixels."""
    size = max(round(pixels.shape[1] * scale), 1), max(round(pixels.shape[0] * scale), 1)
    resampling = Image.Resampling.BICUBIC if smooth and scale <= 4 else Image.Resampling.NEAREST
    return np.array(Image.fromarray(np.ascontiguousarray(pixels)).resize(size, resampling, reducing_gap=3))


def encode(bgr: np.ndarray, kind: str = "JPEG", longest_side: int | None = None) -> bytes:
    buffer = io.BytesIO()
    to_pil(bgr, longest_side).save(buffer, kind, quality=88)
    return buffer.getvalue()


def inline(bgr: np.ndarray, description: str, longest_side: int | None = SHOWN_SIDE) -> str:
    """An HTML image element with the pixels embedded."""
    return f'<img alt="{escape(description)}" src="{data_uri(to_pil(bgr, longest_side))}">'


def to_pil(bgr: np.ndarray, longest_side: int | None = None) -> Image.Image:
    """A BGR or greyscale array as a PIL image, shrunk if it is larger than `longest_side`."""
    picture = Image.fromarray(np.ascontiguousarray(bgr[..., ::-1] if bgr.ndim == 3 else bgr))
    if longest_side:
        picture.thumbnail((longest_side, longest_side))
    return picture
