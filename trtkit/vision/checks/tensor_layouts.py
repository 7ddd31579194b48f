"""The ways in which a tensor or a dump of bytes can be read as a picture."""

from __future__ import annotations

import io
import math
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trtkit import files
from trtkit.cuda.arrays import to_host
from trtkit.findings import failure
from trtkit.vision.checks.recipe import Recipe

DTYPES = ("float32", "float16", "uint8", "float64")
_FOREIGN = re.compile(
    rb"\x89PNG\r\n|\xff\xd8\xff...(JFIF|Exif)|(?P<text>(?=.*\d[\s,;]+-?\d)[-+.\d\seE,;\[\]]+\Z)", re.DOTALL
)
_TURNS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mirrored left to right": lambda pixels: pixels[:, ::-1],
    "upside down": lambda pixels: pixels[::-1],
    "transposed, with rows for columns": lambda pixels: pixels.swapaxes(0, 1),
    "turned a quarter clockwise": np.rot90,
    "turned a quarter anticlockwise": lambda pixels: np.rot90(pixels, -1),
    "turned by half": lambda pixels: pixels[::-1, ::-1],
}


@dataclass(frozen=True, eq=False)
class Reading:
    """`flat` holds the values of one image in the order of memory, which is read as `layout` at `size`.

    `declared` is the layout that the tensor's shape states, if it has a shape; `turn` says how the picture lies.
    """

    flat: np.ndarray
    size: tuple[int, int]
    layout: str
    declared: str = ""
    turn: str = ""

    @property
    def depth(self) -> int:
        return self.flat.size // math.prod(self.size)

    def arranged(self, layout: str) -> np.ndarray:
        """As height x width x channels."""
        if layout == "nhwc":
            return self.flat.reshape(*self.size, -1)
        return self.flat.reshape(-1, *self.size).transpose(1, 2, 0)

    def upright(self) -> np.ndarray:
        pixels = self.arranged(self.layout)[..., :3]
        return _TURNS[self.turn](pixels) if self.turn else pixels


def read(tensor: Any, expected: Recipe, image_size: tuple[int, int], dtype: str | None) -> list[Reading]:
    """The upright readings, likeliest first."""
    if dtype is not None and dtype not in DTYPES:
        raise failure("invalid-argument", f"dtype must be one of {', '.join(DTYPES)}, not {dtype!r}")
    content = load(tensor)
    if isinstance(content, np.ndarray) and sum(extent > 1 for extent in content.shape) > 1:
        return _shaped(content, expected)
    flat = content.ravel() if isinstance(content, np.ndarray) else _decoded(content, dtype)
    readings = [
        Reading(flat[: expected.depth * math.prod(size)], size, layout)
        for size in _sizes(flat.size, expected, image_size)
        for layout in _both(expected.layout, expected.depth)
    ]
    if not readings:
        amount = f"{flat.size:,} values"
        if isinstance(content, bytes):
            amount = f"{len(content):,} bytes, read as {flat.dtype.name},"
        raise failure(
            "invalid-argument",
            f"{amount} do not make an image of {expected.depth} channels and " + str(expected.size or "a usual size"),
            help="give its `size` and `dtype`, and check that the whole buffer was written: count bytes, not values",
        )
    return readings


def turned(readings: list[Reading]) -> Iterator[Reading]:
    return (replace(reading, turn=turn) for reading in readings for turn in _TURNS)


def load(tensor: Any) -> np.ndarray | bytes:
    """An array of numbers on the host, or the bytes of a raw dump."""
    if isinstance(tensor, str | os.PathLike):
        tensor = files.readable(tensor, "file-unreadable").read_bytes()
    if isinstance(tensor, bytes | bytearray | memoryview):
        content = bytes(tensor)
        if not content.startswith((b"\x93NUMPY", b"PK\x03\x04")):
            return content
        tensor = _unpacked(content)
    if hasattr(tensor, "detach"):  # torch
        tensor = tensor.detach().cpu()
        tensor = tensor.float() if "bfloat16" in str(tensor.dtype) else tensor
    array = to_host(tensor)
    if array.dtype.kind not in "fiu" and array.dtype.name != "bfloat16":
        raise failure(
            "invalid-argument", f"an array of numbers is needed, not {type(tensor).__name__} of {array.dtype}"
        )
    return array


