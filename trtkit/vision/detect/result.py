"""`Detections`: a `Detector`'s result for one image."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trtkit.vision.draw import draw_boxes


@dataclass(eq=False, repr=False, slots=True)
class Detections:
    """Parallel arrays, best score first. Index it with a mask, a slice or numbers to get a subset.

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

        Args:
            image: a BGR array, a PIL image or a path.

        Returns:
            A new BGR image.
        """
        return draw_boxes(image, self.to_list())

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: Any) -> Detections:
        chosen = np.atleast_1d(np.arange(len(self))[which])
        return replace(self, boxes=self.boxes[chosen], scores=self.scores[chosen], class_ids=self.class_ids[chosen])

    def __str__(self) -> str:
        return ", ".join(f"{count} {label}" for label, count in self.counts().items()) or "nothing"

    def __repr__(self) -> str:
        return f"<Detections: {self}>"
