"""Each model's scores, and its difference from the first model with a confidence interval.

The interval is a paired bootstrap: the images are drawn with replacement, and all models are scored on the same draw.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from trtkit.measure.evaluation.run import Entrant
from trtkit.vision.datasets.classes import Classes
from trtkit.vision.scorer import Scorer

RESAMPLES = 1000
_AT_ONCE = 50
_PERCENTILES = (2.5, 97.5)
# Five images that all change the same way do so by chance one time in 16, which a bootstrap cannot see.
_MIN_CHANGED = 6
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Difference:
    """A model's score minus the first model's, and the 95% interval of that."""

    value: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0

    def exceeds(self, drop: float) -> bool:
        """Whether the measured loss is more than `drop`. 0.99 - 0.98 is not more than 0.01."""
        return -self.value > drop + _ROUNDING

    def interval(self) -> str:
        return f"{signed(self.low)} to {signed(self.high)}"

    def to_dict(self) -> dict[str, Any]:
        return {"value": self.value, "interval": [self.low, self.high], "excludes_zero": self.excludes_zero}


@dataclass(frozen=True)
class ClassScore:
    """One class: its name, how many boxes, images or masks have it as their label, and the model's score on it."""

    name: str
    labelled: int
    score: float
    difference: Difference | None

    def to_dict(self) -> dict[str, Any]:
        difference = self.difference and self.difference.to_dict()
        return {"name": self.name, "labelled": self.labelled, "score": self.score, "difference": difference}


@dataclass(frozen=True)
class ModelScore:
    """One model's accuracy. `score` is the first of its `metrics`, and the first model has no `difference`.

    `further` has the same for each other metric that the models are compared by, such as that of masks, by its key.
    """

    name: str
    path: str | None
    backend: str
    metrics: dict[str, float]
    difference: Difference | None
    classes: list[ClassScore]
    further: dict[str, ModelScore] = field(default_factory=dict)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"further": {}} | state)  # an earlier release's pickle has none

    @property
    def score(self) -> float:
        return next(iter(self.metrics.values()))

    def compared(self) -> dict[str, ModelScore]:
        """The score by each metric that the models are compared by, starting with this one."""
        return {next(iter(self.metrics)): self, **self.further}

    def alone(self) -> ModelScore:
        """Without the `further` metrics."""
        others = {key for score in self.further.values() for key in score.metrics}
        return replace(self, metrics={key: self.metrics[key] for key in self.metrics if key not in others}, further={})

    def to_dict(self) -> dict[str, Any]:
        return {
            "path": self.path,
            "name": self.name,
            "backend": self.backend,
            "metrics": dict(self.metrics),
            **self._comparison(),
            "further": {key: score._comparison() for key, score in self.further.items()},
        }

    def _comparison(self) -> dict[str, Any]:
        difference = self.difference and self.difference.to_dict()
        return {"difference": difference, "classes": [item.to_dict() for item in self.classes]}


def signed(value: float) -> str:
    """With four decimals, unless those would make a difference look like none."""
    return "0" if not value else f"{value:+.4f}" if abs(value) >= 5e-5 else f"{value:+.0e}"


def model_scores(
    entrants: Sequence[Entrant], classes: Classes, seed: int, progress: Callable[[float], None]
) -> list[ModelScore]:
    def advance(place: int, done: float) -> None:
        progress((place + done) / len(entrants[0].scorers))

    by_metric = [
        _scores(entrants, scorers, classes, differences(scorers, seed, functools.partial(advance, place)))
        for place, scorers in enumerate(zip(*(entrant.scorers for entrant in entrants), strict=True))
    ]
    scores = []
    for main, *others in zip(*by_metric, strict=True):
        metrics = {key: value for score in (main, *others) for key, value in score.metrics.items()}
        scores.append(replace(main, metrics=metrics, further={next(iter(score.metrics)): score for score in others}))
    return scores


def _scores(
    entrants: Sequence[Entrant], scorers: Sequence[Scorer], classes: Classes, changes: list[list[Difference]]
) -> list[ModelScore]:
    """Each model's, by one metric."""
    labelled, scores = scorers[0].labelled(), []
    for entrant, scorer, found in zip(entrants, scorers, [None, *changes], strict=True):
        whole, *by_class = itertools.islice(found or itertools.repeat(None), 1 + len(labelled))
        rows = zip(labelled.items(), scorer.unweighted()[1].tolist(), by_class, strict=True)
        per_class = [ClassScore(classes.name(number), count, score, change) for (number, count), score, change in rows]
        backend = entrant.pipeline.backend
        scores.append(ModelScore(entrant.name, entrant.path, backend, scorer.metrics(), whole, per_class))
    return scores


def differences(
    scorers: Sequence[Scorer], seed: int, progress: Callable[[float], None] = lambda done: None
) -> list[list[Difference]]:
    """For each scorer after the first, its difference on the whole set and then on each labelled class."""
    first, *others = scorers
    if not others:
        return []

    def subtracted(weights: np.ndarray) -> np.ndarray:
        scores = np.array([np.column_stack(scorer.weighted(weights)) for scorer in scorers])
        # A draw without a class shows no difference in it. Dropping such draws would make one changed box look certain.
        changes = np.nan_to_num(scores[1:] - scores[0])
        return np.where(np.abs(changes) < _ROUNDING, 0, changes)

    rng, count, draws = np.random.default_rng(seed), len(first.image_scores), []
    for done in range(0, RESAMPLES, _AT_ONCE):
        progress(done / RESAMPLES)
        weights = [np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(_AT_ONCE)]
        draws.append(subtracted(np.array(weights, np.int32)))
    lows, highs = np.percentile(np.concatenate(draws, axis=1), _PERCENTILES, axis=1)
    measured = subtracted(np.ones((1, count), np.int32))[:, 0]

    found = []
    for other, values, low, high in zip(others, measured, lows, highs, strict=True):
        differs = first.differs(other)
        groups = (np.union1d(first.images_with(number), other.images_with(number)) for number in first.labelled())
        changed = np.array([differs.sum(), *(differs[images].sum() for images in groups)])
        within = np.where(changed < _MIN_CHANGED, 0, values)
        ends = np.minimum.reduce([low, values, within]), np.maximum.reduce([high, values, within])
        found.append([Difference(*row) for row in np.column_stack([values, *ends]).tolist()])
    return found
