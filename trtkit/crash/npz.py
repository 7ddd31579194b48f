"""Named arrays in a `.npz` file that any NumPy reads."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from trtkit import files


def save(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Types that NumPy itself lacks, such as bfloat16, are widened. Unlike `numpy.savez`, this takes any name."""
    with files.replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, array in arrays.items():
            plain = array if array.dtype.isbuiltin != 2 else array.astype(np.float32)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, np.asarray(plain), allow_pickle=False)


def load(path: Path) -> dict[str, np.ndarray]:
    with np.load(path, allow_pickle=False) as content:
        return dict(content)
