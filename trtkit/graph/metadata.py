"""Exporter metadata in one form, whether it came from an ONNX model, an engine prefix or an engine record."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Mapping
from typing import Any

from trtkit.graph import recipe

_MAX_LITERAL_LENGTH = 1 << 22
_RT_DETR = re.compile(r"(Ultralytics )?rt-?detr", re.IGNORECASE)


def describe(properties: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `names`, `task`, `imgsz` (height, width), `stride`, `end2end` and `kpt_shape` that are valid.

    `head` is kept only for RT-DETR, which older exports name in their description alone.
    trtkit's own properties become `preprocessing`, a dict that `recipe_lookup` checks, and the strings `tail` and
    `shapes`. Describing a description changes nothing.
    """
    found: dict[str, Any] = {}
    if names := _names(_literal(properties.get("names"))):
        found["names"] = names
    if isinstance(task := properties.get("task"), str):
        found["task"] = task
    size = _literal(properties.get("imgsz"))
    size = [size, size] if isinstance(size, int) else size
    if isinstance(size, list | tuple) and len(size) == 2 and all(isinstance(side, int) and side > 0 for side in size):
        found["imgsz"] = list(size)
    if type(stride := _literal(properties.get("stride"))) is int and 0 < stride <= 1024:
        found["stride"] = stride
    points = _literal(properties.get("kpt_shape"))
    if (
        isinstance(points, list | tuple)
        and [*map(type, points)] == [int, int]
        and points[0] > 0
        and points[1] in (2, 3)
    ):
        found["kpt_shape"] = list(points)
    if _RT_DETR.match(str(properties.get("head") or properties.get("description"))):
        found["head"] = "RTDETRDecoder"
    arguments, end2end = _literal(properties.get("args")), _literal(properties.get("end2end"))
    if isinstance(arguments, dict) and arguments.get("nms") is True:
        found["end2end"] = True
    elif isinstance(end2end, bool):
        found["end2end"] = end2end
    if isinstance(text := properties.get(recipe.PROPERTY), str):
        found["preprocessing"] = _json_object(text)
    elif isinstance(stored := properties.get("preprocessing"), dict):
        found["preprocessing"] = stored
    for key in ("tail", "shapes"):
        if isinstance(text := properties.get(f"trtkit.{key}", properties.get(key)), str):
            found[key] = text
    return found


def _json_object(text: str) -> dict[str, Any]:
    """Empty if the text is not one."""
    try:
        value = json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _literal(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return ast.literal_eval(value) if len(value) < _MAX_LITERAL_LENGTH else None
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _names(value: Any) -> list[str]:
    if isinstance(value, dict):
        by_index = {str(key): name for key, name in value.items()}
        return [str(by_index.get(str(index), index)) for index in range(len(by_index))]
    return [str(name) for name in value] if isinstance(value, list | tuple) else []
