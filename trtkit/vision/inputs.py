"""A model's image input: the sizes and batches that it takes, and the tensors that images become."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trtkit.engine.runner import Runner
from trtkit.findings import failure
from trtkit.graph.source import Source
from trtkit.graph.tensors import Shape
from trtkit.vision.images import Frame
from trtkit.vision.preprocess import Placement, Scaling, as_size, to_tensor

_MAX_HOST_BATCH = 8


class ImageInput:
    """The one float (batch, channels, height, width) input of a model. Raises `code` if it has no such input.

    `ranges` holds its shapes in each profile of an engine. Images become `(pixel / 255 - mean) / std`.
    """

    def __init__(
        self,
        model: Runner | Source,
        mean: float | Sequence[float] = 0.0,
        std: float | Sequence[float] = 1.0,
        *,
        channels: Sequence[int] = (1, 3),
        code: str = "model-unsuitable",
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        spec = next(iter(model.inputs.values())) if len(model.inputs) == 1 else None
        shape = spec.shape if spec and spec.shape and spec.dtype.name in ("float32", "float16") else ()
        if spec is None or len(shape) != 4 or shape[1] not in (*channels, -1):
            expected = f"(batch, {' or '.join(map(str, channels))}, height, width)"
            message = f"{model.name} does not take one float tensor of shape {expected}"
            raise failure(code, message, evidence=", ".join(map(str, model.inputs.values())))
        self.model_name, self.name, self.dtype, self.declared = model.name, spec.name, spec.dtype, shape
        self.metadata = model.metadata if metadata is None else metadata
        self.ranges = [profile[spec.name] for profile in model.profiles] if isinstance(model, Runner) else []
        given = self.ranges[0].opt[1] if self.ranges else shape[1]
        self.channels = given if given in channels else 3
        self.scaling = Scaling.of(mean, std, self.channels)

    def size(self, requested: int | Sequence[int] | None, default: int) -> tuple[int, int]:
        """Height and width: as requested, or else from the static shape, the `opt` profile or the export metadata."""
        if requested is None:
            guess = self.ranges[0].opt[2:] if self.ranges else self.metadata.get("imgsz", (default, default))
            requested = [side if fixed == -1 else fixed for fixed, side in zip(self.declared[2:], guess, strict=True)]
        return as_size(requested)

    def batch_sizes(self, size: tuple[int, int]) -> list[int]:
        """The batch sizes to run at, smallest first. They are few, because each needs its own context and graph."""
        limits = self._batch_limits(size)
        return sorted({min(max(1 << power, low), high) for low, high in limits for power in range(8)})

    def shape(self, size: tuple[int, int]) -> Shape:
        """The input's shape at this size, with the smallest batch that the model takes."""
        return (max(min(self._batch_limits(size))[0], 1), self.channels, *size)

    def tensor(
        self, frame: Frame, placement: Placement, size: tuple[int, int], padding: int | None = None
    ) -> np.ndarray:
        """An input of `shape(size)`, with the image in every item of the batch."""
        planes = to_tensor(frame, placement, size, self.scaling, padding).astype(self.dtype, copy=False)
        batch = self.shape(size)[0]
        return planes[None] if batch == 1 else planes[None].repeat(batch, axis=0)

    def _batch_limits(self, size: tuple[int, int]) -> list[tuple[int, int]]:
        if fitting := [limits for limits in self.ranges if limits.holds((limits.max[0], self.channels, *size))]:
            return [(limits.min[0], limits.max[0]) for limits in fitting]
        fixed = self.declared[0]
        return [(1, _MAX_HOST_BATCH) if fixed == -1 else (fixed, fixed)]
