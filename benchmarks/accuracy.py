"""mAP50-95 of YOLO engines or ONNX models on a data set in YOLO format.

python -m benchmarks.accuracy DATASET MODEL... [--ultralytics] [--skip N]
"""

from __future__ import annotations

import argparse
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import trtkit
from trtkit.files import read_text
from trtkit.findings import failure
from trtkit.measure.accuracy import mean_average_precision
from trtkit.vision.sources import image_files


def images_of(dataset: Path) -> list[Path]:
    return image_files(dataset / "images" / "val2017")


def yolo_labels(path: Path, size: tuple[int, int]) -> trtkit.Detections:
    """The boxes in a YOLO label file, for an image of `size`: height and width.

    Each line has a class, then centre and size as fractions of the image, and perhaps a score.
    """
    lines = read_text(path).splitlines() if path.exists() and path.stat().st_size else []  # an empty scene has none
    rows = [line.split() for line in lines if line.strip()]
    try:
        table = np.array([[*row, "1"] if len(row) == 5 else row for row in rows], np.float32).reshape(len(rows), 6)
    except ValueError:
        raise failure("file-unreadable", f"`{path.name}` does not have five or six numbers on each line") from None
    centres, halves = table[:, 1:3], table[:, 3:5] / 2
    boxes = np.hstack([centres - halves, centres + halves]) * np.array(size[::-1] * 2, np.float32)
    return trtkit.Detections(boxes, table[:, 5], table[:, 0].astype(np.int64))


Pairs = list[tuple[trtkit.Detections, trtkit.Detections]]


def found_and_labelled(model: Path, dataset: Path, images: Sequence[Path] | None = None) -> Pairs:
    """With the thresholds that Ultralytics validates at."""
    pairs = []
    with trtkit.Detector(model, confidence=0.001, iou=0.7, multi_label=True) as detector:
        for found in detector.stream(images or images_of(dataset), keep_images=True):
            assert found.image is not None
            size, found.image = (found.image.shape[0], found.image.shape[1]), None
            pairs.append((found, yolo_labels(dataset / "labels" / "val2017" / f"{Path(found.source).stem}.txt", size)))
    return pairs


def trtkit_map(model: Path, dataset: Path, images: Sequence[Path] | None = None) -> float:
    return mean_average_precision(found_and_labelled(model, dataset, images))


def without_lone_classes(pairs: Pairs) -> Pairs:
    """Drop the classes that have one labelled box. There, two nearly tied scores that swap halve the class's AP."""
    counts = np.bincount(np.concatenate([truth.class_ids for _, truth in pairs]))
    kept = [counts[truth.class_ids] > 1 for _, truth in pairs]
    return [
        (found, trtkit.Detections(truth.boxes[keep], truth.scores[keep], truth.class_ids[keep]))
        for (found, truth), keep in zip(pairs, kept, strict=True)
    ]


def ultralytics_map(model: Path, dataset: Path, images: Sequence[Path] | None = None) -> tuple[float, float]:
    """Ultralytics' validation, as Ultralytics scores it and as trtkit scores the same boxes."""
    from ultralytics import YOLO

    images = images or images_of(dataset)
    with tempfile.TemporaryDirectory() as folder:  # Ultralytics writes a cache into the data set
        copy = Path(folder) / "data"
        for path in (dataset / "data.yaml", *images, *dataset.glob("labels/val2017/*")):
            (copy / path.relative_to(dataset)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy / path.relative_to(dataset))
        settings = {"batch": 1, "workers": 0, "plots": False, "verbose": False, "project": folder, "device": "cpu"}
        result = YOLO(str(model), task="detect").val(
            data=str(copy / "data.yaml"), save_txt=True, save_conf=True, **settings
        )
        folders = (Path(result.save_dir) / "labels", dataset / "labels" / "val2017")
        boxes = [[yolo_labels(labels / f"{path.stem}.txt", (1, 1)) for path in images] for labels in folders]
        return float(result.box.map), mean_average_precision(zip(*boxes, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="holds data.yaml, images/val2017 and labels/val2017")
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--ultralytics", action="store_true", help="also validate each ONNX file with Ultralytics")
    parser.add_argument("--skip", type=int, default=0, metavar="N", help="leave out the first N images")
    arguments = parser.parse_args()
    images = images_of(arguments.dataset)[arguments.skip :]
    for model in arguments.models:
        pairs = found_and_labelled(model, arguments.dataset, images)
        whole, steady = map(mean_average_precision, (pairs, without_lone_classes(pairs)))
        print(f"{model.name}: trtkit {whole:.4f}; {steady:.4f} over the classes with more than one labelled box")
        if arguments.ultralytics and model.suffix == ".onnx":
            own, alike = ultralytics_map(model, arguments.dataset, images)
            print(f"{model.name}: Ultralytics {alike:.4f} scored the same way, {own:.4f} by its own scorer")


if __name__ == "__main__":
    main()
