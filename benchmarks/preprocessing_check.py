"""How often `check_preprocessing` names exactly the mistakes made: python -m benchmarks.preprocessing_check FOLDER"""

from __future__ import annotations

import argparse
import collections
import importlib
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from ultralytics.data.augment import LetterBox

import trtkit
from trtkit.findings import terminal

tensors = importlib.import_module("tests.support.tensors")
SIDES = (640, 320, 416)


def cases(bgr: np.ndarray, number: int) -> Iterator[tuple[str, Any, set[str]]]:
    """A group, a tensor and the codes that it should get. Libraries, sizes and forms take turns."""
    forms = (
        lambda tensor: tensor,
        lambda tensor: tensor[0],
        lambda tensor: tensor.astype(np.float16),
        lambda tensor: tensor.tobytes(),
        lambda tensor: tensor.astype(np.float16).tobytes(),
    )
    for turn, resizer in enumerate(tensors.RESIZERS, number):
        tensor = tensors.made(bgr, side=SIDES[turn % 3], resizer=resizer, rounding=(round, int)[turn % 2])
        yield "correct", forms[turn % 5](tensor), set()
    for turn, auto in enumerate((False, True), number):
        yield "correct, Ultralytics", forms[turn % 5](tensors.finished(LetterBox(auto=auto)(image=bgr))), set()
    for turn, mistakes in enumerate([*zip(tensors.MISTAKES), *tensors.PAIRS], number):
        resizer, side = list(tensors.RESIZERS)[turn % 7], SIDES[turn // 2 % 3]
        tensor = forms[turn // 3 % 5](tensors.made(bgr, mistakes, turn, side, resizer))
        yield mistakes[0] if len(mistakes) == 1 else "pairs", tensor, tensors.visible(bgr, mistakes, side)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="photographs, such as COCO's")
    parser.add_argument("--every", type=int, default=1, help="use only every Nth")
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.rglob("*.jpg"))
    results: dict[str, list[bool]] = collections.defaultdict(list)
    seconds = []
    for number in range(0, len(paths), arguments.every):
        bgr, other = (cv2.imread(str(paths[index])) for index in (number, number - 1))
        for group, tensor, codes in [
            *cases(bgr, number),
            ("another image", tensors.made(other, side=320), {"input-unrelated"}),
        ]:
            began = time.perf_counter()
            found = tensors.alarms(trtkit.check_preprocessing(bgr, tensor))
            seconds.append(time.perf_counter() - began)
            results[group].append(found == codes)
            if found != codes:
                print(f"{paths[number].name} {bgr.shape}, {group}: {sorted(found)}, not {sorted(codes)}", flush=True)
    print(terminal.table(("tensor", "exact", "of"), [(group, sum(hits), len(hits)) for group, hits in results.items()]))
    print(f"median {statistics.median(seconds):.2f} s a check")


if __name__ == "__main__":
    main()
