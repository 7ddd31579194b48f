"""The layouts that a detector's outputs may have, by their shapes and values."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from trtkit.graph.outputs.layout_table import QUERY_LAYOUTS, Layout
from trtkit.graph.tensors import is_float

Outputs = Mapping[str, np.ndarray]

_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
MAX_FINAL_ROWS = 1000


def likely_layouts(outputs: Outputs, size: tuple[int, int], metadata: Mapping[str, Any]) -> list[Layout]:
    """The layouts that fit these outputs, filtered by each heuristic in turn unless it would rule them all out."""
    fits = [layout for layout in possible_layouts(outputs) if _values_fit(layout, outputs)]
    cells = {sum(-(-size[0] // stride) * -(-size[1] // stride) for stride in strides) for strides in _STRIDES}
    anchored = {3 * count for count in cells}
    end2end, names = metadata.get("end2end"), metadata.get("names")
    heuristics = (
        lambda layout: metadata.get("head") == "RTDETRDecoder" and layout.name in QUERY_LAYOUTS,
        lambda layout: end2end is None or layout.labelled == end2end or layout.name in QUERY_LAYOUTS,
        lambda layout: layout.needs_nms and layout.candidates in cells | anchored,
        lambda layout: not names or layout.labelled or layout.classes == len(names),
        lambda layout: layout.name == "objectness" and layout.candidates in anchored,
        lambda layout: layout.labelled and layout.candidates <= MAX_FINAL_ROWS,
        lambda layout: layout.name in QUERY_LAYOUTS,
        lambda layout: layout.name in QUERY_LAYOUTS and re.search("logit|score|label|cl(as)?s", layout.scores),
        lambda layout: layout.name in QUERY_LAYOUTS and not re.search("enc|init|aux", layout.boxes + layout.scores),
        lambda layout: layout.name.startswith("detr") and _mostly_empty(layout, outputs),
    )
    for heuristic in heuristics:
        fits = list(filter(heuristic, fits)) or fits
    return fits


def possible_layouts(outputs: Outputs) -> Iterator[Layout]:
    """Every layout that the shapes allow. YOLOv5's three extra 5-D outputs are ignored, as are DETR's hidden states."""
    heads = {name: array.shape for name, array in outputs.items() if array.ndim != 5}
    if len(heads) == 1:
        ((name, shape),) = heads.items()
        if len(shape) == 3 and all(shape):
            _, height, width = shape
            options = (
                ("raw", width, height - 4),
                ("raw-transposed", height, width - 4),
                ("objectness", height, width - 5),
                ("rt-detr-scores", height, width - 4),
                *((kind, height, int(width == 6)) for kind in ("nms-free", "rt-detr")),
            )
            yield from (Layout(kind, name, name, count, classes) for kind, count, classes in options if classes > 0)
    for (boxes, corners), (scores, table) in itertools.permutations(heads.items(), 2):
        if len(table) == 3 and all(table):
            if len(heads) == 2 and corners in ((*table[:2], 1, 4), (*table[:2], 4)):
                yield Layout("boxes-scores", boxes, scores, table[1], table[2])
            if corners == (*table[:2], 4):
                kinds = (("detr", table[2] - 1), ("detr-sigmoid", table[2]))
                yield from (Layout(kind, boxes, scores, table[1], classes) for kind, classes in kinds if classes)
    if len(heads) == 4:
        yield from _plugin_layouts({name: outputs[name] for name in heads})


def _plugin_layouts(outputs: Outputs) -> Iterator[Layout]:
    """EfficientNMS gives whole classes. BatchedNMS gives floats, which only their name or place tells from scores."""
    for count, boxes, scores, labels in itertools.permutations(outputs):
        shape = outputs[boxes].shape
        if len(shape) != 3 or shape[2] != 4 or not all(shape) or outputs[count].shape not in (shape[:1], (shape[0], 1)):
            continue
        if outputs[scores].shape != shape[:2] or outputs[labels].shape != shape[:2]:
            continue
        floats = [name for name in outputs if name in (scores, labels) and is_float(outputs[name].dtype)]
        named = [name for name in floats if re.search("score|conf", name, re.IGNORECASE)]
        if outputs[count].dtype.kind == "i" and (named or floats)[:1] == [scores]:
            yield Layout("efficient-nms", boxes, scores, shape[1], 1, labels=labels, count=count)


def _values_fit(layout: Layout, outputs: Outputs) -> bool:
    if layout.name == "efficient-nms":  # rows beyond the count may hold anything
        return True
    fields, scores = layout.rows(outputs[layout.boxes][0]), layout.score_columns(outputs[layout.scores][0])
    boxes = fields[:, :4]
    if layout.name in QUERY_LAYOUTS and (layout.candidates > MAX_FINAL_ROWS or outside_unit(boxes).any()):
        return False
    if layout.name.startswith("detr"):
        return bool(outside_unit(scores).any())
    if layout.labelled or layout.name in QUERY_LAYOUTS:
        # Centres and sizes show themselves by rows that make no sense as corners.
        centres = not outside_unit(boxes).any() and bool((boxes[:, 2:] < boxes[:, :2]).any())
        if centres == (layout.name == "nms-free") or (layout.labelled and np.any(fields[:, 5] % 1 > 0)):
            return False
    return not outside_unit(scores).any()


def _mostly_empty(layout: Layout, outputs: Outputs) -> bool:
    """Most queries find nothing: "no object" wins a softmax, and no sigmoid passes one half."""
    logits = outputs[layout.scores][0]
    if np.mean(logits.argmax(axis=1) == logits.shape[1] - 1) > 0.5 and np.median(logits[:, -1]) > 0:
        return layout.name == "detr"
    return layout.name == "detr-sigmoid" and bool(np.median(logits.max(axis=1)) < 0)


def outside_unit(values: np.ndarray) -> np.ndarray:
    return (values < -0.01) | (values > 1.01)


def scaled(layout: Layout, outputs: Outputs, size: tuple[int, int]) -> Layout:
    """With the scale of boxes that are fractions of the input.

    Dense heads put candidates all over the image whatever it shows, so small numbers mean fractions of its size.
    """
    numbers = np.abs(layout.rows(outputs[layout.boxes][0])[:, :4])
    small = 0 < np.median(numbers[:, :2]) < 1 and (layout.needs_nms or numbers.max() < 2)
    fractions = layout.name in (*QUERY_LAYOUTS, "efficient-nms") or small
    return replace(layout, scale=(size[1], size[0])) if fractions else layout
