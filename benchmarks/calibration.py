"""The peak memory of INT8 calibration on large photos, with all child processes.

python -m benchmarks.calibration PHOTOS MODEL... [--counts N...]
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from PIL import Image

_SIZE = (4000, 3000)
_DISTINCT = 8


def peak_megabytes(*words: object) -> float:
    """The largest sum of resident memory over a trtkit command and its children, sampled every 20 ms."""
    process, peak = psutil.Popen([sys.executable, "-m", "trtkit", *map(str, words)], stdout=subprocess.PIPE), 0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):  # a child ended meanwhile
            peak = max(peak, sum(item.memory_info().rss for item in (process, *process.children(recursive=True))))
        time.sleep(0.02)
    if process.returncode:
        sys.exit(process.stdout.read().decode())
    return peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "photos", type=Path, help=f"a folder of JPEG photos, of which {_DISTINCT} are enlarged to 12 MP"
    )
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--counts", type=int, nargs="+", default=[20, 200], metavar="N")
    arguments = parser.parse_args()
    for model, count in itertools.product(arguments.models, arguments.counts):
        with tempfile.TemporaryDirectory() as name:
            (folder := Path(name, "photos")).mkdir()
            for number, path in enumerate(sorted(arguments.photos.glob("*.jpg"))[:_DISTINCT]):
                Image.open(path).resize(_SIZE).save(folder / f"{number}.jpg")
            for number in range(_DISTINCT, count):
                (folder / f"{number}.jpg").hardlink_to(folder / f"{number % _DISTINCT}.jpg")
            peak = peak_megabytes(
                "fix", model, "-o", Path(name, "int8.onnx"), "--precision", "int8", "--images", folder
            )
            print(f"{model.name}, {count} photos: {peak:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
