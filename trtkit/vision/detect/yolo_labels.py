"""Boxes in YOLO's format: a text file for each image, with a class and fractions of the image on each line."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from trtkit.findings import TrtkitError
from trtkit.vision.datasets import folders
from trtkit.vision.datasets.config import Config, beside_images, config_above, images_in
from trtkit.vision.datasets.dataset import ORPHANED, BadLabel, Dataset, Problem
from trtkit.vision.detect.average_precision import TrueBoxes
from trtkit.vision.detect.result import Detections
from trtkit.vision.images import Frame

_SLACK = 0.01  # how far rounding may take a coordinate out of the image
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


class YoloDataset(Dataset):
    format = "YOLO labels"

    def __init__(self, data: Path | Config, split: str | None, classes: int | None) -> None:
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
        self._keypoint_values = _keypoint_values(config) if config else 0
        self._report_orphans(sources)

    def truth(self, index: int, frame: Frame) -> TrueBoxes:
        path = label_file(self.images[index])
        if not folders.exists(path):
            self.problems.add(_MISSING, self.images[index])
            return TrueBoxes.of(Detections.from_rows(np.zeros((0, 6))))
        found = read_boxes(path, frame.size, self._classes, self._keypoint_values)
        first = np.sort(np.unique(np.column_stack([found.boxes, found.class_ids]), axis=0, return_index=True)[1])
        if not len(found):
            self.problems.add(_EMPTY, path)
        elif len(first) < len(found):
            self.problems.add(_REPEATED, path)
        return TrueBoxes.of(found[first])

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
    try:
        lines = folders.text_lines(path)
    except TrtkitError as problem:
        raise BadLabel(path, problem.report[0].message) from None
    rows = []
    for number, line in lines:
        try:
            if values := _numbers(line):
                score = values.pop() if scored else 1
                rows.append([*_corners(values[1:], keypoint_values), score, _class(values[0], classes)])
        except ValueError as problem:
            raise BadLabel(f"{path}:{number}", f"{problem}, in `{line[:60]}`") from None
    return Detections.from_rows(np.reshape(rows, (-1, 6)) * [*size[::-1] * 2, 1, 1])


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


def _corners(values: list[float], keypoint_values: int) -> list[float]:
    if keypoint_values and len(values) == 4 + keypoint_values:
        values = values[:4]
    if len(values) < 4 or len(values) % 2:
        raise ValueError(f"a box has 5 numbers and a polygon 7, 9 or more, but this has {len(values) + 1}")
    if min(values) < -_SLACK or max(values) > 1 + _SLACK:
        raise ValueError("coordinates are fractions of the image, from 0 to 1")
    if len(values) > 4:
        return [min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])]
    x, y, width, height = values
    if min(width, height) < 0:
        raise ValueError("the width or height is negative")
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def _keypoint_values(config: Config) -> int:
    """How many numbers follow each box in a pose data set."""
    shape = config.keys.get("kpt_shape", ["0", "0"])
    if not isinstance(shape, list) or len(shape) != 2 or not all(str(side).isdecimal() for side in shape):
        raise config.invalid("has a `kpt_shape` that is not two whole numbers")
    return int(shape[0]) * int(shape[1])
