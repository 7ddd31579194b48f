"""`Detections`: a `Detector`'s result for one image."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trtkit.vision.draw import Colour, class_colour, draw_boxes, resized, shown_scale
from trtkit.vision.images import as_frame
from trtkit.vision.showing import ImageResult, Room, attach, backdrop_of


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
    """

    boxes: np.ndarray
    scores: np.ndarray
    class_ids: np.ndarray
    names: Sequence[str] = ()
    source: str = ""
    index: int = 0
    image: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.boxes.shape != (len(self.scores), 4) or self.class_ids.shape != self.scores.shape:
            raise ValueError("boxes must be (n, 4), and scores and class_ids (n,)")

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

    def counts(self) -> dict[str, int]:
        """The number of boxes for each label."""
        return dict(collections.Counter(self.labels))

    def to_list(self) -> list[dict[str, Any]]:
        """A dict for each box, ready for JSON: `label`, `score`, `box` and `class_id`."""
        return [
            {"label": label, "score": round(score, 4), "box": [round(edge, 2) for edge in box], "class_id": number}
            for label, score, box, number in zip(
                self.labels, self.scores.tolist(), self.boxes.tolist(), self.class_ids.tolist(), strict=True
            )
        ]

    def draw(self, image: Any) -> np.ndarray:
        """Draw the boxes and labels on a copy of an image.

        Labels grow with the image and never overlap, so in a crowd only the best boxes have one.

        Args:
            image: a BGR array, a PIL image or a path.

        Returns:
            A new BGR image.
        """
        return draw_boxes(as_frame(image).bgr(), self.boxes, self.class_ids.tolist(), self.labels, self.scores)

    def _drawn(self, room: Room) -> np.ndarray | str:
        frame = self._frame() if self.image is None else as_frame(self.image)
        if isinstance(frame, str):
            return frame
        scale = shown_scale(frame.size, room)
        image = resized(frame.bgr(), scale)
        return draw_boxes(image, self.boxes * scale, self.class_ids.tolist(), self.labels, self.scores, zoom=1)

    def _legend(self) -> list[tuple[str, Colour | None]]:
        numbers = dict(zip(self.labels, self.class_ids.tolist(), strict=True))
        prefix = "" if len(self.names) else "of class "
        return [(f"{count} {prefix}{label}", class_colour(numbers[label])) for label, count in self.counts().items()]

    def _table(self) -> tuple[Sequence[str], Sequence[Sequence[object]]]:
        rows = [(row["label"], f"{row['score']:.2f}", *(f"{edge:g}" for edge in row["box"])) for row in self.to_list()]
        return ("label", "score", "x1", "y1", "x2", "y2"), rows

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: Any) -> Detections:
        chosen = np.atleast_1d(np.arange(len(self))[which])
        subset = replace(self, boxes=self.boxes[chosen], scores=self.scores[chosen], class_ids=self.class_ids[chosen])
        return attach(subset, backdrop_of(self))

    def __str__(self) -> str:
        return ", ".join(f"{count} {label}" for label, count in self.counts().items()) or "nothing"

    def __repr__(self) -> str:
        return f"<Detections: {self}>"
