"""Heads whose rows go on after the scores: with mask coefficients, keypoints or an angle."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from trtkit.graph.outputs.layout_fits import Outputs, likely_layouts, outside_unit, possible_layouts
from trtkit.graph.outputs.layout_table import QUERY_LAYOUTS, Layout

_MAX_FINAL_COLUMNS = 64  # final detections may have fewer rows than columns; 17 keypoints make 57
_SILENT = 0.02  # most candidates score less than this for any class, whatever the image shows


def layouts_with_extras(
    name: str,
    output: np.ndarray,
    size: tuple[int, int],
    metadata: Mapping[str, Any],
    extras: int | None = None,
    kind: str | None = None,
) -> list[Layout]:
    """The layouts that fit an output with this many `extras`, or the one of this `kind`.

    If neither their number nor the class names are known, the scores end at the first column that leaves 0..1.
    """
    found = []
    for axis in (1, 2) if output.ndim == 3 else ():
        columns = np.moveaxis(output, axis, 0)
        if not 5 < len(columns) < max(columns.shape[2], _MAX_FINAL_COLUMNS) and not (extras and kind):
            continue
        widths = [len(columns) - extras] if extras else _widths(columns, axis, metadata)
        for width in dict.fromkeys([6, *widths] if axis == 2 and not extras else widths):
            if 4 < width < len(columns):
                head = {name: output.take(range(width), axis)}
                found += [
                    replace(layout, extras=len(columns) - width)
                    for layout in (possible_layouts(head) if kind else likely_layouts(head, size, metadata))
                    if (layout.name == "raw") == (axis == 1)
                    and (layout.name == "nms-free" or width in widths)
                    and layout.name not in QUERY_LAYOUTS
                    and kind in (None, layout.name)
                ]
    return found


def _widths(columns: np.ndarray, axis: int, metadata: Mapping[str, Any]) -> list[int]:
    end = 4 + int(np.append(outside_unit(columns[4:]).any(axis=(1, 2)), True).argmax())
    named = 4 + len(metadata.get("names", ()))
    if 4 < named < end and axis == 2 and not metadata.get("task"):  # YOLOv5 has objectness, and records no task
        return [named + 1]
    return [named] if 4 < named <= end else [end]


def head_layouts(
    head: str, outputs: Outputs, size: tuple[int, int], metadata: Mapping[str, Any], kind: str | None = None
) -> Iterator[Layout]:
    """The ways to read these outputs as this head, which is "masks", "pose" or "obb"."""
    tables, grids = ([name for name, array in outputs.items() if array.ndim == rank] for rank in (3, 4))
    if len(tables) != 1 or len(grids) != (head == "masks"):
        return
    points = metadata.get("kpt_shape")
    extras = outputs[grids[0]].shape[1] if grids else 1 if head == "obb" else points and math.prod(points)
    output = outputs[tables[0]]
    for layout in layouts_with_extras(tables[0], output, size, metadata, extras, kind):
        if head != "pose":
            yield replace(layout, head=head, prototypes=next(iter(grids), ""))
        elif shape := points or _keypoint_shape(layout.extra_columns(output[0]), size, metadata.get("task") == "pose"):
            yield replace(layout, head=head, keypoints=(shape[0], shape[1]))


def _keypoint_shape(columns: np.ndarray, size: tuple[int, int], is_pose: bool) -> tuple[int, int] | None:
    """Points have an x and a y in pixels, and may have a score. With NMS inside, an empty image shows only zeros."""
    pixels, scores = np.abs(columns).max(axis=0) > min(size) / 8, outside_unit(columns).sum(axis=0) == 0
    pixels |= is_pose and not columns.any()
    if len(pixels) % 3 == 0 and pixels[0::3].all() and pixels[1::3].all() and scores[2::3].all():
        return len(pixels) // 3, 3
    return (len(pixels) // 2, 2) if len(pixels) % 2 == 0 and pixels.all() else None


def looks_like_angle(layout: Layout, outputs: Outputs) -> bool:
    """Whether the last column of a layout for oriented boxes holds radians, and so behaves as no class does."""
    output = outputs[layout.boxes][0]
    last = layout.extra_columns(output)
    if not np.abs(last).max() <= 2 * math.pi:
        return False
    if layout.labelled or last.min() < -1e-3 or outside_unit(last).any():
        return True
    return bool(np.median(last) > _SILENT > np.median(layout.score_columns(output)[:, -layout.classes :].max(axis=1)))
