"""`Segmentation`: a `Segmenter`'s result for one image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trtkit.findings import failure
from trtkit.graph.outputs import masks
from trtkit.vision.draw import Colour, class_colour, draw_legend, drawable, resized, shown_scale
from trtkit.vision.images import as_frame
from trtkit.vision.segment.overlay import paint, weight_for
from trtkit.vision.showing import MAX_LEGEND, ImageResult, Room


@dataclass(eq=False, repr=False, slots=True)
class Segmentation(ImageResult):
    """A class for each pixel, at the image's own size.

    As the last line of a notebook cell it shows its classes on the image, with a legend.

    Attributes:
        mask: (height, width) uint8 class numbers; 0 is the background.
        overlay: the BGR image with the classes painted on it, unless that was turned off.
        names: the model's class names, if known.
        source: the file that the image came from, if any.
        index: the frame's number in its video or iterable.
        decoder, seconds, rate: as in `Detections`.
        tiles: how many runs of the model the image took.
    """

    mask: np.ndarray
    overlay: np.ndarray | None = None
    names: Sequence[str] = ()
    source: str = ""
    index: int = 0
    tiles: int = 1
    decoder: str = ""
    seconds: float | None = None
    rate: float | None = None

    def to_list(self) -> list[dict[str, Any]]:
        """A dict for each class present, without the background: `label`, `class_id`, `pixels` and `share`."""
        return [
            {
                "label": self.names[number] if number < len(self.names) else str(number),
                "class_id": number,
                "pixels": pixels,
                "share": round(pixels / self.mask.size, 6),
            }
            for number, pixels in enumerate(np.bincount(self.mask.ravel()).tolist())
            if number and pixels
        ]

    def dice(self, truth: Any) -> float:
        """The Dice score against a ground-truth mask.

        Args:
            truth: a `Segmentation`, or a (height, width) array of class numbers. A binary mask may use 0 and 255.

        Returns:
            0 to 1, averaged over the classes in either mask, without the background.
        """
        return self._dice_and_iou(truth)[0]

    def iou(self, truth: Any) -> float:
        """Intersection over union (IoU) against a ground-truth mask.

        Args:
            truth: as for `dice`.

        Returns:
            0 to 1, averaged as for `dice`.
        """
        return self._dice_and_iou(truth)[1]

    def _dice_and_iou(self, truth: Any) -> tuple[float, float]:
        other = truth.mask if isinstance(truth, Segmentation) else np.asarray(truth)
        if other.shape != self.mask.shape:
            raise failure("shape-mismatch", f"the true mask has shape {other.shape}, and this one {self.mask.shape}")
        numbers = np.nan_to_num(other).clip(0, masks.MAX_CLASSES - 1).astype(np.uint8)
        if not np.array_equal(numbers, other):
            raise failure("invalid-argument", "a true mask holds whole class numbers, from 0 to 255")
        if np.isin(numbers, (0, 255)).all() and self.mask.max() <= 1:  # a binary mask as image files hold it
            numbers = numbers // 255
        return masks.dice_and_iou(masks.overlaps(numbers, self.mask))

    def draw(self, image: Any, opacity: float = 0.5) -> np.ndarray:
        """Paint the classes on a copy of an image.

        Args:
            image: a BGR array, a PIL image or a path, of the mask's size.
            opacity: of the classes' colours, from 0 to 1.

        Returns:
            A new BGR image.
        """
        frame = as_frame(image)
        if frame.size != self.mask.shape:
            raise failure("shape-mismatch", f"the image is {frame.size}, and the mask {self.mask.shape}")
        return paint(frame.bgr(), self.mask, weight_for(opacity))

    def _drawn(self, room: Room) -> np.ndarray | str:
        if not self.mask.size:
            return ""
        scale = shown_scale(self.mask.shape, room)
        if self.overlay is not None:
            return resized(self.overlay, scale)
        frame, mask = self._frame(), resized(self.mask.astype(np.uint8), scale, smooth=False)
        if isinstance(frame, str):  # a mask is a picture by itself
            return paint(np.zeros((*mask.shape, 3), np.uint8), mask, weight_for(1))
        return paint(resized(frame.bgr(), scale), mask, weight_for(0.5))

    def _legend(self) -> list[tuple[str, Colour | None]]:
        prefix = "" if len(self.names) else "class "
        return [
            (f"{prefix}{row['label']} {row['share']:.1%}", class_colour(row["class_id"] - 1)) for row in _largest(self)
        ]

    def _table(self) -> tuple[Sequence[str], Sequence[Sequence[object]]]:
        return ("label", "pixels"), [(row["label"], row["pixels"]) for row in _largest(self)]

    def __str__(self) -> str:
        return ", ".join(f"{row['share']:.1%} {row['label']}" for row in self.to_list()) or "only background"

    def __repr__(self) -> str:
        return f"<Segmentation {self.mask.shape[0]}x{self.mask.shape[1]}: {self}>"


def with_legend(picture: np.ndarray, result: Segmentation) -> np.ndarray:
    """For a picture that has no caption: a copy that names the classes, if there are several."""
    rows, picture = _largest(result)[:MAX_LEGEND], np.array(picture, order="C")
    if len(rows) > 1:
        draw_legend(picture, [(drawable(row["label"], row["class_id"]), row["class_id"] - 1) for row in rows])
    return picture


def _largest(result: Segmentation) -> list[dict[str, Any]]:
    return sorted(result.to_list(), key=lambda row: -row["pixels"])
