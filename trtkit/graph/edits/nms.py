"""Append non-maximum suppression (NMS) to a detector's graph."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper

from trtkit.findings import failure
from trtkit.graph.edits.draft import Draft, Oracle, Pair
from trtkit.graph.outputs.boxes import Selection, select_boxes
from trtkit.graph.outputs.layout_table import Layout
from trtkit.graph.reference import Evaluator, Feeds
from trtkit.graph.shape_inference import extents, symbolic_shape, value_types
from trtkit.graph.source import Source
from trtkit.graph.surgery import Writer, rename_everywhere, set_property
from trtkit.graph.traversal import opset

_MAX_DETECTIONS = 3840  # TensorRT's limit for TopK


@dataclass(kw_only=True)
class _NmsOracle(Oracle):
    """Compares with the NumPy reference, on the model's output and, since that may have no boxes, on random boxes."""

    settings: tuple[float, float, int]

    def pairs(self, feeds: Feeds, expected: Feeds, before: Evaluator, after: Evaluator) -> Iterator[Pair]:
        ((name, head),) = expected.items()
        yield {name: self._rows(head)}, after(feeds)
        boxes = np.random.default_rng(0).random((2, head.shape[1], 500), np.float32)
        boxes[:, :4] = boxes[:, :4] * 50 + 50
        ends = [helper.make_tensor_value_info(end, TensorProto.FLOAT, boxes.shape) for end in ("head", name + "_")]
        graph = helper.make_graph([helper.make_node("Identity", ["head"], [name + "_"])], "nms", ends[:1], ends[1:])
        identity = onnx.ModelProto(ir_version=8, graph=graph, opset_import=before.source.proto.opset_import)
        actual = Evaluator(Source(suppress(Source(identity), *self.settings).model))({"head": boxes})
        yield {name + "_": self._rows(boxes)}, actual

    def _rows(self, head: np.ndarray) -> np.ndarray:
        selection, layout = Selection(*self.settings), Layout("raw", "head", "head", head.shape[2], head.shape[1] - 4)
        result = np.zeros((len(head), min(selection.max_detections, head.shape[2]), 6), np.float32)
        for image, rows in enumerate(result):
            found = select_boxes({"head": head}, image, layout, selection)
            rows[: len(found)] = found
        return result


def suppress(source: Source, confidence: float, iou: float, max_detections: int) -> Draft:
    if not (0 <= confidence <= 1 and 0 <= iou <= 1 and 0 < max_detections <= _MAX_DETECTIONS):
        raise failure("invalid-argument", f"confidence and iou lie in 0..1, and max_detections in 1..{_MAX_DETECTIONS}")
    model, name = source.copy(), next(iter(source.outputs))
    shape = extents(value_types(model).get(name)) or ()
    if len(source.outputs) != 1 or len(shape) != 3 or shape[1] < 5 or 0 < shape[2] < shape[1] or opset(model) < 12:
        message = "NMS needs opset 12 or later, and one output of shape (batch, 4 + classes, candidates)"
        raise failure(
            "edit-impossible",
            message,
            evidence=f"opset {opset(model)}; " + ", ".join(map(str, source.outputs.values())),
        )
    count, write = min(max_detections, shape[2]) if shape[2] > 0 else max_detections, Writer(model)
    write.prefix, head = "nms", write.names.fresh(f"{name}_raw")
    rename_everywhere(model, {name: head})
    x = head if source.outputs[name].dtype == np.float32 else write("Cast", head, to=TensorProto.FLOAT)
    centre, half = write.slice(x, 1, 0, 2), write("Mul", write.slice(x, 1, 2, 4), write.constant(0.5, np.float32))
    corners = write("Concat", write("Sub", centre, half), write("Add", centre, half), axis=1)
    scores = write.slice(x, 1, 4, shape[1])
    classes = write("Cast", write("ArgMax", scores, axis=1), to=TensorProto.FLOAT)
    numbers = write.constant(np.arange(shape[1] - 4).reshape(1, -1, 1), np.float32)
    best = write("Mul", scores, write("Cast", write("Equal", classes, numbers), to=TensorProto.FLOAT))
    limits = write.constant([count]), write.constant([iou], np.float32), write.constant([confidence], np.float32)
    chosen = write("NonMaxSuppression", write("Transpose", corners, perm=[0, 2, 1]), best, *limits)
    # Scattering the selected scores back gives a tensor of fixed size, so that the output shape is static.
    zero = write.constant(0, np.float32)
    scattered = write("ScatterND", write("Mul", best, zero), chosen, write("GatherND", best, chosen))
    kept = write.with_axes("ReduceMax", scattered, [1])
    top, indices = write.with_outputs("TopK", 2, kept, write.constant([count]), axis=2)
    table = write("Concat", corners, kept, classes, axis=1)
    rows = write("GatherElements", table, write("Expand", indices, write.constant([1, 6, 1])), axis=2)
    rows = write("Mul", rows, write("Cast", write("Greater", top, zero), to=TensorProto.FLOAT))
    write.finish(write("Transpose", rows, perm=[0, 2, 1]), name)
    model.graph.node.extend(write.take())
    batch = next(iter(symbolic_shape(model.graph.output[0])), None)
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info(name, TensorProto.FLOAT, [batch, count, 6]))
    set_property(model, "end2end", "True")
    change = f"`{name}` is now (batch, {count}, 6): corners, score and class after NMS, best first, then zeros"
    return Draft(model, [change], _NmsOracle(settings=(confidence, iou, max_detections)))
