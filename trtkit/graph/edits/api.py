"""Edits to ONNX models. Each returns an `Edit`, leaves its input untouched, and raises if outputs would change.

`feeds` is real input to check on: an array, a dict of arrays, or a list of either. Without it, seeded random input is
used, at two shapes if the model is dynamic.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from trtkit.findings import Report, failure, warning
from trtkit.graph.edits import axes, boundaries, constants, graphsurgeon, nms, operators, opsets, precision, preprocess
from trtkit.graph.edits.draft import Draft
from trtkit.graph.edits.result import Edit, accept, apply, editable
from trtkit.graph.samples import checked_feeds, varied_feeds
from trtkit.graph.source import Model
from trtkit.graph.traversal import all_nodes, is_standard
from trtkit.releases.targets import resolve

Dynamic = Literal["dynamic"]


def _edit(model: Model, feeds: Any, transform: Callable[..., Draft], *arguments: Any) -> Edit:
    source = editable(model)
    return apply(source, transform, *arguments, samples=checked_feeds(source, feeds))


def _names(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def simplify(model: Model, *, feeds: Any = None) -> Edit:
    """Run onnxsim."""
    return _edit(model, feeds, constants.simplify)


def fold_constants(model: Model, *, feeds: Any = None) -> Edit:
    """Replace what does not depend on the input's values by constants, and drop what no output needs."""
    return _edit(model, feeds, constants.fold)


def narrow_int64(model: Model, *, feeds: Any = None) -> Edit:
    """Store INT64 constants as INT32 where ONNX allows that and the values fit."""
    return _edit(model, feeds, constants.narrow)


def set_batch(model: Model, size: int | Dynamic, *, feeds: Any = None) -> Edit:
    """Make the first axis dynamic or fixed, repairing the nodes that have the old batch written into them."""
    return _edit(model, feeds, axes.resize, _sizes((0,), size))


def set_size(model: Model, size: int | Sequence[int] | Dynamic, *, feeds: Any = None) -> Edit:
    """Make the height and width of a (batch, channels, height, width) input dynamic or fixed."""
    return _edit(model, feeds, axes.resize, _sizes((2, 3), size))


def _sizes(which: tuple[int, ...], size: Any) -> dict[int, int | None]:
    if isinstance(size, str) and size == "dynamic":
        return dict.fromkeys(which)
    values = list(size) if isinstance(size, list | tuple) else [size] * len(which)
    if len(values) != len(which) or not all(isinstance(value, int) and 0 < value <= 1 << 16 for value in values):
        raise failure("invalid-argument", f'a size is a whole number from 1 to 65536, or "dynamic", not {size!r}')
    return dict(zip(which, values, strict=True))


def rename(model: Model, names: Mapping[str, str], *, feeds: Any = None) -> Edit:
    """Rename inputs, outputs or other tensors: `names` maps old to new."""
    return _edit(model, feeds, boundaries.rename, dict(names))


def expose(model: Model, tensors: str | Iterable[str], *, feeds: Any = None) -> Edit:
    """Make tensors from inside the graph outputs too."""
    return _edit(model, feeds, boundaries.expose, _names(tensors))


def extract(
    model: Model, inputs: str | Iterable[str] = (), outputs: str | Iterable[str] = (), *, feeds: Any = None
) -> Edit:
    """The part between these tensors; by default from the model's inputs, and to its outputs."""
    return _edit(model, feeds, boundaries.extract, _names(inputs), _names(outputs))


def replace_nodes(
    model: Model, which: str | Callable[[Any], bool], replacement: Callable[[Any, Any], Any], *, feeds: Any = None
) -> Edit:
    """Replace nodes with the help of onnx-graphsurgeon.

    Args:
        which: an operator type, a node name, or a test that is given each `gs.Node`.
        replacement: called with the `gs.Graph` and each node. It returns the tensors that take the place of the
            node's outputs, or None if it changed the node in place.
    """
    source = editable(model)
    return accept(source, graphsurgeon.replace(source, which, replacement), checked_feeds(source, feeds))


def rewrite_operators(
    model: Model, target: str | None = None, *, also: str | Iterable[str] = (), feeds: Any = None
) -> Edit:
    """Write the operators that the `target` TensorRT lacks, and those in `also`, as simpler ones."""
    source, tensorrt = editable(model), resolve(target)
    used = {node.op_type for node in all_nodes(source.proto) if is_standard(node)}
    return _edit(
        source,
        feeds,
        operators.decompose,
        {kind for kind in used if not tensorrt.has_operator(kind)} | set(_names(also)),
    )


def lower_opset(model: Model, version: int, *, feeds: Any = None) -> Edit:
    """Take the model down to an older opset, 13 at the lowest."""
    return _edit(model, feeds, opsets.lower, version)


def add_preprocessing(
    model: Model,
    *,
    channels: str = "bgr",
    scale: float = 1 / 255,
    mean: Sequence[float] = (0,),
    std: Sequence[float] = (1,),
    feeds: Any = None,
) -> Edit:
    """Take uint8 pixels, channels last and in the order `channels`, and compute (RGB * scale - mean) / std."""
    if channels not in ("bgr", "rgb"):
        raise failure("invalid-argument", f'channels must be "bgr" or "rgb", not {channels!r}')
    return _edit(model, feeds, preprocess.preprocess, channels == "bgr", scale, tuple(mean), tuple(std))


def add_nms(
    model: Model,
    target: str | None = None,
    *,
    confidence: float = 0.25,
    iou: float = 0.7,
    max_detections: int = 300,
    feeds: Any = None,
) -> Edit:
    """Turn a raw YOLO head's output into (batch, max_detections, 6) rows of corners, score and class."""
    if not (tensorrt := resolve(target)).has_operator("NonMaxSuppression"):
        advice = "leave NMS to `trtkit.Detector`, or name another `target`"
        raise failure("unsupported-op", f"the target `{tensorrt.name}` has no NonMaxSuppression", help=advice)
    return _edit(model, feeds, nms.suppress, confidence, iou, max_detections)


def to_fp16(model: Model, feeds: Any = None, *, keep: str | Iterable[str] = ()) -> Edit:
    """Compute in FP16, except where values on `feeds` leave its range, and in the nodes or operators in `keep`."""
    source = editable(model)
    samples = checked_feeds(source, feeds)
    edit = apply(
        source, precision.to_half, samples or varied_feeds(source, source.inputs)[:1], _names(keep), samples=samples
    )
    if samples:
        return edit
    weak = warning(
        "weak-evidence",
        "value ranges were measured on random input",
        help="give real samples: they may overflow where this did not",
    )
    return replace(edit, report=Report([*edit.report, weak]))


def to_int8(model: Model, feeds: Any, *, keep: str | Iterable[str] = ()) -> Edit:
    """Quantise with Q/DQ nodes, calibrated on `feeds`. The nodes or operators in `keep` stay in FP32."""
    source = editable(model)
    if not (samples := checked_feeds(source, feeds)):
        raise failure(
            "int8-calibration", "INT8 needs real sample input to calibrate on", help="give `feeds` or `images`"
        )
    return apply(source, precision.to_int8, samples, _names(keep), samples=samples)
