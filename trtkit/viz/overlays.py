"""Boxes and masks on their images. An image is a BGR array, a PIL image or a path."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from trtkit.findings import failure
from trtkit.render import figures, style
from trtkit.render.figures import MARGIN, WIDTH
from trtkit.render.picture import Picture
from trtkit.vision import labels
from trtkit.vision.detect import drawing, skeleton
from trtkit.vision.detect.result import Detections
from trtkit.vision.draw import EDGE, class_colour, hex_colour, to_pil
from trtkit.vision.images import as_frame
from trtkit.vision.segment.result import Segmentation
from trtkit.vision.showing import MAX_LEGEND
from trtkit.viz import arguments

_MAX_HEIGHT, _MIN_WIDTH = 420, 480
_CORRECT = ("#141414", "#5a5a5a")  # background, and any class
_MISTAKES = {"missed": "#ffbe00", "extra": "#00aaff", "wrong class": "#ff3cc8"}


def _colour(class_id: int) -> str:
    return hex_colour(class_colour(class_id))


def _show(bgr: np.ndarray, panels: int = 1) -> tuple[Any, float]:
    """New axes side by side, in the image's coordinates, with the image in the first; and the scale it is shown at."""
    height, width = bgr.shape[:2]
    scale = min((WIDTH / panels - 2 * MARGIN) / width, _MAX_HEIGHT / height)
    figure = figures.new(max(height * scale, 20), max(panels * (width * scale + 2 * MARGIN), _MIN_WIDTH))
    row = figure.subplots(1, panels, squeeze=False, subplot_kw={"xticks": [], "yticks": [], "anchor": "W"})[0]
    row[0].imshow(to_pil(bgr, round(max(height, width) * scale)), extent=(0, width, height, 0))
    return row, scale


@style.applied()
def detections(image: Any, found: Detections, *, truth: Detections | None = None, title: str = "") -> Picture:
    """An image with each detection's box, label and score, and its mask or keypoints. An oriented box is rotated.

    Args:
        image: a BGR array, a PIL image or a path.
        found: what a `Detector` returned for it.
        truth: the ground truth, whose boxes and masks are dashed outlines, and whose keypoints are rings.
        title: the text above the image.

    Returns:
        A `Picture`, whose axes are in the image's pixels. Labels never overlap, so in a crowd only the best boxes
        have one.

    Raises:
        TrtkitError: the image cannot be read, or `found` or `truth` is not `Detections`.

    Example:
        >>> import numpy as np
        >>> import trtkit
        >>> found = trtkit.Detections.from_rows(np.array([[10, 10, 50, 40, 0.9, 0]]), ["cat"])
        >>> trtkit.viz.detections(np.zeros((60, 100, 3), np.uint8), found)
        <Picture: found 1 cat>
    """
    for boxes in (found, found if truth is None else truth):
        arguments.instance(
            boxes, Detections, "`Detections`, which a `Detector` returns and `Detections.from_rows` makes"
        )
    frame = as_frame(image)
    bgr, numbers = frame.bgr(), found.class_ids.tolist()
    if found.masks is not None:
        bgr = drawing.paint_masks(bgr, found.masks, [class_colour(number) for number in numbers])
    (axes,), scale = _show(bgr)
    height, width = frame.size
    if truth is not None:
        _show_truth(axes, truth, frame.size)
    colours = [_colour(number) for number in numbers]
    _outline(axes, found, colours)
    _show_poses(axes, found, frame.size)
    corners = labels.corners(drawing.anchors(found), width, height)
    placed = labels.layout(corners * scale, found.labels, found.scores, round(width * scale), round(height * scale))
    for label in placed:
        centre = (label.left + label.width / 2) / scale, (label.top + label.height / 2) / scale
        tag = {"facecolor": colours[label.box], "linewidth": 0, "pad": 2}
        axes.text(*centre, label.text, ha="center", va="center", color=style.BLACK, bbox=tag, in_layout=False)
    caption = figures.wrap(f"found {found}", axes.figure.bbox.width - 2 * MARGIN)
    if len(placed) < len(found):
        caption.append(f"there is room to label {len(placed)} of the {len(found)} boxes")
    if truth is not None:
        caption += figures.wrap(f"dashed: {truth}", axes.figure.bbox.width - 2 * MARGIN)
    return figures.finish(axes.figure, title, [f"found {found}"], caption=caption)


def _outline(axes: Any, found: Detections, colours: Sequence[str], linestyle: str = "-") -> None:
    """The best lies on top. Upright boxes are moved into the image, and rotated ones are cut off at its edge."""
    from matplotlib.patches import Polygon, Rectangle

    _, width, height, _ = axes.images[0].get_extent()
    look = {"fill": False, "linewidth": 2, "linestyle": linestyle, "in_layout": False}
    if found.oriented is None:
        boxes = labels.corners(found.boxes, width, height)
        shapes = [Rectangle(box[:2], *(box[2:] - box[:2]), clip_on=False, **look) for box in boxes]
    else:
        shapes = [Polygon(points, **look) for points in drawing.corners(found.oriented)]
    for shape, colour in reversed(list(zip(shapes, colours, strict=True))):
        shape.set_color(colour)
        axes.add_artist(shape)


