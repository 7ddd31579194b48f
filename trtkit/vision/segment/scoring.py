"""How a segmenter's accuracy is measured."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from trtkit.graph.outputs.masks import MAX_CLASSES
from trtkit.vision.datasets.dataset import Dataset
from trtkit.vision.images import Frame
from trtkit.vision.scorer import Scorer
from trtkit.vision.segment.dice import VOID, MaskScorer
from trtkit.vision.segment.mask_folders import MaskFolders
from trtkit.vision.segment.result import Segmentation, with_legend
from trtkit.vision.task import Scoring


class MaskScoring(Scoring):
    scorer, label_noun = MaskScorer, "true mask"

    def class_count(self, pipeline: Any) -> int:
        return max(pipeline.classes, 2)

    def dataset(self, data: Path, split: str | None, classes: int | None, progress: Callable[[float], None]) -> Dataset:
        return MaskFolders(data, split, classes or MAX_CLASSES, progress)

    def truth(self, pipeline: Any, label: Any, frame: Frame) -> np.ndarray:
        mask, classes = np.asarray(label.mask if isinstance(label, Segmentation) else label), self.class_count(pipeline)
        if mask.shape != frame.size or mask.dtype.kind not in "biuf":
            raise ValueError(f"a true mask has numbers in its image's shape, {frame.size}, not {mask.shape}")
        values = set(np.unique(mask).tolist())
        if not values <= {*range(classes), 255}:
            unknown = max(values - {*range(classes), 255})
            raise ValueError(f"it has the value {unknown:g}, but the model's classes are 0 to {classes - 1}")
        numbers = mask.astype(np.int16)
        if classes < MAX_CLASSES:
            numbers[numbers == 255] = 1 if classes == 2 and 1 not in values else VOID
        return numbers

    def predict(self, pipeline: Any, frame: Frame) -> Segmentation:
        return pipeline(frame, overlay=False)

    def show_truth(self, truth: Any, image: np.ndarray, scale: float, names: Sequence[str]) -> tuple[np.ndarray, str]:
        mask = truth.clip(0, MAX_CLASSES - 1).astype(np.uint8)
        small = Image.fromarray(mask).resize(image.shape[1::-1], Image.Resampling.NEAREST)
        whole = Segmentation(mask, names=names)
        return with_legend(Segmentation(np.asarray(small)).draw(image), whole), str(whole)

    def show(
        self, result: Any, scorer: Scorer, image: np.ndarray, scale: float, names: Sequence[str]
    ) -> tuple[np.ndarray, str]:
        return self.show_truth(scorer.renumber(result.mask.astype(np.int16)), image, scale, names)
