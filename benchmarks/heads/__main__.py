"""Compare `Detector` with Ultralytics' own results for the same ONNX file, detection by detection.

    python -m benchmarks.heads PHOTOS MODEL.onnx[:MODEL.engine]... [--count N]

With an engine, `Detector` runs that, and Ultralytics still runs the ONNX file on the CPU.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

from benchmarks.heads.agreement import Agreement, measure
from trtkit.findings.terminal import table
from trtkit.vision.folders import image_files


def row(name: str, found: Agreement) -> tuple[object, ...]:
    def pixels(errors: list[float]) -> str:
        return f"{np.median(errors):.2f} / {max(errors):.2f}, {np.mean(np.array(errors) <= 1):.1%}" if errors else ""

    ious = np.array(found.mask_ious)
    masks = f"{ious.mean():.4f} / {ious.min():.3f}, {np.mean(ious >= 0.98):.1%}" if len(ious) else ""
    return name, len(found.boxes), found.missing, found.extra, pixels(found.boxes), pixels(found.keypoints), masks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--count", type=int, help="use only the first photos")
    arguments = parser.parse_args()
    photos, rows = image_files(arguments.photos)[: arguments.count], []
    for pair in arguments.models:
        onnx, _, engine = pair.partition(":")
        rows.append(row(Path(engine or onnx).name, measure(Path(onnx), Path(engine or onnx), photos)))
    errors = "median / worst, within 1 px"
    header = "model", "paired", "missing", "extra", f"boxes: {errors}", "keypoints", "mask IoU: mean / worst, >= 0.98"
    print(table(header, rows))


if __name__ == "__main__":
    main()
