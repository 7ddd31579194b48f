"""What a `Classifier` found in one image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(eq=False, repr=False, slots=True)
class Classification:
    """`probabilities` has one entry for each class. `source` and `index` say where the image came from."""

    probabilities: np.ndarray
    names: Sequence[str] = ()
    source: str = ""
    index: int = 0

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
        """The best classes, best first."""
        return [
            {
                "label": self.names[number] if self.names else str(number),
                "score": round(float(self.probabilities[number]), 4),
                "class_id": number,
            }
            for number in np.argsort(-self.probabilities, kind="stable")[:top].tolist()
        ]

    def __str__(self) -> str:
        return f"{self.label} ({self.score:.1%})"

    def __repr__(self) -> str:
        return f"<Classification: {self}>"
