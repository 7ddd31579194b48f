"""`YoloWriter`: detections as a data set in Ultralytics' formats."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from trtkit import files
from trtkit.files import guard
from trtkit.files.ledger import Ledger
from trtkit.findings import notices, warning
from trtkit.findings.terminal import plural
from trtkit.vision.detect import skeleton
from trtkit.vision.detect.result import Detections
from trtkit.vision.sinks.names import Stems, image_file
from trtkit.vision.sinks.writer import Writer, size_of

_CONFIG = "data.yaml"
_CORNERS = [[0, 1], [2, 1], [2, 3], [0, 3]]


class YoloWriter(Writer):
    """Writes detections as a data set that Ultralytics and `evaluate` read. Use it in a `with` block.

    `labels` gets a text file for each image, with boxes, outlines, poses or oriented boxes, and no scores. `images`
    gets a link to each image file, and `data.yaml` the class names. `FrameWriter` saves the frames of a video.

    Args:
        folder: the data set's folder.
        source: what is given to `stream`. Then only the names that it needs have to be free. Otherwise any label
            file that trtkit did not write, or that was edited, is refused.

    Attributes:
        path: the folder.
        count: the number of label files so far.

    Raises:
        TrtkitError: `output-unwritable` or `output-overwrites-input` if writing would lose a file.

    Example:
        >>> import trtkit
        >>> from trtkit.examples import scenes
        >>> with trtkit.Detector(scenes.digit_yolo()) as detector, trtkit.YoloWriter("set") as yolo:
        ...     labels = yolo.write(detector(scenes.digit_scene()[0]))
        >>> len(labels.read_text().splitlines())
        4
    """

    _takes = Detections

    def __init__(self, folder: files.PathLike, *, source: Any = ()) -> None:
        super().__init__(files.check_folder(folder))
        self._stems, self._ledger = Stems(source), Ledger(self._absolute)
        self._classes, self._earlier_config = 0, self._ledger.replaceable.get(_CONFIG)
        self._links = {Path(name).stem: name for name in self._ledger.replaceable if name.startswith("images/")}
        self._ledger.check(_CONFIG)
        files.check_folder(self.path / "labels")
        for image, stem in self._stems.planned_images():
            self._ledger.check(f"labels/{stem}.txt")
            if name := self._link_name(image, stem):
                self._ledger.check(name)
        for path in sorted(self.path.glob("labels/*.txt")):
            if not self._stems.knows_source or self._stems.may_be_frame(path.stem):
                self._ledger.check(f"labels/{path.name}")

    def write(self, result: Detections) -> Path:
        """Write one image's labels. With no detections the file is empty.

        Args:
            result: `Detections` that know their image's `size`, as a `Detector`'s do.

        Returns:
            The label file.
        """
        self._check(result)
        text = _lines(result, size_of(result))
        with self._writing(result):
            self._describe(result)
            stem = self._stems.of(result)
            self._ledger.write(f"labels/{stem}.txt", text)
            if image := image_file(result):
                self._link(image, stem)
        return self.path / "labels" / f"{stem}.txt"

    def _link_name(self, image: Path, stem: str) -> str:
        """Nothing if the image is in its place already."""
        name = f"images/{stem}{image.suffix}"
        return "" if os.path.realpath(self._absolute / name) == os.path.realpath(image) else name

    def _link(self, image: Path, stem: str) -> None:
        if name := self._link_name(image, stem):
            self._ledger.link(name, image)
        other = self._links.get(stem)  # a.jpg of an earlier run would take the labels of a.png
        if other and Path(other).suffix != image.suffix and not guard.input_at(self._absolute / other, [image]):
            self._ledger.remove(other)

    def _describe(self, result: Detections) -> None:
        """Write `data.yaml` at the first result, and again when a model without names gives a higher class."""
        classes = max(len(result.names), result.class_ids.max(initial=0) + 1)
        if classes <= self._classes:
            return
        import yaml

        names = {
            number: str(result.names[number] if number < len(result.names) else number) for number in range(classes)
        }
        keys: dict[str, Any] = {"train": "images", "val": "images"}
        if result.keypoints is not None:
            keys["kpt_shape"] = [result.keypoints.shape[1], 3]
            if result.keypoints.shape[1] == len(skeleton.NAMES):
                keys["flip_idx"] = list(skeleton.MIRRORED)
        text = f"# Predicted {_kind(result)}, written by trtkit\n"
        text += yaml.safe_dump(keys, sort_keys=False, default_flow_style=None if len(keys) > 2 else False)
        text += yaml.safe_dump({"names": names}, allow_unicode=True)
        self._ledger.write(_CONFIG, text, again=True)
        self._classes = classes

    def _finish(self) -> None:
        stale = [name for name in self._ledger.replaceable if name.startswith("labels/")]
        if stale and self._ledger.replaceable[_CONFIG] != self._earlier_config:
            message = f"`{self.path}` also holds {plural(len(stale), 'label file')} for other classes or another head"
            advice = "they are from an earlier run: delete the folder and run again, or use one for each model"
            notices.notice(warning("output-mixed", message, evidence=stale[0], help=advice))


def _kind(found: Detections) -> str:
    parts = {"poses": found.keypoints, "outlines": found.masks, "oriented boxes": found.oriented}
    return next((name for name, part in parts.items() if part is not None), "boxes")


def _lines(found: Detections, size: tuple[int, int]) -> str:
    """Ultralytics drops an image that has a point outside it, so every point is moved inside."""

    def fractions(points: np.ndarray) -> np.ndarray:
        return np.nan_to_num(points / size[::-1]).clip(0, 1)

    corners = fractions(found.boxes.reshape(-1, 2, 2))
    rows: Any = np.hstack([corners.mean(axis=1), np.ptp(corners, axis=1)])
    if found.keypoints is not None:
        places = found.keypoints[..., :2]
        seen = skeleton.visible(found.keypoints) & ((places >= 0) & (places <= size[::-1])).all(axis=2)
        points = np.dstack([fractions(places), np.full(seen.shape, 2)]) * seen[..., None]
        rows = np.hstack([rows, points.reshape(len(found), 3 * seen.shape[1])])
    elif found.masks is not None:  # an outline goes through the centres of pixels, and needs three points
        pairs = zip(found.polygons or (), found.boxes, strict=True)
        rows = [fractions(points + 0.5 if len(points) > 2 else box[_CORNERS]) for points, box in pairs]
    elif found.oriented is not None:
        rows = [fractions(points) for points in found.polygons or ()]
    return "".join(
        f"{number} {' '.join(f'{value:.6f}'.rstrip('0').rstrip('.') for value in row.ravel().tolist())}\n"
        for number, row in zip(found.class_ids.tolist(), rows, strict=True)
    )
