"""Models that end in TensorRT's EfficientNMS_TRT plugin, as YOLOv7's `--end2end` and many YOLOv8 exporters write."""

import numpy as np
from onnx import TensorProto, helper

from trtkit.graph import source as sources
from trtkit.graph.shape_inference import symbolic_shape
from trtkit.graph.surgery import Writer, prune

OUTPUTS = ("num_dets", "det_boxes", "det_scores", "det_classes")
DEFAULTS = {
    "plugin_version": "1",
    "score_threshold": 0.25,
    "iou_threshold": 0.45,
    "max_output_boxes": 100,
    "background_class": -1,
    "score_activation": 0,
    "box_coding": 1,
}


def end_in_plugin(model, inputs, batch, *, names=OUTPUTS, domain="TRT", **attributes):
    """Make the plugin's four outputs the model's only ones, in place."""
    attributes = DEFAULTS | attributes
    model.graph.node.append(helper.make_node("EfficientNMS_TRT", inputs, names, "nms", domain=domain, **attributes))
    if domain:
        model.opset_import.append(helper.make_opsetid(domain, 1))
    count = attributes["max_output_boxes"]
    kinds = (TensorProto.INT32, TensorProto.FLOAT, TensorProto.FLOAT, TensorProto.INT32)
    shapes = ([batch, 1], [batch, count, 4], [batch, count], [batch, count])
    del model.graph.output[:]
    model.graph.output.extend(map(helper.make_tensor_value_info, names, kinds, shapes))
    return model


def with_efficient_nms(model, *, layout=None, box_coding=1, **settings):
    """A copy of an FP32 detector, given as trtkit takes any model, with the plugin after its head.

    `layout` is "raw" for (batch, 4 + classes, candidates) or "objectness" for (batch, candidates, 5 + classes); by
    default the longer axis holds the candidates. `settings` are the plugin's attributes, `names` and `domain`.
    With `box_coding=0` the graph turns the boxes into corners first.
    """
    model = sources.read(model).copy()
    head, write = model.graph.output[0], Writer(model)
    batch, *sides = symbolic_shape(head)
    first, second = (side if isinstance(side, int) else np.inf for side in sides)
    write.prefix, layout = "nms", layout or ("raw" if first < second else "objectness")
    if layout == "raw":
        boxes, scores = write.split(write("Transpose", head.name, perm=[0, 2, 1]), 2, [4, first - 4])
    else:
        boxes, objectness, classes = write.split(head.name, 2, [4, 1, second - 5])
        scores = write("Mul", objectness, classes)
    if box_coding == 0:
        centres, sizes = write.split(boxes, 2, [2, 2])
        half = write("Mul", sizes, write.constant(0.5, np.float32))
        boxes = write("Concat", write("Sub", centres, half), write("Add", centres, half), axis=2)
    model.graph.node.extend(write.take())
    prune(end_in_plugin(model, [boxes, scores], batch, box_coding=box_coding, **settings).graph)
    return model