def _show_truth(axes: Any, truth: Detections, size: tuple[int, int]) -> None:
    from matplotlib.patches import Polygon

    outlines = [] if truth.masks is None else [points + 0.5 for points in truth.polygons or () if len(points)]
    for colour, linestyle in (style.WHITE, "-"), (style.BLACK, "--"):
        _outline(axes, truth, [colour] * len(truth), linestyle)
        for points in outlines:
            axes.add_artist(Polygon(points, fill=False, color=colour, linestyle=linestyle, in_layout=False))
    if places := [place for place, _ in skeleton.marks(truth, size)[0]]:
        for colour, line in (style.BLACK, 2.5), (style.WHITE, 1):
            _dots(axes, places, markersize=9, markerfacecolor="none", markeredgecolor=colour, markeredgewidth=line)


def _show_poses(axes: Any, found: Detections, size: tuple[int, int]) -> None:
    """One artist for each colour, which keeps the SVG small."""
    points, limbs = skeleton.marks(found, size)
    for colour in dict.fromkeys(limb[2] for limb in limbs):
        path = [place for start, end, own in limbs if own == colour for place in (start, end, (np.nan, np.nan))]
        axes.plot(*np.transpose(path), color=hex_colour(colour), linewidth=1.5, scalex=False, scaley=False)
    for colour in dict.fromkeys(point[1] for point in points):
        places = [place for place, own in points if own == colour]
        _dots(axes, places, markersize=4.5, markerfacecolor=hex_colour(colour), markeredgecolor=hex_colour(EDGE))


def _dots(axes: Any, places: Sequence[skeleton.Point], markeredgewidth: float = 0.5, **look: Any) -> None:
    axes.plot(*np.transpose(places), "o", scalex=False, scaley=False, markeredgewidth=markeredgewidth, **look)


@style.applied()
def masks(image: Any, found: Any, *, truth: Any = None, opacity: float = 0.5, title: str = "") -> Picture:
    """An image with a segmentation mask painted on it.

    Args:
        image: a BGR array, a PIL image or a path.
        found: a `Segmentation`, or an array of class numbers in which 0 is the background.
        truth: the ground truth, in either form. It adds Dice, IoU and a panel of the wrong pixels.
        opacity: of the paint, from 0 to 1.
        title: the text above the image.

    Returns:
        A `Picture`, with each class's share of the image in its legend.

    Raises:
        TrtkitError: the image cannot be read, a mask has another size or is not class numbers, or `opacity` is
            out of range.

    Example:
        >>> import numpy as np
        >>> from trtkit import viz
        >>> viz.masks(np.zeros((4, 4, 3), np.uint8), np.eye(4))
        <Picture: class 1: 25.0%>
    """
    result = _segmentation(found)
    panels, _ = _show(result.draw(as_frame(image).bgr(), opacity), 1 if truth is None else 2)
    classes, prefix = sorted(result.to_list(), key=lambda row: -row["pixels"]), "" if result.names else "class "
    legend = [
        (f"{prefix}{row['label']}: {row['share']:.1%}", _colour(row["class_id"] - 1)) for row in classes[:MAX_LEGEND]
    ]
    caption = [] if classes else ["only background"]
    if len(classes) > MAX_LEGEND:
        caption.append(f"the largest {MAX_LEGEND} of {len(classes)} classes")
    if truth is not None:
        expected = _segmentation(truth)
        caption.insert(0, f"Dice {result.dice(expected):.3f}, IoU {result.iou(expected):.3f}")
        legend += _show_mistakes(panels, result.mask, expected.mask)
    return figures.finish(panels[0].figure, title, [*(label for label, _ in legend[:6]), *caption], legend, caption)


def _show_mistakes(panels: Any, found: np.ndarray, truth: np.ndarray) -> list[tuple[str, str]]:
    """Colour the wrong pixels in the second panel, at the resolution of the first, and return their legend."""
    codes = np.select([found == truth, found == 0, truth == 0], [np.sign(found).astype(int), 2, 3], 4)
    photo = panels[0].images[0]
    plan = Image.fromarray(codes.astype(np.uint8)).resize(photo.get_size()[::-1], Image.Resampling.NEAREST)
    plan.putpalette(b"".join(bytes.fromhex(colour[1:]) for colour in (*_CORRECT, *_MISTAKES.values())))
    panels[1].imshow(plan, extent=photo.get_extent())
    counts = zip(_MISTAKES.items(), np.bincount(codes.ravel(), minlength=5)[2:], strict=True)
    return [(f"{name} {count:,} px", colour) for (name, colour), count in counts if count]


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
