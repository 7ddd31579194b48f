"""Boxes and masks on their images. An image is a BGR array, a PIL image or a path."""

from __future__ import annotations

from typing import Any

import numpy as np
from PIL import Image

from trtkit.findings import failure
from trtkit.render.canvas import MARGIN, WIDTH, Canvas, css, fitted, width_of
from trtkit.render.picture import Picture
from trtkit.vision.detect.result import Detections
from trtkit.vision.draw import class_colour
from trtkit.vision.images import as_frame
from trtkit.vision.segment.result import Segmentation
from trtkit.viz import arguments, rasters

_TALLEST, _NARROWEST = 420, 480
_LABELLED = 40
_MISTAKES = {"missed": (255, 190, 0), "extra": (0, 170, 255), "wrong class": (255, 60, 200)}


def _fit(bgr: np.ndarray, room: float) -> tuple[Image.Image, float, float]:
    """The image with no more pixels than are shown, and the width and height to show it at."""
    gain = min(room / bgr.shape[1], _TALLEST / bgr.shape[0])
    image = Image.fromarray(np.ascontiguousarray(bgr[..., ::-1]))
    width, height = max(bgr.shape[1] * gain, 1), max(bgr.shape[0] * gain, 1)
    return image.resize((round(width), round(height))) if gain < 1 else image, width, height


def detections(image: Any, found: Detections, *, truth: Detections | None = None, title: str = "") -> Picture:
    """The image with each box, its label and its score. The boxes of `truth` are dashed."""
    for boxes in (found, found if truth is None else truth):
        arguments.instance(
            boxes, Detections, "`Detections`, which a `Detector` returns and `Detections.from_rows` makes"
        )
    frame = as_frame(image)
    pixels, width, height = _fit(frame.bgr(), WIDTH - 2 * MARGIN)
    canvas = Canvas(title, max(width + 2 * MARGIN, _NARROWEST))
    rasters.paste(canvas, pixels, MARGIN, width, height)

    def outline(box: np.ndarray, stroke: str, **look: object) -> tuple[float, float]:
        corners = np.nan_to_num(box.astype(float).reshape(2, 2) / frame.size[::-1]).clip(0, 1) * (width, height)
        (left, top), (right, bottom) = np.sort(corners, axis=0) + np.array((MARGIN, canvas.top))
        canvas.box(left, top, max(right - left, 1), max(bottom - top, 1), "none", stroke=stroke, **look)
        return left, top

    for box in () if truth is None else truth.boxes:
        outline(box, "#fff", stroke_width=2)
        outline(box, "#000", stroke_width=2, stroke_dasharray="4 4")
    fills = [css(class_colour(number)) for number in found.class_ids.tolist()]
    corners = [outline(box, fill, stroke_width=2) for box, fill in zip(found.boxes, fills, strict=True)]
    tags = list(zip(found.labels, found.scores.tolist(), fills, corners, strict=True))
    placed: list[tuple[float, float, float, str, str]] = []
    for label, score, fill, (left, top) in tags[:_LABELLED]:
        text = f"{fitted(label, 150)} {score:.2f}"
        length = width_of(text) + 4
        x, y = max(min(left - 1, MARGIN + width - length), MARGIN), max(top - 15, canvas.top)
        rows = [y + 15 * step for step in range(3) if y + 15 * step <= canvas.top + height - 15]
        free = (row for row in rows if not any(abs(row - b) < 14 and a - length < x < a + c for a, b, c, *_ in placed))
        placed.append((x, next(free, y), length, fill, text))
    for x, y, length, fill, text in reversed(placed):  # where there was no room, the best lies on top
        canvas.box(x, y, length, 15, fill)
        canvas.text(x + length / 2, y + 7.5, text, anchor="middle", fill="#000")
    canvas.top += height + 4
    canvas.caption(f"found {found}" + f"; the best {_LABELLED} are labelled" * (len(found) > _LABELLED))
    if truth is not None:
        canvas.caption(f"dashed: {truth}")
    return canvas.picture([f"found {found}"])


def masks(image: Any, found: Any, *, truth: Any = None, opacity: float = 0.5, title: str = "") -> Picture:
    """The image with each class painted on it. With `truth`, also the pixels that are wrong, Dice and IoU.

    `found` and `truth` are each a `Segmentation` or an array of class numbers, in which 0 is the background.
    """
    result, bgr = _segmentation(found), as_frame(image).bgr()
    room = WIDTH - 2 * MARGIN if truth is None else (WIDTH - 3 * MARGIN) / 2
    pixels, width, height = _fit(result.draw(bgr, opacity), room)
    canvas = Canvas(title, max(width + 2 * MARGIN if truth is None else 2 * width + 3 * MARGIN, _NARROWEST))
    rasters.paste(canvas, pixels, MARGIN, width, height)
    classes = sorted(result.to_list(), key=lambda row: -row["pixels"])
    legend = [
        (f"{'class ' * (not result.names)}{row['label']}: {row['share']:.1%}", css(class_colour(row["class_id"] - 1)))
        for row in classes[:12]
    ]
    summary = f"and {len(classes) - 12} more classes" if len(classes) > 12 else "" if classes else "only background"
    if truth is not None:
        right = _segmentation(truth)
        summary = f"Dice {result.dice(right):.3f}, IoU {result.iou(right):.3f} {summary}"
        ours, theirs = result.mask, right.mask
        codes = np.select([ours == theirs, ours == 0, theirs == 0], [np.sign(ours).astype(int), 2, 3], 4)
        plan = Image.fromarray(codes.astype(np.uint8)).resize(pixels.size, Image.Resampling.NEAREST)
        plan.putpalette([20, 20, 20, 90, 90, 90, *(part for rgb in _MISTAKES.values() for part in rgb)])
        rasters.paste(canvas, plan, 2 * MARGIN + width, width, height)
        counts = np.bincount(codes.ravel(), minlength=5)[2:].tolist()
        mistakes = zip(_MISTAKES.items(), counts, strict=True)
        legend += [(f"{name} {count:,} px", css(rgb)) for (name, rgb), count in mistakes if count]
    canvas.top += height + 8
    canvas.legend(legend)
    if summary:
        canvas.caption(summary)
    return canvas.picture(filter(None, [*(label for label, _ in legend[:6]), summary.strip()]))


def _segmentation(mask: Any) -> Segmentation:
    if isinstance(mask, Segmentation):
        return mask
    array = np.asarray(mask)
    array = array.reshape(array.shape[-2:]) if array.size and set(array.shape[:-2]) == {1} else array
    if array.ndim != 2 or array.dtype.kind not in "buif" or not np.isin(array, range(256)).all():
        advice = "threshold the model's scores first, or take their argmax"
        message = "a mask is height x width, of whole class numbers from 0 to 255"
        raise failure("invalid-argument", message, evidence=f"{array.dtype.name} of shape {array.shape}", help=advice)
    numbers = array.astype(np.uint8)
    return Segmentation(numbers // 255 if np.isin(numbers, (0, 255)).all() else numbers)  # as image files hold one
