"""Drawing `Detections` on an image: boxes or rotated outlines, masks, keypoints and labels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from trtkit.vision import labels
from trtkit.vision.detect import skeleton
from trtkit.vision.detect.masks import Masks
from trtkit.vision.detect.outlines import rectangle_corners
from trtkit.vision.detect.result import Detections
from trtkit.vision.draw import EDGE, Colour, class_colour, draw_labels, line_width, outline_boxes, stripe, zoom_for

_FAR = 1 << 15  # Pillow's time to draw a line grows with its length, on the picture or not


def draw(
    detections: Detections, bgr: np.ndarray, *, scale: float = 1.0, zoom: float | None = None, scores: bool = True
) -> np.ndarray:
    """A new image with everything that was detected, the best on top.

    Args:
        bgr: the image, already resized by `scale`.
        scale: the pixels of `bgr` for each pixel of the image that `detections` refer to.
        zoom: the pixels of `bgr` for each pixel on the screen. By default lines and labels grow with a large image.
        scores: whether labels show them.
    """
    zoom = zoom or zoom_for(bgr)
    numbers = detections.class_ids.tolist()
    colours = [class_colour(number) for number in numbers]
    picture = bgr if detections.masks is None else paint_masks(bgr, detections.masks, colours, scale)
    if detections.oriented is None:
        picture = outline_boxes(picture, detections.boxes * scale, colours, zoom)
    else:
        picture = _outline_rotated(picture, corners(detections.oriented) * scale, colours, line_width(bgr, zoom))
    if detections.keypoints is not None:
        _draw_poses(picture, detections, scale, zoom)
    shown = detections.scores if scores else None
    draw_labels(picture, anchors(detections) * scale, numbers, detections.labels, shown, zoom)
    return picture


def corners(oriented: np.ndarray) -> np.ndarray:
    """The corners of any oriented boxes, as finite numbers."""
    return rectangle_corners(np.nan_to_num(oriented.astype(np.float64)).clip(-_FAR, _FAR))


def anchors(detections: Detections) -> np.ndarray:
    """The boxes that labels should touch. For an oriented box that is its highest corner."""
    if detections.oriented is None:
        return detections.boxes
    points = corners(detections.oriented)
    highest = np.lexsort(points.round().transpose(2, 0, 1))[:, 0]
    return np.tile(points[np.arange(len(points)), highest], 2)


def paint_masks(bgr: np.ndarray, masks: Masks, colours: Sequence[Colour], scale: float = 1.0) -> np.ndarray:
    """A new image with each mask's colour blended half and half with its pixels, and solid along its edge."""
    picture = np.array(bgr, order="C")
    height, width = picture.shape[:2]
    windows = labels.corners(masks.windows * scale, width, height).round().astype(int).tolist()
    for index, (left, top, right, bottom) in reversed(list(enumerate(windows))):
        inside = masks.crop(index)
        if not inside.size or left == right or top == bottom:
            continue
        if scale == 1 and inside.shape == (bottom - top, right - left):
            covered = inside
        else:
            x, y = masks.windows[index, :2]
            rows, columns = _nearest(top, bottom, scale) - y, _nearest(left, right, scale) - x
            covered = inside.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
        blended = np.ascontiguousarray(bgr[top:bottom, left:right] // 2)
        blended += stripe(colours[index], width)[:, : right - left] // 2
        blended[np.divmod(np.flatnonzero(_edge(covered)), right - left)] = colours[index][::-1]
        # As single items of three bytes, whole runs of pixels are copied at once.
        np.copyto(picture.view("V3")[top:bottom, left:right, 0], blended.view("V3")[..., 0], where=covered)
    return picture


def _edge(mask: np.ndarray) -> np.ndarray:
    edge = mask.copy()
    edge[1:-1, 1:-1] &= ~(mask[:-2, 1:-1] & mask[2:, 1:-1] & mask[1:-1, :-2] & mask[1:-1, 2:])
    return edge


def _nearest(start: int, end: int, scale: float) -> np.ndarray:
    return ((np.arange(start, end) + 0.5) / scale).astype(int)


def _outline_rotated(bgr: np.ndarray, rectangles: np.ndarray, colours: Sequence[Colour], line: int) -> np.ndarray:
    canvas = Image.fromarray(np.ascontiguousarray(bgr))
    pen = ImageDraw.Draw(canvas)
    paths = rectangles[:, [0, 1, 2, 3, 0]].reshape(-1, 10).round().tolist()
    for path in paths if line > 1 else ():
        pen.line(path, EDGE, line + 1 + 2 * max(line // 3, 1))
    for path, colour in reversed(list(zip(paths, colours, strict=True))):
        pen.line(path, colour[::-1], line + (line > 1))  # Pillow's slanted lines come out thin
    return np.array(canvas)


def _draw_poses(picture: np.ndarray, detections: Detections, scale: float, zoom: float) -> None:
    """Only the part of the picture that has keypoints goes through Pillow."""
    height, width = picture.shape[:2]
    points, limbs = skeleton.marks(detections, (height / scale, width / scale))
    if not points:
        return
    line = line_width(picture, zoom)
    radius = line * 1.5
    places = np.array([place for place, _ in points]) * scale
    left, top = (places.min(axis=0) - 2 * radius).clip(0).astype(int).tolist()
    right, bottom = (places.max(axis=0) + 2 * radius + 1).clip(0).astype(int).tolist()
    if not (part := picture[top:bottom, left:right]).size:
        return
    canvas = Image.fromarray(np.ascontiguousarray(part))
    pen = ImageDraw.Draw(canvas)
    for (x, y), (x_end, y_end), colour in limbs:
        pen.line((x * scale - left, y * scale - top, x_end * scale - left, y_end * scale - top), colour[::-1], line)
    for (x, y), (_, colour) in zip((places - (left, top)).round().tolist(), points, strict=True):
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), colour[::-1], EDGE, line // 2)
    part[:] = np.asarray(canvas)
