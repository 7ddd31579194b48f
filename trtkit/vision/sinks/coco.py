"""`CocoWriter`: detections as a COCO JSON file."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trtkit import files
from trtkit.files import seals
from trtkit.vision.detect import run_lengths, skeleton
from trtkit.vision.detect.result import Detections
from trtkit.vision.sinks.names import Stems, image_file, is_frame
from trtkit.vision.sinks.writer import Writer, size_of


class CocoWriter(Writer):
    """Writes detections as a COCO data set, with a `score` in each annotation. Use it in a `with` block.

    Masks become run lengths, and oriented boxes polygons. A category's id is the class number plus 1. The file appears
    when the writer is closed. If an error or Ctrl-C ends the block, it is written only if a result came from a camera,
    a URL or an array.

    Args:
        path: the JSON file to write. Images are named by their paths from its folder.
        source: what is given to `stream`, which fixes the names of videos that have the same stem.
        frames: the folder in which the file says that video frames are; by default `images`, beside it.
            `FrameWriter` saves them.

    Attributes:
        path: the file.
        count: the number of images so far.

    Raises:
        TrtkitError: `output-unwritable` or `output-overwrites-input` if writing would lose a file.

    Example:
        >>> import trtkit
        >>> from trtkit.examples import scenes
        >>> with trtkit.Detector(scenes.digit_yolo()) as detector, trtkit.CocoWriter("coco.json") as coco:
        ...     for detections in detector.stream([scenes.digit_scene()[0]]):
        ...         coco.write(detections)
        >>> coco.count
        1
    """

    _takes = Detections

    def __init__(self, path: files.PathLike, *, source: Any = (), frames: files.PathLike | None = None) -> None:
        super().__init__(files.check_output(path))
        self._stems = Stems(source)
        self._frames = self._absolute.parent / "images" if frames is None else Path(frames).expanduser().absolute()
        self._names: dict[int, str] = {}
        self._points = self._annotations = 0

    def write(self, result: Detections) -> None:
        """Add one image and its detections.

        Args:
            result: `Detections` that know their image's `size`, as a `Detector`'s do.
        """
        self._check(result)
        height, width = size_of(result)
        annotations = _annotations(result)
        with self._writing(result):
            if not self.count:
                self._open(result.names)
            image = {"id": self.count + 1, **self._origin(result), "width": width, "height": height}
            self._images.write(_item(image, self.count))
            for annotation in annotations:
                ids = {"id": self._annotations + 1, "image_id": image["id"]}
                self._file.write(_item(ids | annotation, self._annotations))
                self._annotations += 1
            self._names.update(zip(result.class_ids.tolist(), result.labels, strict=True))
            self._points = 0 if result.keypoints is None else result.keypoints.shape[1]

    def _open(self, names: Sequence[str]) -> None:
        """Annotations go straight to the file, and images wait in a second one, so that memory stays flat."""
        self._names = dict(enumerate(names))
        self._scratch = self._cleanup.enter_context(files.replacing(self._absolute))
        self._file = self._cleanup.enter_context(self._scratch.open("wb"))
        self._images = self._cleanup.enter_context(tempfile.TemporaryFile(dir=self._scratch.parent))  # noqa: SIM115
        self._file.write(b'{\n  "info": {"description": "Predictions, written by trtkit"},\n  "annotations": [')

    def _origin(self, result: Detections) -> dict[str, Any]:
        frame = self._frames / f"{self._stems.of(result)}.jpg"
        if not is_frame(result):
            return {"file_name": self._relative(image_file(result) or frame)}
        seconds = None if result.seconds is None else round(result.seconds, 6)
        return {"file_name": self._relative(frame), "video": result.source, "frame": result.index, "seconds": seconds}

    def _relative(self, path: Path) -> str:
        real = path.parent.resolve() / path.name
        try:
            return Path(os.path.relpath(real, self._absolute.parent.resolve())).as_posix()
        except ValueError:  # it is on another drive
            return real.as_posix()

    def _finish(self) -> None:
        self._file.write(b'\n  ],\n  "images": [')
        self._images.seek(0)
        shutil.copyfileobj(self._images, self._file)
        self._file.write(b'\n  ],\n  "categories": [')
        for number in range(max(self._names, default=-1) + 1):
            category = {"id": number + 1, "name": self._names.get(number, str(number))}
            self._file.write(_item(category | _pose(self._points), number))
        self._file.write(b"\n  ]")
        self._file.close()
        seals.append(self._scratch, ".json")
        files.check_output(self._absolute)


def _item(value: dict[str, Any], place: int) -> bytes:
    return f"{',' if place else ''}\n    {json.dumps(value)}".encode()


def _pose(points: int) -> dict[str, Any]:
    if points == len(skeleton.NAMES):
        return {"keypoints": skeleton.NAMES, "skeleton": np.add(skeleton.LIMBS, 1).tolist()}
    return {"keypoints": [str(number) for number in range(points)], "skeleton": []} if points else {}


def _annotations(found: Detections) -> list[dict[str, Any]]:
    boxes = found.boxes.astype(np.float64)
    boxes[:, 2:] -= boxes[:, :2]
    columns = {
        "category_id": (found.class_ids + 1).tolist(),
        "bbox": _rounded(boxes),
        "score": _rounded(found.scores, 5),
        "area": _rounded(boxes[:, 2] * boxes[:, 3]),
        "iscrowd": [0] * len(found),
    }
    if found.masks is not None:
        masks, size = run_lengths.from_masks(found.masks), list(map(int, found.masks.size))
        columns["segmentation"] = [{"size": size, "counts": rle["counts"].decode()} for rle in masks]
        columns["area"] = found.masks.areas.tolist()
    elif found.oriented is not None:
        columns["segmentation"] = _rounded(np.reshape(found.polygons or (), (-1, 1, 8)))
        columns["area"] = _rounded(found.oriented[:, 2] * found.oriented[:, 3])
    if found.keypoints is not None:
        seen = skeleton.visible(found.keypoints)
        columns["keypoints"] = [
            [value for place, shown in zip(places, flags, strict=True) for value in (*place, 2 * shown)]
            for places, flags in zip(_rounded(found.keypoints[..., :2]), seen.tolist(), strict=True)
        ]
        columns["num_keypoints"] = seen.sum(axis=1).tolist()
        columns["keypoint_scores"] = _rounded(found.keypoints[..., 2], 4)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _rounded(array: np.ndarray, digits: int = 2) -> list[Any]:
    """JSON has no NaN and no infinity."""
    return np.nan_to_num(array.astype(np.float64), posinf=0, neginf=0).round(digits).tolist()
