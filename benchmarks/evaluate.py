"""The peak memory of `trtkit evaluate` as a data set grows, on Linux.

python -m benchmarks.evaluate DATASET MODEL... [--copies N...]
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from trtkit.vision.folders import image_suffixes

# A child's ru_maxrss starts from its parent's, so the peak is read from /proc.
_CHILD = """
import re, sys, trtkit
result = trtkit.evaluate(sys.argv[2:], sys.argv[1])
print(result.images, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def peak_mebibytes(models: Sequence[Path], dataset: Path, copies: int) -> tuple[int, float]:
    """The number of images and the peak RSS, for a folder in which each image and label is linked `copies` times."""
    repeated = {".txt", *image_suffixes()}
    with tempfile.TemporaryDirectory() as folder:
        for path in filter(Path.is_file, dataset.rglob("*")):
            link = Path(folder, path.relative_to(dataset))
            link.parent.mkdir(parents=True, exist_ok=True)
            names = [f"{copy}-{path.name}" for copy in range(copies)] if path.suffix in repeated else [path.name]
            for name in names:
                link.with_name(name).symlink_to(path.absolute())
        words = [sys.executable, "-c", _CHILD, folder, *map(os.fspath, models)]
        images, kibibytes = map(int, subprocess.check_output(words, text=True).split())
    return images, kibibytes / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="a folder of YOLO labels, of class folders, or of images and masks")
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 10], metavar="N", help="of each image")
    arguments = parser.parse_args()
    for copies in arguments.copies:
        started = time.perf_counter()
        images, peak = peak_mebibytes(arguments.models, arguments.dataset, copies)
        print(f"{images:,} images: {peak:.0f} MiB, {time.perf_counter() - started:.0f} s", flush=True)


if __name__ == "__main__":
    main()
