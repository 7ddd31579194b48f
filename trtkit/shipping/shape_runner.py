"""A stub runner that lets a pipeline resolve its settings from shapes alone, where the model cannot run."""

from __future__ import annotations

from collections.abc import Generator, Mapping
from typing import Any

import numpy as np

from trtkit.engine.runner import Runner, feed_arrays
from trtkit.findings import Report, failure
from trtkit.graph.outputs.layout_fits import MAX_FINAL_ROWS
from trtkit.graph.outputs.layout_table import Layout
from trtkit.graph.tensors import Shape, TensorSpec
from trtkit.shipping.engine_info import EngineInfo

_YOLO_STRIDES, _PROTOTYPE_STRIDE = (8, 16, 32), 4


class ShapeRunner(Runner):
    """Gives arrays of the outputs' shapes and types with no meaningful values. Nothing is ever recorded from it."""

    def __init__(self, info: EngineInfo, task: str) -> None:
        self.name, self.inputs, self.outputs = info.plan.path.name, info.inputs, info.outputs
        self.profiles, self.metadata, self.path = info.profiles, info.metadata, info.plan.path
        self.backend, self.precision, self.report = "nothing", "", Report()
        self._task = task

    def run(self, feeds: Any, *, device: bool = False, out: Mapping[str, Any] | None = None) -> dict[str, Any]:
        (image,) = (array for array in feed_arrays(self, feeds).values() if len(array.shape) == 4)
        value = 0 if self._task == "detect" else -1  # a valid score; a logit
        found = {
            name: np.full(self._shape(spec, image.shape), value, spec.dtype) for name, spec in self.outputs.items()
        }
        if self.metadata.get("head") == "RTDETRDecoder":  # rows of zeros would be taken for corners
            for rows in found.values():
                rows[..., :2] = 0.5
        return found

    def _shape(self, spec: TensorSpec, image: Shape) -> Shape:
        shape = list(spec.shape or ())
        if shape[:1] == [-1]:
            shape[0] = image[0]
        if self._task == "segment" and len(shape) > 2:
            shape[-2:] = [side if own == -1 else own for own, side in zip(shape[-2:], image[2:], strict=True)]
        elif self._task == "detect" and shape[2:] == [-1, -1]:  # the project reads the prototypes' true size
            shape[2:] = [-(-side // _PROTOTYPE_STRIDE) for side in image[2:]]
        elif self._task == "detect" and shape.count(-1) == 1:
            shape[shape.index(-1)] = sum(-(-image[2] // step) * -(-image[3] // step) for step in _YOLO_STRIDES)
        if -1 in shape:
            raise failure(
                "model-unsuitable",
                f"the shape of `{spec.name}` cannot be known without running the model",
                evidence=str(spec),
                help="give the ONNX model with `--onnx`, or ship where the engine runs",
            )
        return tuple(shape)

    def timings(self, feeds: Any, *, transfers: bool) -> Generator[float, None, None]:
        raise failure("invalid-argument", f"{self.name} cannot run here, so it cannot be timed")

    def close(self) -> None:
        """It holds no memory."""


def may_be_detr(layout: Layout, outputs: Mapping[str, TensorSpec]) -> bool:
    """Whether a layout that was recognised from a `ShapeRunner` has shapes that a DETR has too."""
    flat = len(outputs[layout.boxes].shape or ()) == 3
    return layout.name == "boxes-scores" and flat and layout.candidates <= MAX_FINAL_ROWS
