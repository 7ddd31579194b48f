"""Where the labels of boxes go. Every picture of detections, as pixels or as a figure, takes its layout from here."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ImageFont

from trtkit.findings.terminal import printable

TEXT_SIZE = 12  # pixels, at the size at which the picture is shown
MAX_LABELS = 40
_MAX_TRIED, _MAX_CHARACTERS = 64, 24
_MAX_COVER = 0.15  # of the picture, by all labels together


class Label(NamedTuple):
    box: int
    text: str
    left: int
    top: int
    width: int
    height: int


@functools.lru_cache(maxsize=16)
def font(size: int) -> ImageFont.FreeTypeFont:
    """The charts' font, found without importing matplotlib, which is slow."""
    spec = importlib.util.find_spec("matplotlib")
    path = Path(str(spec and spec.origin)).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    try:
        return ImageFont.truetype(str(path) if path.is_file() else path.name, size)  # a name is sought in the system
    except OSError:
        return ImageFont.load_default(size)  # type: ignore[return-value]


@functools.lru_cache(maxsize=4096)
def tag_size(text: str, size: int) -> tuple[int, int]:
    """The width and height of a label with its padding. A browser draws East Asian characters one em wide."""
    narrow = "".join(character for character in text if character < "\u2e80")
    return round(font(size).getlength(narrow) + size * (len(text) - len(narrow) + 0.5)), round(size * 4 / 3)


@functools.lru_cache(maxsize=1024)
def short_name(name: str) -> str:
    line = " ".join("".join(c for c in printable(name[:200]) if c.isprintable() or c.isspace()).split())
    return line if len(line) <= _MAX_CHARACTERS else f"{line[: _MAX_CHARACTERS - 1]}…"


def corners(boxes: np.ndarray, width: float, height: float) -> np.ndarray:
    """Any boxes as finite left, top, right and bottom, within the picture."""
    points = np.nan_to_num(np.asarray(boxes, np.float64).reshape(-1, 2, 2)).clip(0, (width, height))
    return np.sort(points, axis=1).reshape(-1, 4)


def layout(
    boxes: np.ndarray, names: Sequence[str], scores: np.ndarray | None, width: int, height: int, size: int = TEXT_SIZE
) -> list[Label]:
    """Labels that touch their boxes, lie within the picture and do not overlap.

    The best box of each class is served first. A label loses its score where that makes it fit. It is left out if it
    still does not, or if it would hide a small box while another label already names its class.

    Args:
        boxes: best first, as `corners` gives them.
        size: of the text, in pixels.
    """
    firsts = sorted({name: box for box, name in reversed(list(enumerate(names)))}.values())
    order = list(dict.fromkeys([*firsts, *range(len(names))]))[:_MAX_TRIED]
    if not order:
        return []
    short = [short_name(str(names[box])) for box in order]
    texts = [
        (name if scores is None else f"{name} {scores[box]:.2f}", name) for box, name in zip(order, short, strict=True)
    ]
    lengths = np.array([[tag_size(text, size)[0] for text in pair] for pair in texts])
    tried, line = boxes[order].round().astype(np.int32), tag_size("", size)[1]
    places = _places(tried, lengths, line, width, height)
    free = (places[..., 2] <= width) & (places[..., 3] <= height)
    areas = (tried[:, 2] - tried[:, 0]) * (tried[:, 3] - tried[:, 1])
    hides = (3 * _shared_area(places[:, :, None], tried) > areas).any(axis=2)

    labels: list[Label] = []
    room = _MAX_COVER * width * height
    for row, box in enumerate(order):
        choices = np.flatnonzero(free[row] & ~hides[row])
        if not choices.size and row < len(firsts):
            choices = np.flatnonzero(free[row])
        if not choices.size:
            continue
        place = places[row, choices[0]]
        left, top, right, _ = place.tolist()
        labels.append(Label(box, texts[row][2 * int(choices[0]) // places.shape[1]], left, top, right - left, line))
        room -= (right - left) * line
        if room < 0 or len(labels) == MAX_LABELS:
            break
        free[row:] &= _shared_area(places[row:], place) == 0
    return labels


def _places(boxes: np.ndarray, lengths: np.ndarray, line: int, width: int, height: int) -> np.ndarray:
    """(boxes, places, 4) corners, best first: above, inside and below the box, for the full text and then the short."""
    left, top, right, bottom = boxes.T
    places = np.empty((len(boxes), 2, 4, 2, 4), np.int32)  # text, row, side
    across = np.stack([np.broadcast_to(left[:, None], lengths.shape), right[:, None] - lengths], axis=2)
    places[..., 0] = np.minimum(across, width - lengths[..., None]).clip(0)[:, :, None]
    down = np.stack([top - line, top, bottom, bottom - line], axis=1)
    places[..., 1] = np.minimum(down, height - line).clip(0)[:, None, :, None]
    places[..., 2] = places[..., 0] + lengths[:, :, None, None]
    places[..., 3] = places[..., 1] + line
    return places.reshape(len(boxes), -1, 4)


def _shared_area(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    across = np.minimum(first[..., 2], second[..., 2]) - np.maximum(first[..., 0], second[..., 0])
    down = np.minimum(first[..., 3], second[..., 3]) - np.maximum(first[..., 1], second[..., 1])
    return np.maximum(across, 0) * np.maximum(down, 0)
