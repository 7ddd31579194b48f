"""Detect the output layout of a YOLO model."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trtkit.findings import failure
from trtkit.findings.terminal import plural
from trtkit.graph.tensors import Shape

DESCRIPTIONS = {
    "raw": "[batch, 4 + classes, candidates], as in YOLOv8, 11, 12 and 26",
    "raw-transposed": "[batch, candidates, 4 + classes]",
    "objectness": "[batch, candidates, 5 + classes], as in YOLOv4, v5 and v7",
    "nms-free": "[batch, detections, 6] of corners, score and class, as in YOLO26 and exports with NMS inside",
    "boxes-scores": "corners [batch, candidates, 1, 4] beside scores [batch, candidates, classes], as in YOLOv4",
}

_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_MAX_FINAL_COLUMNS = 64  # final detections may have fewer rows than columns; 17 keypoints make 57


@dataclass(frozen=True)
class Layout:
    """`boxes` and `scores` name outputs, usually the same one. `scale` turns box numbers into input pixels.

    `extras` counts the columns that end each candidate's row: keypoints, mask coefficients or an angle.
    """

    name: str
    boxes: str
    scores: str
    candidates: int
    classes: int
    scale: tuple[int, int] = (1, 1)
    extras: int = 0

    @property
    def first_score(self) -> int:
        return {"objectness": 5, "boxes-scores": 0}.get(self.name, 4)

    @property
    def corners(self) -> bool:
        """Boxes are x1, y1, x2, y2, and not centre and size."""
        return self.name in ("nms-free", "boxes-scores")

    def resized(self, boxes_shape: Shape) -> Layout:
        """The same layout for a run whose input size gave another number of candidates."""
        return replace(self, candidates=boxes_shape[2 if self.name == "raw" else 1])

    def rows(self, output: np.ndarray) -> np.ndarray:
        """One image's part of an output, with a row for each candidate."""
        return output.T if self.name == "raw" else output.reshape(self.candidates, -1)

    def score_columns(self, output: np.ndarray) -> np.ndarray:
        """The columns of one image's scores that lie in 0..1: objectness, if there is any, and then the classes."""
        rows = self.rows(output)
        return (
            rows[:, 4:5] if self.name == "nms-free" else rows[:, min(self.first_score, 4) : rows.shape[1] - self.extras]
        )

    def extra_columns(self, output: np.ndarray) -> np.ndarray:
        rows = self.rows(output)
        return rows[:, rows.shape[1] - self.extras :]

    def class_scores(self, output: np.ndarray) -> np.ndarray:
        """One image's score for each candidate and class, in float32."""
        scores = self.score_columns(output).astype(np.float32, copy=False)
        return scores[:, :1] * scores[:, 1:] if self.name == "objectness" else scores


def recognise(
    outputs: Mapping[str, np.ndarray], size: tuple[int, int], metadata: Mapping[str, Any], name: str | None = None
) -> Layout:
    """The layout of these `outputs`, computed from an input of `size`. `name` selects one if several fit."""
    shapes = {output: array.shape for output, array in outputs.items()}
    evidence = (
        ", ".join(f"`{output}` {shape}" for output, shape in shapes.items()) + f" for a {size[0]}x{size[1]} input"
    )
    if name not in (None, *DESCRIPTIONS):
        raise failure("invalid-argument", f"layout must be one of {', '.join(DESCRIPTIONS)}, not {name!r}")
    if (task := metadata.get("task", "detect")) != "detect":
        raise failure("yolo-layout-unknown", f"this is a `{task}` model, not a detector", evidence=evidence)
    if name is None:
        fits = likely_layouts(outputs, size, metadata)
    else:
        fits = [layout for layout in _possible(shapes) if layout.name == name]
    if not fits:
        advice = "trtkit reads " + "; ".join(DESCRIPTIONS.values()) + ". Scores must lie in 0..1"
        raise failure(
            "yolo-layout-unknown",
            f"the output fits {f'no `{name}`' if name else 'no known YOLO'} layout",
            evidence=evidence,
            help=advice,
        )
    if len(fits) > 1:
        advice = "give the class names, or one of"
        for layout in fits:
            classes = "" if layout.name == "nms-free" else f", with {plural(layout.classes, 'class', 'classes')}"
            advice += f'\nlayout="{layout.name}"{classes}: {DESCRIPTIONS[layout.name]}'
        raise failure(
            "yolo-layout-ambiguous",
            "the output can be read in more than one way",
            evidence=evidence,
            help=advice,
        )
    layout = fits[0]
    # Dense heads put candidates all over the image whatever it shows, so small numbers mean fractions of its size.
    corners = layout.rows(outputs[layout.boxes][0])[:, :2]
    if layout.name != "nms-free" and 0 < np.median(np.abs(corners)) < 1:
        return replace(layout, scale=(size[1], size[0]))
    return layout


