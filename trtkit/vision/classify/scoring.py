"""How a classifier's accuracy is measured."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trtkit.vision.classify.class_folders import ClassFolders
from trtkit.vision.classify.top1 import TopOneScorer
from trtkit.vision.datasets.classes import class_number
from trtkit.vision.datasets.dataset import Dataset
from trtkit.vision.images import Frame
from trtkit.vision.scorer import Scorer
from trtkit.vision.task import Scoring


class ClassScoring(Scoring):
    scorer = TopOneScorer

    def class_count(self, pipeline: Any) -> int:
        return pipeline.classes

    def dataset(self, data: Path, split: str | None, classes: int | None, progress: Callable[[float], None]) -> Dataset:
        return ClassFolders(data, split)

    def truth(self, pipeline: Any, label: Any, frame: Frame) -> int:
        if shape := np.shape(label):
            raise ValueError(f"a classifier's label is one class number or name, not an array of shape {shape}")
        return class_number(np.asarray(label), pipeline.names, pipeline.classes)

    def show_truth(self, truth: Any, image: np.ndarray, scale: float, names: Sequence[str]) -> tuple[np.ndarray, str]:
        return image, names[truth]

    def show(
        self, result: Any, scorer: Scorer, image: np.ndarray, scale: float, names: Sequence[str]
    ) -> tuple[np.ndarray, str]:
        return image, f"{names[int(scorer.renumber(np.array(result.class_id)))]} ({result.score:.1%})"
