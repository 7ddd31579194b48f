"""Scenes of handwritten digits with their true boxes, and the small YOLO that was trained on them.

The task is to find the digits in red ink and ignore those in blue, so the order of the colour channels matters.
"""

from __future__ import annotations

import functools
from pathlib import Path

import numpy as np
from PIL import Image

from trtkit.examples import data_path, mnist_digits
from trtkit.findings import failure
from trtkit.vision.detect.result import Detections

__all__ = ["NAMES", "digit_scene", "digit_scenes", "digit_yolo"]

NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")

_HEIGHTS = (0.11, 0.19)  # of a digit, as a share of the scene's longer side
_INK = ((0, 20, 160), (60, 80, 235))  # the darkest and lightest red, in BGR; reversed, they are blue
_MAX_TRIES = 30


def digit_yolo() -> Path:
    """A small YOLO that was trained to detect the red digits of `digit_scene`.

    Returns:
        The path of an ONNX model with YOLOv8's layout: `images` (1, 3, 160, 160) to `output0` (1, 14, 400).

    Example:
        >>> from trtkit.examples import scenes
        >>> scenes.digit_yolo().name
        'digit_yolo.onnx'
    """
    return data_path("digit_yolo.onnx")


def digit_scene(
    seed: int = 0, size: tuple[int, int] = (270, 480), *, red: int = 4, blue: int = 2, held_out: bool = True
) -> tuple[np.ndarray, Detections]:
    """Draw a scene of red and blue handwritten digits. Digits that do not fit are left out.

    Args:
        seed: the same seed gives the same scene.
        size: the height and width.
        red: the number of red digits, which are the objects to detect.
        blue: the number of blue digits, which are distractors.
        held_out: use the 1,000 digits that no bundled model was trained on.

    Returns:
        A BGR image, and the ground-truth boxes of its red digits.

    Raises:
        TrtkitError: `invalid-argument` if a side is below 32, or more than four times the other.

    Example:
        >>> from trtkit.examples import scenes
        >>> image, truth = scenes.digit_scene(seed=1, red=3)
        >>> image.shape, len(truth)
        ((270, 480, 3), 3)
    """
    if min(size) < 32 or min(size) < max(size) / 4:
        message = f"a scene needs sides of 32 or more, and one at most four times the other, not {size}"
        raise failure("invalid-argument", message)
    rng = np.random.default_rng([seed, held_out])
    glyphs, labels = _glyphs(held_out)
    paper = Image.fromarray(rng.integers(185, 256, (3, 3, 3), dtype=np.uint8))
    paper = paper.resize(size[::-1], Image.Resampling.BILINEAR)
    taken = np.zeros(size, bool)
    rows = []
    for is_red in [True] * red + [False] * blue:
        which = rng.integers(len(glyphs))
        glyph = glyphs[which]
        scale = rng.uniform(*_HEIGHTS) * max(size) / max(glyph.size)
        width, height = (max(round(side * scale), 1) for side in glyph.size)
        if (corner := _free_corner(taken, height, width, rng)) is None:
            continue
        ink = rng.integers(*_INK).tolist()
        mask = glyph.resize((width, height), Image.Resampling.BICUBIC)
        paper.paste(tuple(ink if is_red else ink[::-1]), corner, mask)
        if is_red:
            rows.append([*corner, corner[0] + width, corner[1] + height, 1, labels[which]])
    return np.array(paper), Detections.from_rows(np.array(rows, np.float32).reshape(-1, 6), NAMES)


def digit_scenes(
    count: int, size: tuple[int, int] = (270, 480), *, held_out: bool = True
) -> list[tuple[np.ndarray, Detections]]:
    """Draw several scenes with `digit_scene`.

    Args:
        count: the number of scenes. Their seeds are 0 to `count` - 1.
        size: the height and width.
        held_out: use the 1,000 digits that no bundled model was trained on.

    Returns:
        A list of (BGR image, ground-truth boxes) pairs.

    Raises:
        TrtkitError: `invalid-argument` if a side is below 32, or more than four times the other.

    Example:
        >>> from trtkit.examples import scenes
        >>> [image.shape for image, truth in scenes.digit_scenes(2, (160, 160))]
        [(160, 160, 3), (160, 160, 3)]
    """
    return [digit_scene(seed, size, held_out=held_out) for seed in range(count)]


@functools.cache
def _glyphs(held_out: bool) -> tuple[list[Image.Image], np.ndarray]:
    """Each digit cropped to its ink, and the labels."""
    images, labels = mnist_digits(held_out=held_out)
    pictures = [Image.fromarray(np.rint(image[0] * 255).astype(np.uint8)) for image in images]
    return [picture.crop(picture.getbbox()) for picture in pictures], labels


def _free_corner(taken: np.ndarray, height: int, width: int, rng: np.random.Generator) -> tuple[int, int] | None:
    """Reserve an area that touches no other digit, and return its left and top."""
    gap = max(taken.shape) // 40
    for _ in range(_MAX_TRIES):
        top, left = int(rng.integers(taken.shape[0] - height + 1)), int(rng.integers(taken.shape[1] - width + 1))
        if not taken[top : top + height, left : left + width].any():
            taken[max(top - gap, 0) : top + height + gap, max(left - gap, 0) : left + width + gap] = True
            return left, top
    return None
