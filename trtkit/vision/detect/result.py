"""`Detections`: a `Detector`'s result for one image."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trtkit.vision.detect.masks import Masks
from trtkit.vision.detect.outlines import rectangle_corners
from trtkit.vision.draw import Colour, class_colour, resized, shown_scale
from trtkit.vision.images import as_frame
from trtkit.vision.showing import ImageResult, Room, attach, backdrop_of

_OPTIONAL = "keypoints", "masks", "oriented"


@dataclass(eq=False, repr=False, slots=True)
class Detections(ImageResult):
    """Parallel arrays, best score first. Index it with a mask, a slice or numbers to get a subset.

    As the last line of a notebook cell it shows its boxes on the image that the detector was given, or on `image`.

    Attributes:
        boxes: (n, 4) float32 of x1, y1, x2, y2 in the image's own pixels.
        scores: (n,) confidences.
        class_ids: (n,) class numbers.
        labels: a class name for each box, or its number where no name is known.
        names: the model's class names, if known.
        source: the file that the image came from, if any.
        index: the frame's number in its video or iterable.
        image: the BGR image, if `stream` was asked to keep it.
        keypoints: from a pose model, (n, points, 3) float32 of x, y and score. Without scores of its own, they are 1.
        masks: from a model of instance masks, a `Masks` at the image's size.
        oriented: from a model of oriented boxes, (n, 5) float32 of centre x, centre y, width, height and the angle in
            radians, clockwise on the screen. `boxes` then enclose them, and may reach beyond the image.
        polygons: for each detection, the (points, 2) outline of its mask or corners of its oriented box; or None.
        size: the image's height and width, if known.
        decoder: what decoded the image: "Pillow", "PyAV", "nvImageCodec" or "PyNvVideoCodec"; "" for an array.
        seconds: a video frame's time from the start of its source.
        rate: that source's frames a second.
    """

    boxes: np.ndarray
    scores: np.ndarray
    class_ids: np.ndarray
    names: Sequence[str] = ()
    source: str = ""
    index: int = 0
    image: np.ndarray | None = None
    keypoints: np.ndarray | None = None
    masks: Masks | None = None
    oriented: np.ndarray | None = None
    size: tuple[int, int] | None = None
    decoder: str = ""
    seconds: float | None = None
    rate: float | None = None

    def __post_init__(self) -> None:
        if self.boxes.shape != (len(self.scores), 4) or self.class_ids.shape != self.scores.shape:
            raise ValueError("boxes must be (n, 4), and scores and class_ids (n,)")
        for name in _OPTIONAL:
            if (part := getattr(self, name)) is not None and len(part) != len(self.scores):
                raise ValueError(f"{name} must have one entry for each box")

    @classmethod
    def from_rows(cls, rows: np.ndarray, names: Sequence[str] = (), source: str = "", index: int = 0) -> Detections:
        """Make detections from one array.

        Args:
            rows: (n, 6) of x1, y1, x2, y2, score and class.
            names, source, index: as the attributes.

        Returns:
            Detections whose boxes and scores are views of `rows`.
        """
        return cls(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int64), names, source, index)

    @property
    def labels(self) -> list[str]:
        """A class name for each box, or its number where no name is known."""
        return [self.names[number] if number < len(self.names) else str(number) for number in self.class_ids.tolist()]

    @property
    def polygons(self) -> list[np.ndarray] | None:
        """For each detection, the outline of its mask or the corners of its oriented box."""
        if self.masks is not None:
            return [self.masks.polygon(index) for index in range(len(self))]
        return None if self.oriented is None else list(rectangle_corners(self.oriented))

    def counts(self) -> dict[str, int]:
        """The number of boxes for each label."""
        return dict(collections.Counter(self.labels))

    def to_list(self) -> list[dict[str, Any]]:
        """A dict for each box, ready for JSON: `label`, `score`, `box` and `class_id`.

        A pose adds `keypoints`, a mask `polygon` and `mask_area`, and an oriented box `polygon` and `oriented`.
        """
        rows: list[dict[str, Any]] = [
            {"label": label, "score": round(score, 4), "box": [round(edge, 2) for edge in box], "class_id": number}
            for label, score, box, number in zip(
                self.labels, self.scores.tolist(), self.boxes.tolist(), self.class_ids.tolist(), strict=True
            )
        ]
        columns = {
            "keypoints": None if self.keypoints is None else _rounded(self.keypoints, pixels=2),
            "oriented": None if self.oriented is None else _rounded(self.oriented, pixels=4),
            "polygon": [_rounded(polygon, pixels=2) for polygon in self.polygons or ()] or None,
            "mask_area": None if self.masks is None else self.masks.areas.tolist(),
        }
        for key, values in columns.items():
            for row, value in zip(rows, values or (), strict=False):
                row[key] = value
        return rows

    def to_supervision(self) -> Any:
        """These detections as a `supervision.Detections`, for its annotators and zones, and for trackers.

        Class names and the corners of oriented boxes are in its `data`, under supervision's own keys. So are
        keypoints, which `supervision.KeyPoints.from_detections` takes out, before or after a tracker.

        Returns:
            A copy, with masks as one (n, height, width) array.

        Raises:
            TrtkitError: `package-missing` without supervision.
        """
        from trtkit.vision.detect.to_supervision import converted

        return converted(self)

    def draw(self, image: Any) -> np.ndarray:
        """Draw the boxes and labels on a copy of an image, with any masks and keypoints.

        Labels grow with the image and never overlap, so in a crowd only the best boxes have one. An oriented box is
        drawn rotated. Keypoints that score below 0.5 are left out, and 17 of them are joined as COCO's skeleton.

        Args:
            image: a BGR array, a PIL image or a path.

        Returns:
            A new BGR image.
        """
        from trtkit.vision.detect import drawing

        return drawing.draw(self, as_frame(image).bgr())

    def _drawn(self, room: Room) -> np.ndarray | str:
        from trtkit.vision.detect import drawing

        frame = self._frame() if self.image is None else as_frame(self.image)
        if isinstance(frame, str):
            return frame
        scale = shown_scale(frame.size, room)
        return drawing.draw(self, resized(frame.bgr(), scale), scale=scale, zoom=1)

    def _legend(self) -> list[tuple[str, Colour | None]]:
        numbers = dict(zip(self.labels, self.class_ids.tolist(), strict=True))
        prefix = "" if len(self.names) else "of class "
        return [(f"{count} {prefix}{label}", class_colour(numbers[label])) for label, count in self.counts().items()]

    def _table(self) -> tuple[Sequence[str], Sequence[Sequence[object]]]:
        from trtkit.vision.detect import skeleton

        header, numbers = ["x1", "y1", "x2", "y2"], self.boxes
        if self.oriented is not None:
            header, numbers = ["centre x", "centre y", "width", "height", "radians"], self.oriented
        rows = [
            [label, f"{score:.2f}", *(f"{round(number, 2):g}" for number in row)]
            for label, score, row in zip(self.labels, self.scores.tolist(), numbers.tolist(), strict=True)
        ]
        counts = {
            "mask area": None if self.masks is None else self.masks.areas,
            "keypoints seen": None if self.keypoints is None else skeleton.visible(self.keypoints).sum(axis=1),
        }
        for name, column in counts.items():
            if column is not None:
                header.append(name)
                rows = [[*row, f"{count:,}"] for row, count in zip(rows, column.tolist(), strict=True)]
        return ("label", "score", *header), rows

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: Any) -> Detections:
        chosen = np.atleast_1d(np.arange(len(self))[which])
        parts = ((name, getattr(self, name)) for name in ("boxes", "scores", "class_ids", *_OPTIONAL))
        subset = replace(self, **{name: part[chosen] for name, part in parts if part is not None})
        return attach(subset, backdrop_of(self))

    def __str__(self) -> str:
        return ", ".join(f"{count} {label}" for label, count in self.counts().items()) or "nothing"

    def __repr__(self) -> str:
        return f"<Detections: {self}>"


def _rounded(array: np.ndarray, *, pixels: int) -> list[Any]:
    """As lists, with two decimals in the first columns, which are `pixels`, and four in the rest."""
    if array.dtype.kind != "f":
        return array.tolist()
    exact = array.astype(np.float64)
    return np.concatenate([exact[..., :pixels].round(2), exact[..., pixels:].round(4)], axis=-1).tolist()