def _unpacked(content: bytes) -> np.ndarray:
    try:
        loaded = np.load(io.BytesIO(content), allow_pickle=False)
        (array,) = [loaded] if isinstance(loaded, np.ndarray) else loaded.values()
        return np.asarray(array)
    except Exception as problem:  # NumPy, zipfile and zlib each raise their own
        message = "the file is damaged, or holds something other than one NumPy array"
        raise failure("file-unreadable", message, evidence=str(problem), help="save it with numpy.save") from None


def _both(first: str, depth: int) -> list[str]:
    return [first] if depth == 1 else [first, "nhwc" if first == "nchw" else "nchw"]


def _shaped(array: np.ndarray, expected: Recipe) -> list[Reading]:
    shape = array.shape
    while array.ndim > 3 and array.size:
        array = array[0]
    if array.ndim == 2:
        array = array[None] if expected.layout == "nchw" else array[..., None]
    depths = {"nchw": array.shape[0], "nhwc": array.shape[-1]}
    declared = next((layout for layout in _both(expected.layout, 3) if depths[layout] in (1, 3, 4)), None)
    if declared is None or not array.size:
        advice = "give (1, 3, height, width) or (1, height, width, 3), with or without the first axis"
        raise failure("invalid-argument", f"a tensor of shape {shape} is not an image", help=advice)
    height, width = array.shape[1:] if declared == "nchw" else array.shape[:2]
    if depths[declared] == 1 < expected.depth and max(height, width) > 50 * min(height, width):
        advice = "give the model's input, not its output"
        raise failure("invalid-argument", f"a tensor of shape {shape} is not an image", help=advice)
    flat = array.ravel()
    return [Reading(flat, (height, width), layout, declared) for layout in _both(declared, depths[declared])]


def _decoded(content: bytes, dtype: str | None) -> np.ndarray:
    """Empty if the bytes are no whole number of values."""
    if dtype is None and (foreign := _FOREIGN.match(content[:4096])):
        message = f"the tensor is {'text' if foreign['text'] else 'an image file'}, not the bytes of a buffer"
        raise failure("file-unreadable", message, help="write the buffer itself, with fwrite, tofile or numpy.save")
    kind = np.dtype(dtype or _dtype_of(content))
    return np.frombuffer(b"" if len(content) % kind.itemsize else content, kind)


def _dtype_of(content: bytes) -> str:
    """Neighbouring values are alike, and the bytes of one float are not: so bytes recur at the type's width."""
    words = np.frombuffer(content, np.uint8, len(content) // 8 * 8).reshape(-1, 8)
    words = words[(words != words[:, :1]).any(axis=1)]  # eight equal bytes suit every type
    if len(words) < 8:
        return "uint8" if any(content) else "float32"
    counts = np.stack([np.bincount(column >> 4, minlength=16) for column in words.T]) / len(words)
    for name in ("uint8", "float16", "float32"):
        width = np.dtype(name).itemsize
        if np.abs(counts - np.roll(counts, width, axis=0)).sum(axis=1).max() < 0.5 + 4 / math.sqrt(len(words)):
            return name
    return "float64"


def _sizes(count: int, expected: Recipe, image_size: tuple[int, int]) -> list[tuple[int, int]]:
    """The sizes that hold `count` values: a square, then those nearest to the image's proportions."""
    if not count or count % expected.depth:
        return []
    area = count // expected.depth
    if expected.size:
        return [expected.size] * (area % math.prod(expected.size) == 0)
    sides = [side for side in range(1, math.isqrt(area) + 1) if area % side == 0]
    pairs = {pair for side in sides for pair in ((side, area // side), (area // side, side))}
    usual = [(h, w) for h, w in pairs if h == w or (h, w) == image_size or h % 8 == w % 8 == 0]
    ratio = image_size[0] / image_size[1]
    usual.sort(key=lambda size: (size[0] != size[1], max(size) % 32 != 0, abs(math.log(size[0] / size[1] / ratio))))
    return usual[:8]
