"""Boxes in YOLO's format: a text file for each image, with a class and fractions of the image on each line."""

from __future__ import annotations

import collections
import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trtkit.findings import TrtkitError, note, warning
from trtkit.vision.datasets import folders
from trtkit.vision.datasets.config import Config, beside_images, config_above, images_in
from trtkit.vision.datasets.dataset import ORPHANED, BadLabel, Dataset, Problem
from trtkit.vision.detect.result import Detections
from trtkit.vision.detect.true_boxes import Head, TrueBoxes
from trtkit.vision.images import Frame

_SLACK = 0.01  # how far rounding may take a coordinate out of the image
_REACH = 1.0  # how far a keypoint, or the corner of an oriented box, may lie outside it
_SAMPLED_LINES = 100
_NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_MISSING = Problem(
    "labels-missing",
    "warning",
    "scored {} without a label file as having no objects",
    help="add the labels, or an empty file for an image that has no objects",
)
_EMPTY = Problem("labels-empty", "note", "scored {} with an empty label file as having no objects")
_REPEATED = Problem("labels-interpreted", "note", "dropped repeated boxes from {}", "label file")


class _Row(NamedTuple):
    corners: tuple[float, ...]
    score: float
    number: float
    polygon: tuple[float, ...]
    keypoints: tuple[float, ...]


class YoloDataset(Dataset):
    format = "YOLO labels"

    def __init__(self, data: Path | Config, split: str | None, classes: int | None, head: Head) -> None:
        super().__init__()
        if isinstance(data, Config):
            self.location, sources = data.path, data.sources(split, self.problems)
        else:
            self.location = self._image_folder(data, split) if folders.is_folder(data) else data
            sources = [self.location]
        self.images = list(dict.fromkeys(image for source in sources for image in images_in(source, self.problems)))
        if not self.images:
            raise self.refuse("dataset-invalid", f"there are no images in `{sources[0] if sources else self.location}`")
        if not any(folders.exists(label_file(image)) for image in self.images):
            raise self.refuse(
                "labels-missing",
                f"found no labels for the images in `{sources[0]}`",
                evidence=f"looked for files such as {beside_images(self.images[0], 'labels').with_suffix('.txt')}",
                help="a detector needs YOLO labels or a COCO JSON file",
            )
        config = data if isinstance(data, Config) else config_above(data) if folders.is_folder(data) else None
        self.names = config.names() if config else self._listed_names(data)
        if config and classes and not self.names and (count := config.keys.get("nc", str(classes))) != str(classes):
            message = f"`{config.path.name}` has `nc: {count}` and no `names`, but the model's classes number {classes}"
            raise self.refuse("classes-differ", message, help="add `names`, so that the classes can be matched")
        self._classes = len(self.names) or classes
        self._head, self._keypoint_shape = head, config.keypoint_shape() if config else (0, 0)
        if head.name == "pose":
            self._settle_keypoints(config)
        self._report_orphans(sources)

    def truth(self, index: int, frame: Frame) -> TrueBoxes:
        path = label_file(self.images[index])
        if not folders.exists(path):
            self.problems.add(_MISSING, self.images[index])
            return TrueBoxes.of(_boxes([], frame.size))
        points, values = self._keypoint_shape
        lines = _lines(path)
        rows, shapes = {}, []
        for where, line in lines:
            with _blamed(where, line):
                row = _row(line, self._classes, points * values, self._head.name)
                key = (row.corners, row.number) if self._head.name == "boxes" else row
                if key not in rows:
                    rows[key] = row
                    shapes.append(self._shape(row, frame.size))
        if not rows:
            self.problems.add(_EMPTY, path)
        elif len(rows) < len(lines):
            self.problems.add(_REPEATED, path)
        return TrueBoxes.of(_boxes(list(rows.values()), frame.size), shapes)

    def _shape(self, row: _Row, size: tuple[int, int]) -> Any:
        if row.polygon:
            return self._head.outlined([np.reshape(row.polygon, (-1, 2)) * size[::-1]], size)
        if not row.keypoints or self._keypoint_shape[0] != self._head.points:
            return None
        points = np.reshape(row.keypoints, self._keypoint_shape)
        if points.shape[1] == 3 and not 0 <= points[:, 2].min() <= points[:, 2].max() <= 2:
            raise ValueError("a keypoint is x, y and a visibility of 0, 1 or 2")
        labelled = points[:, 2] > 0 if points.shape[1] == 3 else points.min(axis=1) >= 0
        if (np.abs(points[labelled, :2] - 0.5) > 0.5 + _REACH).any():
            raise ValueError("keypoints are fractions of the image, from 0 to 1")
        return self._head.posed(points[:, :2] * size[::-1], labelled, np.multiply(row.corners, size[::-1] * 2))

    def _settle_keypoints(self, config: Config | None) -> None:
        ours, (theirs, values) = self._head.points, self._keypoint_shape
        if config and theirs == ours:
            if values not in (2, 3):
                raise config.invalid(f"has a `kpt_shape` with {values} values for each point, and not 2 or 3")
        elif theirs:
            message = f"the labels have {theirs} keypoints and the model {ours}, so they cannot be paired"
            self.problems.report(warning("head-not-scored", message, where=str(self.location)))
        elif lengths := collections.Counter(itertools.islice(self._line_lengths(), _SAMPLED_LINES)):
            # A polygon can have as many numbers, but not on most lines.
            length, count = lengths.most_common(1)[0]
            if length in (5 + 2 * ours, 5 + 3 * ours) and 2 * count > lengths.total():
                self._keypoint_shape = ours, (length - 5) // ours
                message = f"there is no `kpt_shape`, so it was taken to be {list(self._keypoint_shape)}"
                self.problems.report(note("labels-interpreted", message, where=str(self.location)))
        if config and self._keypoint_shape[0] == ours:
            self._head = replace(self._head, sigmas=config.sigmas(ours))

    def _line_lengths(self) -> Iterator[int]:
        for path in filter(folders.exists, map(label_file, self.images)):
            with contextlib.suppress(BadLabel, ValueError):  # reported when its image is scored
                yield from (len(_numbers(line)) for _, line in _lines(path))

    def _image_folder(self, root: Path, split: str | None) -> Path:
        top = folders.subfolder(root, "images") or root
        chosen = folders.split_folder(top, split, self.problems)
        if split and not chosen:
            raise folders.no_split(split, top)
        return folders.subfolder(chosen, "images") or chosen if chosen else top

    def _listed_names(self, data: Path | Config) -> Sequence[str]:
        """From the list that labelImg, Label Studio, CVAT and Darknet keep near the labels."""
        labels = label_file(self.images[0]).parent
        root = data if isinstance(data, Path) and folders.is_folder(data) else self.location.parent
        path = next(filter(folders.exists, (place / name for place in (labels, root) for name in _NAME_FILES)), None)
        return [line for _, line in folders.text_lines(path)] if path else []

    def _report_orphans(self, sources: Sequence[Path]) -> None:
        used = {str(label_file(image)) for image in self.images}
        for source in filter(folders.is_folder, sources):
            labels = beside_images(source / "*", "labels").parent
            for path in folders.files_under(labels) if labels != source and folders.is_folder(labels) else ():
                if path.suffix.lower() == ".txt" and path.name not in _NAME_FILES and str(path) not in used:
                    self.problems.add(ORPHANED, path)


