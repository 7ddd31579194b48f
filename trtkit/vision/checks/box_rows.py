"""Read boxes from arrays, lists, NumPy files and lines of text."""

from __future__ import annotations

import csv
import re
from pathlib import Path
from typing import Any

import numpy as np

from trtkit import files
from trtkit.files import read_text
from trtkit.findings import failure, notices, warning
from trtkit.vision.checks.tensor_layouts import load
from trtkit.vision.detect.result import Detections

_BINARY = (".npy", ".npz")
SUFFIXES = (*_BINARY, ".txt", ".csv", ".tsv")
_MAX_BOXES = 300  # boxes that are compared and drawn
_HEADERS = (["x1", "y1", "x2", "y2"], ["xmin", "ymin", "xmax", "ymax"], ["left", "top", "right", "bottom"])


def read(boxes: Any, name: str) -> tuple[np.ndarray, bool]:
    """Boxes as (n, 4), and whether they came with one box in each column."""
    if isinstance(boxes, files.PATHS) and Path(boxes).suffix.lower() not in _BINARY:
        boxes = _read_text_rows(Path(boxes).expanduser())
    array = load(boxes.boxes if isinstance(boxes, Detections) else boxes)
    if isinstance(array, bytes):
        raise failure("invalid-argument", f"{name} must be an array, a list, a .npy file or lines of text")
    if not array.size:
        return np.zeros((0, 4)), False
    array = np.atleast_2d(array[0] if array.ndim == 3 and len(array) == 1 else array).astype(np.float64)
    transposed = array.ndim == 2 and len(array) in (4, 5, 6) and not 4 <= array.shape[1] <= 7
    transposed = transposed and not _has_scores(array)
    array = array.T if transposed else array
    if array.ndim != 2 or array.shape[1] < 4 or not np.isfinite(array[:, :4]).all():
        message = f"{name} must be rows of at least four finite numbers"
        raise failure("invalid-argument", message, evidence=f"shape {array.shape}")
    array = array[array[:, :4].any(axis=1)]  # fixed-size outputs are zero-padded
    if len(array) > _MAX_BOXES:
        message = f"only the first {_MAX_BOXES} of the {len(array):,} rows of `{name}` were checked"
        notices.notice(warning("input-skipped", message, help="apply the confidence threshold and NMS first"))
    return array[:_MAX_BOXES, :4], transposed


def _has_scores(rows: np.ndarray) -> bool:
    """Whether long rows are a box in pixels, a score, and then keypoints or mask coefficients."""
    return rows.shape[1] > 7 and rows[:4, :4].max() > 1.5 and bool(((rows[:, 4] > 0) & (rows[:, 4] <= 1)).all())


def _read_text_rows(path: Path) -> list[list[float]]:
    """The first four numbers of each line, or those that a header names. An empty file holds no boxes."""
    if path.is_file() and not path.stat().st_size:
        return []
    rows, columns = [], [0, 1, 2, 3]
    lines = read_text(path).splitlines()
    header_line = next((number for number, line in enumerate(lines, 1) if _header(_cells(line))), 0)
    for number, line in enumerate(lines, 1):
        cells = _cells(line)
        if header := _header(cells):
            columns = [cells.index(name) for name in header]
        elif any(cells) and not re.match(r"\s*(#(\s|$)|```)", line):
            try:
                rows.append([float(cells[column]) for column in columns])
            except (ValueError, IndexError):
                if number < header_line:  # a title
                    continue
                raise failure(
                    "file-unreadable",
                    f"line {number} of `{path.name}` does not give a box's four numbers",
                    evidence=line[:100],
                    help="write x1 y1 x2 y2 first on each line, or name those columns in a header",
                ) from None
    return rows


def _header(cells: list[str]) -> list[str] | None:
    return next((names for names in _HEADERS if set(names) <= set(cells)), None)


def _cells(line: str) -> list[str]:
    """Split a line into cells. A comma is a decimal mark if the delimiter is something else."""
    text = re.sub(r"[\[\]()]|^\s*#\s", "", line).strip(" ").lower()
    if re.fullmatch(r"[^\s,;]+(,\d+)?(\s+[^\s,;]+(,\d+)?){3,}\s*", text) and "\t" not in text:
        return text.replace(",", ".").split()
    mark = next((mark for mark in ";\t," if mark in text), " ")
    cells = next(csv.reader([text[:10_000].replace("\0", "?")], delimiter=mark, skipinitialspace=True), [])
    return [(cell if mark == "," else cell.replace(",", ".")).strip() for cell in cells]
