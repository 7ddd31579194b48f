"""`Classification`: a `Classifier`'s result for one image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from trtkit.vision.draw import Colour, class_colour, draw_legend, drawable, resized, shown_scale
from trtkit.vision.showing import ImageResult, Room


@dataclass(eq=False, repr=False, slots=True)
class Classification(ImageResult):
    """A probability for each class.

    As the last line of a notebook cell it shows its image, with the likeliest classes.

    Attributes:
        probabilities: (classes,) float32, which sum to 1.
        class_id, label, score: the top-1 class's number, name and probability.
        names: the model's class names, if known.
        source: the file that the image came from, if any.
        index: the frame's number in its video or iterable.
        decoder, seconds, rate: as in `Detections`.
    """

    _room: ClassVar[Room] = 224, 320

    probabilities: np.ndarray
    names: Sequence[str] = ()
    source: str = ""
    index: int = 0
    decoder: str = ""
    seconds: float | None = None
    rate: float | None = None

    @property
    def class_id(self) -> int:
        return int(self.probabilities.argmax())

    @property
    def label(self) -> str:
        """The best class's name, or its number where no name is known."""
        return str(self.to_list(1)[0]["label"])

    @property
    def score(self) -> float:
        return float(self.probabilities.max())

    def to_list(self, top: int = 5) -> list[dict[str, Any]]:
        """The top-k classes, best first.

        Args:
            top: how many classes to list.

        Returns:
            A dict for each class, with `label`, `score` and `class_id`.
        """
        return [
            {
                "label": self.names[number] if self.names else str(number),
                "score": round(float(self.probabilities[number]), 4),
                "class_id": number,
            }
            for number in np.argsort(-self.probabilities, kind="stable")[:top].tolist()
        ]

    def _drawn(self, room: Room) -> np.ndarray | str:
        if isinstance(frame := self._frame(), str):
            return frame
        picture = resized(frame.bgr(), shown_scale(frame.size, room))
        draw_legend(picture, [(drawable(self.label, self.class_id), self.class_id)])
        return picture

    def _legend(self) -> list[tuple[str, Colour | None]]:
        best, *others = self.to_list()
        rest = [(f"{row['label']} ({row['score']:.1%})", None) for row in others if row["score"] >= 0.001]
        return [(str(self), class_colour(best["class_id"])), *rest]

    def _table(self) -> tuple[Sequence[str], Sequence[Sequence[object]]]:
        return ("label", "probability"), [(row["label"], f"{row['score']:.1%}") for row in self.to_list()]

    def __str__(self) -> str:
        return f"{self.label} ({self.score:.1%})"

    def __repr__(self) -> str:
        return f"<Classification: {self}>"
