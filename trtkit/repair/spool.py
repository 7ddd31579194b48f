"""Feeds kept in temporary files, so that calibration needs memory for only one at a time."""

from __future__ import annotations

import pickle
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from trtkit.files import space
from trtkit.graph.reference import Feeds


class Spool:
    """It pickles as its folder's name, so a child process can read it. The files go when the original object does."""

    def __init__(self, feeds: Iterable[Feeds]) -> None:
        self._count = 0
        with space.diagnosed():
            self._folder = Path(tempfile.mkdtemp(prefix="trtkit-"))
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
            for feed in feeds:
                packed = {name: (_packed(array), array.dtype) for name, array in feed.items()}
                (self._folder / str(self._count)).write_bytes(pickle.dumps(packed))
                self._count += 1

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Feeds:
        packed = pickle.loads((self._folder / str(index)).read_bytes())
        return {name: _unpacked(array, dtype) for name, (array, dtype) in packed.items()}

    def __iter__(self) -> Iterator[Feeds]:
        return map(self.__getitem__, range(self._count))


def _packed(array: np.ndarray) -> np.ndarray:
    """Pixels that were only scaled to 0..1 are stored as the bytes that they came from."""
    if array.dtype.kind != "f" or not (array.size and array.min() >= 0 and array.max() <= 1):
        return array
    pixels = np.rint(array * np.float32(255)).astype(np.uint8)
    return pixels if np.array_equal(_unpacked(pixels, array.dtype), array) else array


def _unpacked(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return array if array.dtype == dtype else (array / np.float32(255)).astype(dtype, copy=False)
