"""Putting preprocessing and non-maximum suppression inside the graph."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import TensorProto, helper

from trtkit.findings import failure
from trtkit.graph.edits.draft import Draft, Oracle
from trtkit.graph.outputs.differences import Difference
from trtkit.graph.reference import Evaluator, Feeds
from trtkit.graph.samples import varied_feeds
from trtkit.graph.shape_inference import extents, value_types
from trtkit.graph.source import Source
from trtkit.graph.surgery import Writer, rename_everywhere, set_nodes, set_property
from trtkit.graph.traversal import opset

_MOST_DETECTIONS = 3840  # TensorRT's limit for TopK


@dataclass
class _Pixels(Oracle):
    """The new model on bytes must equal the old one on those bytes, prepared in NumPy."""

    name: str = ""
    bgr: bool = True
    gain: np.ndarray = field(default_factory=lambda: np.ones(1))
    shift: np.ndarray = field(default_factory=lambda: np.zeros(1))

    def feeds(self, before: Source, after: Source) -> list[Feeds]:
        return varied_feeds(before, before.inputs)

    def judge(self, feeds: Feeds, expected: Feeds, before: Evaluator, after: Evaluator) -> Iterator[Difference]:
        old = feeds[self.name]
        pixels = np.random.default_rng(0).integers(0, 256, old.transpose(0, 2, 3, 1).shape, np.uint8)
        tensor = ((pixels[..., ::-1] if self.bgr else pixels) * self.gain + self.shift).transpose(0, 3, 1, 2)
        yield from self.compare(
            before(feeds | {self.name: tensor.astype(old.dtype)}), after(feeds | {self.name: pixels})
        )


def preprocess(source: Source, bgr: bool, scale: float, mean: Sequence[float], std: Sequence[float]) -> Draft:
    specs = [
        spec
        for spec in source.inputs.values()
        if spec.shape and len(spec.shape) == 4 and spec.shape[1] in (1, 3) and spec.dtype.kind == "f"
    ]
    if len(specs) != 1:
        message = "the model must have one float input of shape (batch, 1 or 3, height, width)"
        raise failure("edit-impossible", message, evidence=", ".join(map(str, source.inputs.values())))
    name, dtype, channels = specs[0].name, specs[0].dtype, (specs[0].shape or ())[1]
    if any(len(values) not in (1, channels) for values in (mean, std)) or 0 in std:
        raise failure("invalid-argument", f"mean and std each take one number or {channels}, and std cannot be zero")
    gain, shift = scale / np.array(std), -np.array(mean) / np.array(std)

    model = source.copy()
    write = Writer(model)
    write.prefix, inner = "preprocess", write.names.fresh(f"{name}_prepared")
    rename_everywhere(model, {name: inner})
    value = next(value for value in model.graph.input if value.name == inner)
    kind, axes = (
        value.type.tensor_type.elem_type,
        [axis.dim_value or axis.dim_param or None for axis in value.type.tensor_type.shape.dim],
    )
    value.CopyFrom(helper.make_tensor_value_info(name, TensorProto.UINT8, [axes[index] for index in (0, 2, 3, 1)]))
    x = write("Transpose", write("Cast", name, to=kind), perm=[0, 3, 1, 2])  # TensorRT takes UINT8 only into a Cast
    if bgr and channels == 3:
        x = write("Gather", x, write.constant([2, 1, 0]), axis=1)
    x = write("Mul", x, write.constant(gain.reshape(-1, 1, 1), dtype))
    if shift.any():
        x = write("Add", x, write.constant(shift.reshape(-1, 1, 1), dtype))
    write.finish(x, inner)
    set_nodes(model.graph, [*write.take(), *model.graph.node])
    change = f"`{name}` now takes uint8 {'BGR' if bgr else 'RGB'} pixels as (batch, height, width, channels)"
    return Draft(model, [change], _Pixels(name=name, bgr=bgr, gain=gain, shift=shift))


@dataclass
class _Suppressed(Oracle):
    """Against NMS in NumPy, on the model's own output and, since that may hold no box, on a made-up crowd."""

    settings: tuple[float, float, int] = (0, 0, 0)

    def judge(self, feeds: Feeds, expected: Feeds, before: Evaluator, after: Evaluator) -> Iterator[Difference]:
        ((name, head),) = expected.items()
        yield from self.compare({name: self._rows(head)}, after(feeds))
        crowd = np.random.default_rng(0).random((2, head.shape[1], 500), np.float32)
        crowd[:, :4] = crowd[:, :4] * 50 + 50
        ends = [helper.make_tensor_value_info(end, TensorProto.FLOAT, crowd.shape) for end in ("head", name + "_")]
        graph = helper.make_graph([helper.make_node("Identity", ["head"], [name + "_"])], "nms", ends[:1], ends[1:])
        alone = onnx.ModelProto(
            ir_version=8, graph=graph, opset_import=[helper.make_opsetid("", opset(before.source.proto))]
        )
        got = Evaluator(Source(suppress(Source(alone), *self.settings).model))({"head": crowd})
        yield from self.compare({name + "_": self._rows(crowd)}, got)

    def _rows(self, head: np.ndarray) -> np.ndarray:
        confidence, iou, most = self.settings
        result = np.zeros((len(head), min(most, head.shape[2]), 6), np.float32)
        for rows, image in zip(result, head.astype(np.float32), strict=True):
            half = image[2:4] / 2
            left = np.vstack([image[:2] - half, image[:2] + half, image[4:].max(0), image[4:].argmax(0)]).T
            left = left[np.argsort(-left[:, 4], kind="stable")]
            left = left[left[:, 4] > confidence]
            for row in rows:
                if len(left):
                    row[:], left = left[0], left[1:]
                    shared = np.maximum(np.minimum(row[2:4], left[:, 2:4]) - np.maximum(row[:2], left[:, :2]), 0).prod(
                        1
                    )
                    union = (row[2:4] - row[:2]).prod() + (left[:, 2:4] - left[:, :2]).prod(1) - shared
                    left = left[(left[:, 5] != row[5]) | (shared <= iou * union)]
        return result


