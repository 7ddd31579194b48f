"""A Darknet cfg and its weights as an ONNX detector."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from trtkit import files
from trtkit.exporter import kinds
from trtkit.exporter.darknet import cfg, decoding, layers, names, weights
from trtkit.exporter.darknet.network import Features, Network
from trtkit.exporter.request import Interface, Origin
from trtkit.findings import Finding, failure
from trtkit.graph import metadata
from trtkit.graph.outputs.layout_fits import likely_layouts
from trtkit.graph.recipe import Recipe
from trtkit.graph.surgery import Writer, prune

INPUT, OUTPUT = "images", "output"

_MIN_OPSET = 11  # for Resize


def is_darknet(model: Any, weights: Any) -> bool:
    """Whether `model` is a cfg, by its name or, if there are weights, by its content; or is weights that lack one."""
    if not isinstance(model, files.PATHS):
        return False
    path = Path(model).expanduser()
    if path.suffix.lower() in (".cfg", ".weights"):
        return kinds.kind_of(files.readable(path, "darknet-cfg-invalid")) is None
    return (
        weights is not None and not kinds.is_pytorch(path) and cfg.starts_like_one(files.readable(path, "onnx-invalid"))
    )


def structure(sections: Sequence[cfg.Section], opset: int, size: tuple[int, int] | None = None) -> Network:
    """The network up to its heads. Its nodes are still in `write`, and its convolutions have no weights."""
    if not _MIN_OPSET <= opset <= onnx.defs.onnx_opset_version():
        message = f"a Darknet model needs an opset from {_MIN_OPSET} to {onnx.defs.onnx_opset_version()}, not {opset}"
        raise failure("invalid-argument", message)
    top, opsets = sections[0], [helper.make_opsetid("", opset)]
    model = onnx.ModelProto(ir_version=helper.find_min_ir_version_for(opsets), opset_import=opsets)
    height, width = size or (top.integer("height"), top.integer("width"))
    net = Network(model, Writer(model), Features(INPUT, top.integer("channels"), height, width))
    for section in sections[1:]:
        layers.add(net, section)
    if not net.heads or not net.kernels:
        message = f"`{top.file}` has no [{'convolutional' if net.heads else 'yolo'}] layer"
        raise failure("darknet-unsupported", message, help="only YOLO detectors can be exported; is the file complete?")
    return net


def convert(
    origin: Origin, given: Interface, opset: int, class_names: names.Names
) -> tuple[onnx.ModelProto, list[Finding]]:
    _check_files(origin)
    batch, size = _input_shape(given)
    sections = cfg.read(origin.model)
    net = structure(sections, opset, size)
    model, graph, image, classes = net.model, net.model.graph, net.image, net.heads[0].classes
    if given.shapes and (channels := given.shapes[INPUT][1]) != image.channels:
        raise failure("invalid-argument", f"`{origin.model.name}` has `channels={image.channels}`, not {channels}")
    labels, findings = names.choose(class_names, origin.model, classes)
    resize = "letterbox" if sections[0].flag("letter_box") else "stretch"
    net.write.finish(decoding.decode(net), OUTPUT)
    graph.node.extend(net.write.take())
    graph.initializer.extend(weights.read(origin.weights, net))
    table = (sum(head.candidates for head in net.heads), 5 + classes)
    graph.input.append(helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [batch, *image[1:]]))
    graph.output.append(helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, [batch, *table]))
    prune(graph)
    model.producer_name, graph.name = "trtkit", "darknet"
    helper.set_model_props(model, _properties((image.height, image.width), resize, table, labels))
    return model, [*sections[0].ignored(None), *net.findings, *findings]


def _check_files(origin: Origin) -> None:
    advice = "trtkit export net.cfg --weights net.weights -o net.onnx; `deploy` takes the same"
    if origin.model.suffix.lower() == ".weights":
        message = f"`{origin.model.name}` holds only weights, so the model must be the cfg that describes its layers"
        raise failure("invalid-argument", message, help=advice)
    if not isinstance(origin.weights, Path) or not origin.weights.is_file():
        raise failure(
            "invalid-argument", f"`{origin.model.name}` holds only layers, and needs a file of weights", help=advice
        )


def _input_shape(given: Interface) -> tuple[int | str, tuple[int, int] | None]:
    """The batch, or its name if it is dynamic; and the height and width, unless they are the cfg's."""
    if given.example is not None or given.input_names or given.output_names:
        raise failure("invalid-argument", "a Darknet model takes `size` or `shapes`, not an example or tensor names")
    batch: int | str = 1
    size = given.size
    if given.shapes:
        if list(given.shapes) != [INPUT] or len(shape := given.shapes[INPUT]) != 4 or min(shape) < 1:
            raise failure("invalid-argument", f"a Darknet model has one input, such as {INPUT}:1x3x416x416")
        batch, size = int(shape[0]), shape[2:]
    if isinstance(given.dynamic, Mapping):
        if any(name != INPUT or set(axes) - {0} for name, axes in given.dynamic.items()):
            message = f"only the batch of `{INPUT}` can be dynamic in a Darknet model"
            raise failure("invalid-argument", message, help="export it once for each size")
        batch = given.dynamic.get(INPUT, {}).get(0, batch)
    elif given.dynamic and given.dynamic != "auto":
        batch = "batch"
    return batch, Recipe(size=size).size  # type: ignore[arg-type]


def _properties(size: tuple[int, int], resize: str, table: tuple[int, int], labels: list[str]) -> dict[str, str]:
    recipe = Recipe(
        resize=resize, size=size, channel_order="rgb", scale=1 / 255, mean=0, std=1, origin="the Darknet cfg"
    )
    properties = {"task": "detect", "imgsz": str(list(size)), "end2end": "False", **recipe.to_properties()}
    if not labels:
        # With unusual strides or anchors, only the number of names tells the objectness column from a class.
        example = np.broadcast_to(np.where(np.arange(table[1]) < 4, 100, 0.5), (1, *table))
        fits = likely_layouts({OUTPUT: example}, size, metadata.describe(properties))
        if [layout.name for layout in fits] != ["objectness"]:
            labels = [str(number) for number in range(table[1] - 5)]
    return properties | ({"names": str(dict(enumerate(labels)))} if labels else {})