def label_file(image: Path) -> Path:
    """In `labels` in place of `images`, or else beside the image."""
    places = [path.with_suffix(end) for path in (beside_images(image, "labels"), image) for end in (".txt", ".TXT")]
    return next(filter(folders.exists, places), places[0])


def read_boxes(
    path: Path, size: tuple[int, int], classes: int | None = None, keypoint_values: int = 0, *, scored: bool = False
) -> Detections:
    """The boxes in a label file, in the pixels of an image of `size`: height and width. Raises `BadLabel`.

    A polygon gives the box around it. With `scored`, each line ends with a confidence.
    """
    rows = []
    for where, line in _lines(path):
        with _blamed(where, line):
            rows.append(_row(line, classes, keypoint_values, scored=scored))
    return _boxes(rows, size)


def _lines(path: Path) -> list[tuple[str, str]]:
    """The place and text of each line that is no comment."""
    try:
        lines = folders.text_lines(path)
    except TrtkitError as problem:
        raise BadLabel(path, problem.report[0].message) from None
    return [(f"{path}:{number}", line) for number, line in lines if line.partition("#")[0].strip("; \t")]


@contextlib.contextmanager
def _blamed(where: str, line: str) -> Iterator[None]:
    try:
        yield
    except ValueError as problem:
        raise BadLabel(where, f"{problem}, in `{line[:60]}`") from None


def _boxes(rows: Sequence[_Row], size: tuple[int, int]) -> Detections:
    table = np.reshape([[*row.corners, row.score, row.number] for row in rows], (-1, 6))
    return Detections.from_rows(table * [*size[::-1] * 2, 1, 1])


def _numbers(line: str) -> list[float]:
    words = [word.strip(",") for word in line.partition("#")[0].replace(";", " ").split()]
    # Commas within words that spaces separate are decimal commas, which tools write in many locales.
    words = words[0].split(",") if len(words) == 1 else [word.replace(",", ".") for word in words]
    for word in words:
        if not _NUMBER.fullmatch(word):
            raise ValueError(f"`{word[:20]}` is not a number")
    return list(map(float, words))


def _class(value: float, classes: int | None) -> float:
    if not 0 <= value < 1 << 24 or not value.is_integer():
        raise ValueError(f"class {value:g} is not a whole number from 0")
    if classes and value >= classes:
        raise ValueError(f"class {value:g} does not exist: the classes are 0 to {classes - 1}")
    return value


def _row(line: str, classes: int | None, keypoint_values: int, head: str = "boxes", *, scored: bool = False) -> _Row:
    values = _numbers(line)
    score = values.pop() if scored else 1
    place, keypoints = tuple(values[1:]), tuple(values[5:])
    if keypoint_values and len(keypoints) == keypoint_values:
        place = place[:4]
    if len(place) < 4 or len(place) % 2 or (len(place) > 4 and keypoint_values and head == "pose"):
        other = f"a pose {5 + keypoint_values}" if keypoint_values else "a polygon 7, 9 or more"
        raise ValueError(f"a box has 5 numbers and {other}, but this has {len(values)}")
    slack = _REACH if len(place) > 4 and head == "obb" else _SLACK
    if min(place) < -slack or max(place) > 1 + slack:
        raise ValueError("coordinates are fractions of the image, from 0 to 1")
    number = _class(values[0], classes)
    if len(place) > 4:
        return _Row((min(place[::2]), min(place[1::2]), max(place[::2]), max(place[1::2])), score, number, place, ())
    x, y, width, height = place
    if min(width, height) < 0:
        raise ValueError("the width or height is negative")
    return _Row((x - width / 2, y - height / 2, x + width / 2, y + height / 2), score, number, (), keypoints)