def suppress(source: Source, confidence: float, iou: float, most: int) -> Draft:
    if not (0 <= confidence <= 1 and 0 <= iou <= 1 and 0 < most <= _MOST_DETECTIONS):
        raise failure(
            "invalid-argument", f"confidence and iou lie in 0..1, and max_detections in 1..{_MOST_DETECTIONS}"
        )
    model, name = source.copy(), next(iter(source.outputs))
    shape = extents(value_types(model).get(name)) or ()
    if len(source.outputs) != 1 or len(shape) != 3 or shape[1] < 5 or shape[1] > shape[2] > 0 or opset(model) < 12:
        message = "NMS needs opset 12 or later, and one output of shape (batch, 4 + classes, candidates)"
        raise failure(
            "edit-impossible",
            message,
            evidence=f"opset {opset(model)}; " + ", ".join(map(str, source.outputs.values())),
        )
    count, write = min(most, shape[2]) if shape[2] > 0 else most, Writer(model)
    write.prefix, head = "nms", write.names.fresh(f"{name}_raw")
    rename_everywhere(model, {name: head})
    x = head if source.outputs[name].dtype == np.float32 else write("Cast", head, to=TensorProto.FLOAT)
    centre, half = write.slice(x, 1, 0, 2), write("Mul", write.slice(x, 1, 2, 4), write.constant(0.5, np.float32))
    corners, scores = (
        write("Concat", write("Sub", centre, half), write("Add", centre, half), axis=1),
        write.slice(x, 1, 4, shape[1]),
    )
    classes = write("Cast", write("ArgMax", scores, axis=1), to=TensorProto.FLOAT)
    numbers = write.constant(np.arange(shape[1] - 4).reshape(1, -1, 1), np.float32)
    best = write("Mul", scores, write("Cast", write("Equal", classes, numbers), to=TensorProto.FLOAT))
    limits = write.constant([count]), write.constant([iou], np.float32), write.constant([confidence], np.float32)
    chosen = write("NonMaxSuppression", write("Transpose", corners, perm=[0, 2, 1]), best, *limits)
    # Scattering the survivors' scores back gives a tensor of fixed size again, so that the output is static.
    zero = write.constant(0, np.float32)
    kept = write.over(
        "ReduceMax", write("ScatterND", write("Mul", best, zero), chosen, write("GatherND", best, chosen)), [1]
    )
    top, places = write.many("TopK", 2, kept, write.constant([count]), axis=2)
    table = write("Concat", corners, kept, classes, axis=1)
    rows = write("GatherElements", table, write("Expand", places, write.constant([1, 6, 1])), axis=2)
    rows = write("Mul", rows, write("Cast", write("Greater", top, zero), to=TensorProto.FLOAT))
    write.finish(write("Transpose", rows, perm=[0, 2, 1]), name)
    model.graph.node.extend(write.take())
    first = [axis.dim_value or axis.dim_param or None for axis in model.graph.output[0].type.tensor_type.shape.dim][:1]
    model.graph.output[0].CopyFrom(
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [*(first or [None]), count, 6])
    )
    set_property(model, "end2end", "True")
    change = f"`{name}` is now (batch, {count}, 6): corners, score and class after NMS, best first, then zeros"
    return Draft(model, [change], _Suppressed(settings=(confidence, iou, most)))
