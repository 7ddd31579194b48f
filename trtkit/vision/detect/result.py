"""What was found in one image."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np


@dataclass(eq=False, repr=False, slots=True)
class Detections:
    """Parallel arrays, best score first. Index it with a mask, a slice or numbers to get a subset.

    Attributes:
        boxes: (n, 4) float32 of x1, y1, x2, y2 in the image's own pixels.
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
        """From rows of x1, y1, x2, y2, score and class."""
        return cls(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int64), names, source, index)

    @property
    def labels(self) -> list[str]:
        """A class name for each box, or its number where no name is known."""
        return [self.names[number] if number < len(self.names) else str(number) for number in self.class_ids.tolist()]

    def counts(self) -> dict[str, int]:
        return dict(collections.Counter(self.labels))

    def to_list(self) -> list[dict[str, Any]]:
        return [
            {"label": label, "score": round(score, 4), "box": [round(edge, 2) for edge in box], "class_id": number}
            for label, score, box, number in zip(
                self.labels, self.scores.tolist(), self.boxes.tolist(), self.class_ids.tolist(), strict=True
            )
        ]

    def draw(self, image: Any) -> np.ndarray:
        """A new BGR image with the boxes and labels on it."""
        from trtkit.vision.draw import draw_boxes

        return draw_boxes(image, self)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: Any) -> Detections:
        chosen = np.atleast_1d(np.arange(len(self))[which])
        return replace(self, boxes=self.boxes[chosen], scores=self.scores[chosen], class_ids=self.class_ids[chosen])

    def __str__(self) -> str:
        return ", ".join(f"{count} {label}" for label, count in self.counts().items()) or "nothing"

    def __repr__(self) -> str:
        return f"<Detections: {self}>"
