"""The interface of a task's accuracy metric, which `evaluate` and `Task.score` feed one image at a time."""

from __future__ import annotations

import abc
import array
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

_UNNAMED = np.int64(1 << 24)  # above every class that a label can have


class Scorer(abc.ABC):
    """One model's accuracy so far. It keeps a few numbers for each image, and never an image or a mask.

    `to_label` gives the labels' class for each of the model's classes; None if they are numbered alike.
    """

    titles: ClassVar[dict[str, str]]  # of the metrics, by JSON key. Models are compared by the first.
    unit: ClassVar[tuple[str, str]]  # what `labelled` counts, and its plural
    image_metric: ClassVar[str]  # the name of one image's score

    def __init__(self, to_label: np.ndarray | None = None) -> None:
        self.to_label = to_label
        self.image_scores = array.array("d")
        self.invalid = 0  # images for which the model gave NaN

    @property
    def key(self) -> str:
        """Of the metric that models are compared by."""
        return next(iter(self.titles))

    @property
    def title(self) -> str:
        return self.titles[self.key]

    def renumber(self, classes: np.ndarray) -> np.ndarray:
        """The model's class numbers as the labels' numbers."""
        if self.to_label is None:
            return classes
        known = classes < len(self.to_label)  # an NMS-free head can give a class that has no name
        return np.where(known, self.to_label.take(classes, mode="clip"), classes + _UNNAMED)

    @abc.abstractmethod
    def add(self, result: Any, truth: Any) -> None:
        """Score the pipeline's result for the next image, and append to `image_scores`."""

    @abc.abstractmethod
    def metrics(self) -> dict[str, float]:
        """A value for each of `titles`."""

    @abc.abstractmethod
    def labelled(self) -> dict[int, int]:
        """How much is labelled of each class that has labels, in the order of the classes' numbers."""

    @abc.abstractmethod
    def images_with(self, number: int) -> np.ndarray:
        """The indices of the images that bear on one class's score."""

    @abc.abstractmethod
    def weighted(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first metric, with each image counted as often as each row of `weights` says.

        Returns its value for each row, and (rows, classes) values for the `labelled` classes. NaN means no label.
        """

    @abc.abstractmethod
    def summary(self) -> str:
        """The accuracy as a phrase."""

    def describe(self, image_score: float) -> str:
        return f"{self.image_metric} {image_score:.2f}"

    def chance(self) -> float:
        """The first metric for a model that knows nothing."""
        return 0.0

    def differs(self, other: Scorer) -> np.ndarray:
        """For each image, whether it can contribute to a difference between two models."""
        return np.array(self.image_scores) != np.array(other.image_scores)

    def change(self, other: Scorer) -> np.ndarray:
        """For each image, how much two models differ on it."""
        return np.abs(np.array(self.image_scores) - np.array(other.image_scores))

    def unweighted(self) -> tuple[float, np.ndarray]:
        whole, classes = self.weighted(np.ones((1, len(self.image_scores)), np.int32))
        return float(whole[0]), classes[0]


def usable(scorers: Sequence[Scorer]) -> list[Scorer]:
    """Those of one model's scorers that met labels. Of several with one key, the later ones are only reserves."""
    found: dict[str, Scorer] = {}
    for scorer in scorers:
        if scorer.labelled():
            found.setdefault(scorer.key, scorer)
    return list(found.values())


def weighted_mean(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean of `values` under each row of `weights`; NaN for a row of zeros."""
    with np.errstate(invalid="ignore"):
        return (weights * values).sum(axis=1) / weights.sum(axis=1)
