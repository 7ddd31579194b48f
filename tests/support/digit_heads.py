"""The digit detector with masks, keypoints or angles added, and labels for those that come from the true scenes.

A digit's mask is its red ink, its keypoints lie at set places in its box, and its oriented box is flattened and tilted.
"""

import dataclasses

import numpy as np
import onnx
from onnx import helper, numpy_helper
from pycocotools import mask as coco_mask

from tests.support import datasets
from trtkit.examples import scenes
from trtkit.vision.detect.masks import Masks

TASKS = {"masks": "segment", "pose": "pose", "obb": "obb"}
PLACES = np.array([[-0.4, -0.3], [0.4, -0.3], [-0.4, 0.4], [0.4, 0.4], [0, 0]])  # left and right by turns
ANGLE, FLATTENING = 0.6, 0.4
_ROWS, _CANDIDATES = 14, 400


def model(head, *, faulty=False, metadata=True):
    """A fault leaves the boxes' centres and sizes: masks are shifted, left and right swapped, or the angle negated."""
    extras = {"masks": 32, "pose": 3 * len(PLACES), "obb": 1}[head]
    mixing, bias = np.eye(_ROWS + extras, _ROWS), np.zeros((_ROWS + extras, 1))
    if head == "pose":
        for row, (x, y) in zip(range(_ROWS, len(bias), 3), PLACES * (-1 if faulty else 1, 1), strict=True):
            mixing[row, [0, 2]], mixing[row + 1, [1, 3]], bias[row + 2] = (1, x), (1, y), 0.9
    elif head == "obb":
        mixing[3, 3], bias[_ROWS] = FLATTENING, -ANGLE if faulty else ANGLE
    else:
        bias[_ROWS] = 1
    built = onnx.load(scenes.digit_yolo())
    graph = built.graph
    for node in graph.node:
        node.output[:] = ["plain" if name == "output0" else name for name in node.output]
    constants = {"mixing": mixing, "bias": bias}
    graph.node.append(helper.make_node("MatMul", ["mixing", "plain"], ["mixed"]))
    graph.node.append(helper.make_node("Add", ["mixed", "bias"], ["output0"]))
    outputs = {"output0": (1, len(bias), _CANDIDATES)}
    if head == "masks":
        redness = np.zeros((32, 3, 1, 7))
        redness[0, :, 0, 5 if faulty else 3] = 1, 0, -1
        constants |= {"redness": redness, "level": np.full(32, -0.25)}
        graph.node.append(helper.make_node("Conv", ["images", "redness", "level"], ["output1"], pads=[0, 3, 0, 3]))
        outputs["output1"] = 1, 32, 160, 160
    graph.initializer.extend(numpy_helper.from_array(np.float32(value), name) for name, value in constants.items())
    del graph.output[:], graph.value_info[:]
    graph.output.extend(helper.make_tensor_value_info(name, 1, shape) for name, shape in outputs.items())
    properties = {"names": repr(list(scenes.NAMES)), "task": TASKS[head], "stride": "8", "imgsz": "[160, 160]"}
    properties |= {"kpt_shape": repr([len(PLACES), 3])} if head == "pose" else {}
    helper.set_model_props(built, properties if metadata else {})
    return built


def labels(head, count=8):
    """Each scene, with its labels as `Detections`."""
    for image, truth in datasets.digit_scenes(count):
        centres, sides = (truth.boxes[:, :2] + truth.boxes[:, 2:]) / 2, truth.boxes[:, 2:] - truth.boxes[:, :2]
        if head == "masks":
            ink, windows = image[..., 2].astype(int) - image[..., 0] > 64, truth.boxes.astype(int)
            crops = [ink[top:bottom, left:right] for left, top, right, bottom in windows]
            parts = {"masks": Masks.from_crops(ink.shape, windows, crops)}
        elif head == "pose":
            points = centres[:, None] + PLACES * sides[:, None]
            parts = {"keypoints": np.pad(points, ((0, 0), (0, 0), (0, 1)), constant_values=2)}
        else:
            parts = {"oriented": np.column_stack([centres, sides * (1, FLATTENING), np.full(len(truth), ANGLE)])}
        yield image, dataclasses.replace(truth, **parts)


def yolo(root, head, count=8, values=3):
    shape = f"\nkpt_shape: [{len(PLACES)}, {values}]" if head == "pose" else ""
    datasets.yolo(root, count, config="val: images/val" + shape)
    for number, (image, truth) in enumerate(labels(head, count)):
        size, starts = image.shape[1::-1], truth.class_ids
        if head == "pose":
            starts, parts = datasets.yolo_lines(truth, image.shape), (truth.keypoints / (*size, 1))[..., :values]
        else:
            parts = [polygon / size for polygon in outlines(truth)]
        rows = zip(starts, parts, strict=True)
        lines = [f"{start} {' '.join(f'{value:.8f}' for value in part.ravel())}\n" for start, part in rows]
        datasets.write(root / f"labels/val/{number}.txt", "".join(lines))
    return root


def outlines(truth):
    """A mask's passes near the centres of its outermost pixels. Through them, rounding would decide what is inside."""
    return [polygon + (0.45 if truth.masks is not None else 0) for polygon in truth.polygons]


def coco(folder, head, count=8, form="polygons"):
    """Write the images, and return the content of their JSON file. Masks are "polygons", "text" or "counts"."""
    content, shapes = datasets.coco(folder, count), []
    for _, truth in labels(head, count):
        if head == "pose":
            shapes += [{"keypoints": points.ravel().tolist()} for points in truth.keypoints]
        elif form == "polygons":
            shapes += [{"segmentation": [polygon.ravel().tolist()]} for polygon in outlines(truth)]
        else:
            shapes += [{"segmentation": run_lengths(mask, form)} for mask in truth.masks]
    for annotation, shape in zip(content["annotations"], shapes, strict=True):
        annotation.update(shape)
        del annotation["area"]
    return content


def run_lengths(mask, form="text"):
    if form == "text":
        counts = coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    else:
        edges = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False))
        counts = np.diff(edges, prepend=0, append=mask.size).tolist()
    return {"size": list(mask.shape), "counts": counts}