def _possible(shapes: Mapping[str, Shape]) -> Iterator[Layout]:
    """Every layout that these shapes allow. YOLOv5's three extra 5-D outputs are ignored."""
    heads = {name: shape for name, shape in shapes.items() if len(shape) != 5}
    if len(heads) == 2:
        for (boxes, corners), (scores, table) in itertools.permutations(heads.items()):
            if len(table) == 3 and corners in ((*table[:2], 1, 4), (*table[:2], 4)):
                yield Layout("boxes-scores", boxes, scores, table[1], table[2])
    elif len(heads) == 1:
        ((name, shape),) = heads.items()
        if len(shape) == 3 and all(shape):
            _, height, width = shape
            options = (
                ("raw", width, height - 4),
                ("raw-transposed", height, width - 4),
                ("objectness", height, width - 5),
            )
            yield from (Layout(kind, name, name, count, classes) for kind, count, classes in options if classes > 0)
            if width == 6:
                yield Layout("nms-free", name, name, height, 1)


def _scores_fit(layout: Layout, outputs: Mapping[str, np.ndarray]) -> bool:
    rows = layout.rows(outputs[layout.scores][0])
    scores = layout.score_columns(outputs[layout.scores][0])
    whole_classes = layout.name != "nms-free" or not np.any(rows[:, 5] % 1 > 0)
    return whole_classes and not np.any((scores < -0.01) | (scores > 1.01))


def likely_layouts(
    outputs: Mapping[str, np.ndarray], size: tuple[int, int], metadata: Mapping[str, Any]
) -> list[Layout]:
    """The layouts that fit these outputs, filtered by each heuristic in turn unless it would rule them all out."""
    shapes = {name: array.shape for name, array in outputs.items()}
    fits = [layout for layout in _possible(shapes) if _scores_fit(layout, outputs)]
    cells = {sum(-(-size[0] // stride) * -(-size[1] // stride) for stride in strides) for strides in _STRIDES}
    anchored = {3 * count for count in cells}
    end2end, names = metadata.get("end2end"), metadata.get("names")
    heuristics = (
        lambda layout: end2end is None or (layout.name == "nms-free") == end2end,
        lambda layout: layout.name != "nms-free" and layout.candidates in cells | anchored,
        lambda layout: not names or layout.name == "nms-free" or layout.classes == len(names),
        lambda layout: layout.name == "objectness" and layout.candidates in anchored,
        lambda layout: layout.name == "nms-free" and layout.candidates <= 1000,
    )
    for heuristic in heuristics:
        fits = list(filter(heuristic, fits)) or fits
    return fits


def layouts_with_extras(
    name: str, output: np.ndarray, size: tuple[int, int], metadata: Mapping[str, Any]
) -> list[Layout]:
    """The layouts that fit a segmentation, pose or oriented-box head, whose rows go on after the scores.

    Without class names, the scores are taken to end at the first column that leaves 0..1.
    """
    found = []
    for axis in (1, 2) if output.ndim == 3 else ():
        columns = np.moveaxis(output, axis, 0)
        if not 5 < len(columns) < max(columns.shape[2], _MAX_FINAL_COLUMNS):
            continue
        outside = ((columns[4:] < -0.01) | (columns[4:] > 1.01)).any(axis=(1, 2))
        end = 4 + int(np.append(outside, True).argmax())
        named = 4 + len(metadata.get("names", ()))
        widths = [named] if 4 < named <= end else [end]
        if 4 < named < end and axis == 2 and not metadata.get("task"):  # YOLOv5 has objectness, and records no task
            widths = [named + 1]
        for width in dict.fromkeys([6, *widths] if axis == 2 else widths):
            if 4 < width < len(columns):
                head = {name: output.take(range(width), axis)}
                found += [
                    replace(layout, extras=len(columns) - width)
                    for layout in likely_layouts(head, size, metadata)
                    if (layout.name == "raw") == (axis == 1) and (layout.name == "nms-free" or width in widths)
                ]
    return found
