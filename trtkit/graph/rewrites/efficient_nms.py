"""TensorRT's `EfficientNMS_TRT` plugin in standard operators, so that ONNX Runtime can be its reference.

This rewrite is not registered. Mainline TensorRT runs the plugin itself, and TensorRT-RTX has no NonMaxSuppression.
"""

from __future__ import annotations

import math

import numpy as np
import onnx
from onnx import TensorProto

from trtkit.findings import failure
from trtkit.graph.rewrites import registry
from trtkit.graph.rewrites.site import Site
from trtkit.graph.surgery import Writer
from trtkit.graph.traversal import all_nodes, label

OPERATOR = "EfficientNMS_TRT"
MAX_CANDIDATES = 5000  # pairs of box and class that the plugin considers, on every GPU but Jetson TX1 and TX2

# Below this threshold the plugin does not drop the other candidates, but gives them a score of `_FILLER`. They then
# count as detections if there is room.
_DENSE_THRESHOLD, _FILLER = 0.007, -32768
_MIN_OPSET = 11


def present(model: onnx.ModelProto) -> bool:
    return any(node.op_type == OPERATOR for node in all_nodes(model))


def replaced(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model with standard operators in place of the plugin. `model` may be changed in place."""
    for node in all_nodes(model):
        if node.op_type == OPERATOR:
            node.domain = ""  # TensorRT goes by the name alone, so exporters write any domain
    rewrite = registry.Rewrite(_efficient_nms, "as standard operators", (OPERATOR,), untyped=True)
    return registry.apply(model, [rewrite], rewrite.takes)[0]


def _setting(site: Site, name: str, default: float) -> float:
    """Some exporters write a list of one."""
    values = np.ravel(site.attributes.get(name, default))
    if values.size != 1 or values.dtype.kind not in "if":
        raise failure("onnx-invalid", f"`{name}` must be one number", where=label(site.node))
    return float(values[0])


def _efficient_nms(site: Site) -> bool:
    write, node, limit = site.write, site.node, int(_setting(site, "max_output_boxes", 100))
    if len(node.input) not in (2, 3) or len(node.output) != 4 or limit < 1:
        message = f"{OPERATOR} needs two or three inputs, four outputs and a `max_output_boxes` above 0"
        raise failure("onnx-invalid", message, where=label(node))
    if write.opset < _MIN_OPSET:
        message = (
            f"ONNX Runtime can stand in for {OPERATOR} only from opset {_MIN_OPSET}, and the model has {write.opset}"
        )
        raise failure("reference-unavailable", message, where=label(node), help="export it at a later opset")
    table = write("Reshape", site.cast(site.input(1), TensorProto.FLOAT), write.constant([0, 0, -1]))
    _, box_count, class_count = write.split(write("Shape", table), 0, [1, 1, 1])
    scores, indices, ranks = _candidates(site, table, class_count)
    classes = write("Mod", indices, class_count)
    corners = _corners(site, write("Div", indices, class_count), classes, box_count)
    survivors = _survivors(site, corners, classes, class_count, ranks, limit)

    # Zeros are appended, so that there are `limit` rows to choose even from fewer candidates.
    padded = write("Pad", survivors, write.constant([0, 0, 0, limit]))
    best, places = write.with_outputs("TopK", 2, padded, write.constant([limit]), axis=1)
    zero, found = write.constant(0, np.float32), write("Greater", best, write.constant(0, np.float32))
    places = write("Where", found, places, write.constant(0))
    results = (
        write.with_axes("ReduceSum", write("Cast", found, to=TensorProto.FLOAT), [1]),
        write("Where", write.with_axes("Unsqueeze", found, [2]), _take_boxes(write, corners, places), zero),
        write("Where", found, write("GatherElements", scores, places, axis=1), zero),
        write("Where", found, write("GatherElements", classes, places, axis=1), write.constant(0)),
    )
    real = site.elem_type or TensorProto.FLOAT
    kinds = zip(results, node.output, (TensorProto.INT32, real, real, TensorProto.INT32), strict=True)
    return site.replace(*(write("Cast", result, to=site.type_of(name) or kind) for result, name, kind in kinds))


def _range(write: Writer, length: str) -> str:
    return write("Range", write.constant(0), write.with_axes("Squeeze", length, [0]), write.constant(1))


def _candidates(site: Site, table: str, class_count: str) -> tuple[str, str, str]:
    """The best scores in order, their indices in (boxes x classes), and ranks that fall to 1, or 0 for no candidate.

    Suppression goes by the ranks, which never tie.
    """
    write, threshold = site.write, _setting(site, "score_threshold", 0.5)
    logits, dense = bool(_setting(site, "score_activation", 0)), threshold < np.float32(_DENSE_THRESHOLD)
    if logits:
        threshold = _FILLER if threshold <= 0 else math.inf if threshold >= 1 else math.log(threshold / (1 - threshold))
    filler, zero = write.constant(_FILLER, np.float32), write.constant(0, np.float32)
    background = write("Equal", _range(write, class_count), write.constant(int(_setting(site, "background_class", -1))))
    passes = write("And", write("Greater", table, _just_below(write, threshold)), write("Not", background))
    flat = write("Reshape", write("Where", passes, table, filler), write.constant([0, -1]))
    total, most = write.slice(write("Shape", flat), 0, 1, 2), write.constant([MAX_CANDIDATES])
    count = write("Where", write("Less", total, most), total, most)
    scores, indices = write.with_outputs("TopK", 2, flat, count, axis=1)
    ranks = write("Cast", write("Sub", count, _range(write, count)), to=TensorProto.FLOAT)
    if dense:
        ranks = write("Expand", ranks, write("Shape", scores))
    else:
        ranks = write("Where", write("Greater", scores, filler), ranks, zero)
    return write("Sigmoid", scores) if logits else scores, indices, ranks


def _just_below(write: Writer, threshold: float) -> str:
    """ONNX compares with > where the plugin does with >=."""
    return write.constant(np.nextafter(np.float32(threshold), np.float32(-np.inf)), np.float32)


def _take_boxes(write: Writer, boxes: str, indices: str) -> str:
    indices = write("Expand", write.with_axes("Unsqueeze", indices, [2]), write.constant([1, 1, 4]))
    return write("GatherElements", boxes, indices, axis=1)


def _corners(site: Site, numbers: str, classes: str, box_count: str) -> str:
    """The candidates' boxes, decoded against the anchors if there are any."""
    write, centred = site.write, _setting(site, "box_coding", 0)
    boxes = write("Reshape", site.cast(site.x, TensorProto.FLOAT), write.constant([0, -1, 4]))
    batch, rows = write.split(write("Shape", boxes), 0, [1, 1])
    each = write("Div", rows, box_count)  # 1 if the classes share a box
    boxes = _take_boxes(write, boxes, write("Add", write("Mul", numbers, each), write("Mod", classes, each)))
    first, second = write.split(boxes, 2, [2, 2])
    if site.input(2):
        shape = write("Concat", batch, write.constant([1, 1]), axis=0)
        anchors = _take_boxes(write, write("Expand", site.cast(site.input(2), TensorProto.FLOAT), shape), numbers)
        start, end = write.split(anchors, 2, [2, 2])
        if centred:
            first, second = write("Add", write("Mul", first, end), start), write("Mul", write("Exp", second), end)
        else:
            first, second = (write("Add", write(op, first, second), write(op, start, end)) for op in ("Min", "Max"))
    if centred:
        half = write("Mul", second, write.constant(0.5, np.float32))
        first, second = write("Sub", first, half), write("Add", first, half)
    return write("Concat", first, second, axis=2)


def _survivors(site: Site, corners: str, classes: str, class_count: str, ranks: str, limit: int) -> str:
    """The ranks, with 0 for each candidate that a better one suppresses."""
    write, zero = site.write, site.write.constant(0, np.float32)
    table = write.with_axes("Unsqueeze", ranks, [1])
    if not _setting(site, "class_agnostic", 0):
        numbers = write.with_axes("Unsqueeze", _range(write, class_count), [1])
        table = write("Where", write("Equal", write.with_axes("Unsqueeze", classes, [1]), numbers), table, zero)
    overlap = _setting(site, "iou_threshold", 0.5)
    most = _just_below(write, overlap) if 0 < overlap <= 1 else write.constant(overlap > 1, np.float32)
    chosen = write("NonMaxSuppression", corners, table, write.constant([limit]), most, zero)
    kept = write("ScatterND", write("Mul", table, zero), chosen, write("GatherND", table, chosen))
    return write.with_axes("ReduceMax", kept, [1], keepdims=0)
