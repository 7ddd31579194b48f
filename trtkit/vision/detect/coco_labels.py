"""Labels in a COCO JSON file."""

from __future__ import annotations

import array
import collections
import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from trtkit import files
from trtkit.findings import TrtkitError, failure
from trtkit.vision.datasets import folders
from trtkit.vision.datasets.dataset import UNLABELLED, BadLabel, Dataset, Problem, Problems, listed
from trtkit.vision.datasets.orientation import TURNED, quarter_turn, turned_points
from trtkit.vision.detect import coco_shapes
from trtkit.vision.detect.true_boxes import Head, TrueBoxes
from trtkit.vision.images import Frame

_KEPT = {"images", "annotations", "categories", "id", "name", "supercategory", "file_name", "width", "height"}
_KEPT |= {"image_id", "category_id", "bbox", "iscrowd"}
_OTHER_TASKS = ("captions", "person_keypoints", "panoptic", "stuff", "image_info")
_EMPTY = Problem("labels-empty", "note", "scored {} without annotations as having no objects")
_OTHER_POINTS = Problem("head-not-scored", "warning", "passed over {} with another number of keypoints", "annotation")
_STRAY = Problem("labels-malformed", "warning", "left out {} of an image that is not listed", "annotation")


class CocoDataset(Dataset):
    format = "COCO JSON"

    def __init__(self, path: Path, problems: Problems, head: Head) -> None:
        self.location, self.problems, self._head = path, problems, head
        images, annotations, categories = self._read()
        numbers = self._read_categories(categories, {_key(item.get("category_id")) for item in annotations})
        places = {_key(image["id"]): place for place, image in enumerate(images)}
        self._sizes = [(image.get("height"), image.get("width")) for image in images]
        self._rows = [array.array("d") for _ in images]  # x1, y1, x2, y2, class and crowd of each box
        self._shapes: dict[int, list[tuple[int, dict[str, Any]]]] = {}  # by image, each annotation with its number
        self._bad: dict[int, BadLabel] = {}
        for count, annotation in enumerate(annotations):
            where, place = f"{path}, annotations[{count}]", places.get(_key(annotation.get("image_id")))
            if place is None:
                problems.add(_STRAY, where, f"`image_id` is {annotation.get('image_id')!r}")
                continue
            try:
                self._rows[place].extend(_row(annotation, numbers))
            except ValueError as problem:
                self._bad.setdefault(place, BadLabel(where, f"{problem}, for {images[place]['file_name']}"))
            if head.name != "boxes":
                self._shapes.setdefault(place, []).append((count, annotation))
        self.images = self._locate([folders.portable(image["file_name"]) for image in images])

    def truth(self, index: int, frame: Frame) -> TrueBoxes:
        if index in self._bad:
            raise self._bad[index]
        image, rows = self.images[index], np.array(self._rows[index]).reshape(-1, 6)
        boxes, (height, width) = rows[:, :4], frame.size
        stated, flips = tuple(map(_number, self._sizes[index])), None
        if not len(rows):
            self.problems.add(_EMPTY, image)
        elif stated != frame.size and all(side > 0 for side in stated):
            if stated != (width, height) or (flips := quarter_turn(image)) is None:
                reason = f"it is {width}x{height}, but was labelled as {stated[1]:g}x{stated[0]:g}"
                raise BadLabel(image, reason)
            boxes = np.sort(turned_points(boxes.reshape(-1, 2, 2), flips, frame.size), axis=1).reshape(-1, 4)
            self.problems.add(TURNED, image)
        if len(rows) and boxes.max() <= 1 < min(frame.size):
            raise BadLabel(image, "its boxes are fractions of the image, but COCO's are in pixels")
        shapes = []
        for box, (count, annotation) in zip(boxes, self._shapes.get(index, ()), strict=False):
            where = f"{self.location}, annotations[{count}]"
            try:
                shapes.append(coco_shapes.shape(annotation, self._head, box, frame.size, flips))
            except coco_shapes.OtherPoints as problem:
                self.problems.add(_OTHER_POINTS, where, str(problem))
                shapes.append(None)
            except ValueError as problem:
                raise BadLabel(where, f"{problem}, for {image.name}") from None
        return TrueBoxes(boxes, rows[:, 4].astype(np.int64), rows[:, 5] > 0, shapes)

    def _invalid(self, problem: str, **details: str) -> TrtkitError:
        return failure(
            "dataset-invalid", f"`{self.location.name}` {problem}", **{"where": str(self.location)} | details
        )

    def _read(self) -> list[list[dict[str, Any]]]:
        kept = _KEPT | coco_shapes.KEYS[self._head.name]
        try:  # the outlines are most of a file, so they are dropped or packed as it is parsed
            content = json.loads(
                files.read_text(self.location),
                object_hook=lambda item: {key: coco_shapes.packed(key, item[key]) for key in kept & item.keys()},
            )
        except (ValueError, RecursionError) as problem:
            where = f"{self.location}:{getattr(problem, 'lineno', 1)}"
            raise self._invalid("is not valid JSON", where=where, evidence=str(problem)) from None
        parts = []
        for key, fields in (("images", ("id", "file_name")), ("annotations", ()), ("categories", ("id", "name"))):
            items = content.get(key) if isinstance(content, dict) else None
            if not isinstance(items, list) or not items:
                advice = "COCO labels have `images`, `annotations` and `categories`"
                raise self._invalid(f"has no list of `{key}`", help=advice)
            for count, item in enumerate(items):
                if not isinstance(item, dict) or any(item.get(field) is None for field in fields):
                    raise self._invalid(f"has `{key}[{count}]`, which is no object with {listed(fields or ['bbox'])}")
                item.update({field: str(item[field]) for field in fields[1:]})
            ids = collections.Counter(_key(item["id"]) for item in items if fields)
            if repeated := [name for name, count in ids.items() if count > 1]:
                raise self._invalid(f"gives several `{key}` the same id", evidence=listed(repeated))
            parts.append(items)
        return parts

    def _read_categories(self, categories: list[dict[str, Any]], used: set[str]) -> dict[str, int]:
        """Set `names`, and return the class number for each id."""
        # Roboflow adds a category without boxes, as the parent of all the others.
        parents = {item.get("supercategory") for item in categories[1:] if isinstance(item.get("supercategory"), str)}
        if categories[0]["name"] in parents and _key(categories[0]["id"]) not in used:
            categories = categories[1:]
        categories = sorted(categories, key=lambda item: _number(item["id"]))
        self.names = [item["name"] for item in categories]
        return {_key(item["id"]): number for number, item in enumerate(categories)}

    def _locate(self, names: list[Path]) -> list[Path]:
        """Find the images in the usual place that holds the most of them."""
        here, stem = self.location.parent, self.location.stem
        splits = dict.fromkeys([stem.rpartition("_")[2], stem.partition("_")[0], stem, ""])
        places = [
            Path(os.path.normpath(base / middle / split / last))
            for base in (here, here / "..")
            for split in splits
            for middle, last in (("", ""), ("images", ""), ("", "images"), ("data", ""))
        ]
        places = list(filter(folders.is_folder, dict.fromkeys(places)))
        for paths in (names, [Path(name.name) for name in names]):  # a name may have another machine's folders
            sample = paths[:: len(paths) // 50 + 1]
            counts = [sum(folders.exists(place / path) for path in sample) for place in places]
            if max(counts) and len(set(paths)) == len(set(names)):
                best = places[counts.index(max(counts))]
                images = [best / path for path in paths]
                present = [] if folders.split_of(stem) and not folders.split_of(best.name) else folders.entries(best)
                present = present if any(path.parent == best for path in images) else []
                for path in sorted(set(folders.only_images(present, Problems())) - set(images)):
                    self.problems.add(UNLABELLED, path)  # unless the folder may hold other splits too
                return images
        evidence = f"looked for {names[0]} in {', '.join(map(str, places))}"
        raise self._invalid("lists images that were not found", evidence=evidence, help="put it beside the images")


def coco_file(folder: Path, split: str | None, problems: Problems, head: Head) -> Path | None:
    """The COCO file of a split: in the folder, in its `annotations`, or in the split's own folder."""
    for place in filter(None, (folders.subfolder(folder, "annotations"), folder)):
        names = [path.name for path in folders.entries(place) if path.suffix.lower() == ".json"]
        poses = [name for name in names if head.name == "pose" and "keypoints" in name.lower()]
        names = poses or [name for name in names if not name.startswith(_OTHER_TASKS)]
        if chosen := folders.choose_split(names, split, place, problems):
            return place / chosen
        names = [name for name in names if "coco" in name.lower() or "annotations" in name.lower()] or names
        if len(names) > 1 and not split:
            message = f"`{place}` holds several JSON files: {listed(names)}"
            raise failure("dataset-invalid", message, help="pass the one that has the COCO labels")
        if names and not split:
            return place / names[0]
    inner = folders.split_folder(folder, split, problems)
    return coco_file(inner, None, problems, head) if inner else None


def _key(value: Any) -> str:
    """An id, whether it was written as 7, 7.0 or "7"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _row(annotation: dict[str, Any], numbers: dict[str, int]) -> list[float]:
    box, category = annotation.get("bbox"), annotation.get("category_id")
    values = list(map(_number, box)) if isinstance(box, list) else []
    if len(values) != 4 or not all(map(math.isfinite, values)) or min(values[2:]) < 0:
        raise ValueError(f"`bbox` is {str(box)[:60]}, and not x, y, width and height")
    if _key(category) not in numbers:
        raise ValueError(f"`category_id` is {category!r}, which is not among the `categories`")
    x, y, width, height = values
    return [x, y, x + width, y + height, numbers[_key(category)], _number(annotation.get("iscrowd")) > 0]
