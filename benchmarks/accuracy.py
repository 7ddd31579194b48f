"""mAP50-95 of YOLO engines or ONNX models by the scorer of `trtkit evaluate`, beside that of Ultralytics.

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
from trtkit.measure.accuracy import mean_average_precision
from trtkit.vision.detect.scoring import BoxScoring
from trtkit.vision.detect.yolo_labels import label_file, read_boxes
from trtkit.vision.sources import image_files


def images_of(dataset: Path) -> list[Path]:
    return image_files(dataset / "images" / "val2017")


def boxes_in(path: Path, size: tuple[int, int], *, scored: bool = False) -> trtkit.Detections:
    """Ultralytics writes no file for an image without boxes."""
    return read_boxes(path, size, scored=scored) if path.exists() else trtkit.Detections.from_rows(np.zeros((0, 6)))


Pairs = list[tuple[trtkit.Detections, trtkit.Detections]]


def found_and_labelled(model: Path, dataset: Path, images: Sequence[Path] | None = None) -> Pairs:
    """With the thresholds that Ultralytics validates at."""
    pairs = []
    with trtkit.Detector(model, **BoxScoring.settings) as detector:
        for found in detector.stream(images or images_of(dataset), keep_images=True):
            assert found.image is not None
            size, found.image = (found.image.shape[0], found.image.shape[1]), None
            pairs.append((found, boxes_in(label_file(Path(found.source)), size)))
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
        found = [boxes_in(Path(result.save_dir, "labels", f"{path.stem}.txt"), (1, 1), scored=True) for path in images]
        labelled = [boxes_in(label_file(path), (1, 1)) for path in images]
        return float(result.box.map), mean_average_precision(zip(found, labelled, strict=True))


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
