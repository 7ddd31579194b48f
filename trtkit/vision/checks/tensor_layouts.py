"""Load a tensor or a raw dump, and list the sizes and memory layouts in which it could hold an image."""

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
from trtkit.findings.terminal import plural
from trtkit.vision.checks.input_spec import InputSpec

DTYPES = ("float32", "float16", "uint8", "float64")
_NOT_A_DUMP = re.compile(
    rb"\x89PNG\r\n|\xff\xd8\xff...(JFIF|Exif)|(?P<text>(?=.*\d[\s,;]+-?\d)[-+.\d\seE,;\[\]]+\Z)", re.DOTALL
)
_ORIENTATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mirrored left to right": lambda pixels: pixels[:, ::-1],
    "upside down": lambda pixels: pixels[::-1],
    "transposed, with rows for columns": lambda pixels: pixels.swapaxes(0, 1),
    "rotated 90 degrees clockwise": np.rot90,
    "rotated 90 degrees anticlockwise": lambda pixels: np.rot90(pixels, -1),
    "rotated 180 degrees": lambda pixels: pixels[::-1, ::-1],
}


@dataclass(frozen=True, eq=False)
class TensorLayout:
    """`flat` holds one image's values in memory order, interpreted at `size` in `order`: "nchw" or "nhwc".

    `declared` is the order that the tensor's shape states, if it has a shape. `orientation` names a flip or rotation.
    """

    flat: np.ndarray
    size: tuple[int, int]
    order: str
    declared: str = ""
    orientation: str = ""

    @property
    def depth(self) -> int:
        return self.flat.size // math.prod(self.size)

    def to_hwc(self, order: str) -> np.ndarray:
        """As height x width x channels."""
        if order == "nhwc":
            return self.flat.reshape(*self.size, -1)
        return self.flat.reshape(-1, *self.size).transpose(1, 2, 0)

    def upright(self) -> np.ndarray:
        pixels = self.to_hwc(self.order)[..., :3]
        return _ORIENTATIONS[self.orientation](pixels) if self.orientation else pixels


def candidates(tensor: Any, expected: InputSpec, image_size: tuple[int, int], dtype: str | None) -> list[TensorLayout]:
    """The possible layouts without a flip or rotation, likeliest first."""
    if dtype is not None and dtype not in DTYPES:
        raise failure("invalid-argument", f"dtype must be one of {', '.join(DTYPES)}, not {dtype!r}")
    content = load(tensor)
    if isinstance(content, np.ndarray) and sum(extent > 1 for extent in content.shape) > 1:
        return _from_shape(content, expected)
    flat = content.ravel() if isinstance(content, np.ndarray) else _from_bytes(content, dtype)
    layouts = [
        TensorLayout(flat[: expected.depth * math.prod(size)], size, order)
        for size in _sizes(flat.size, expected, image_size)
        for order in _orders(expected.layout, expected.depth)
    ]
    if not layouts:
        amount = f"{flat.size:,} values"
        if isinstance(content, bytes):
            amount = f"{len(content):,} bytes, read as {flat.dtype.name},"
        image = f"an image of {plural(expected.depth, 'channel')} and {expected.size or 'a usual size'}"
        advice = "give its `size` and `dtype`, and check that the whole buffer was written: count bytes, not values"
        raise failure("invalid-argument", f"{amount} do not make {image}", help=advice)
    return layouts


def reoriented(layouts: list[TensorLayout]) -> Iterator[TensorLayout]:
    return (replace(layout, orientation=name) for layout in layouts for name in _ORIENTATIONS)


def load(tensor: Any) -> np.ndarray | bytes:
    """An array of numbers on the host, or the bytes of a raw dump."""
    if isinstance(tensor, str | os.PathLike):
        tensor = files.readable(tensor, "file-unreadable").read_bytes()
    if isinstance(tensor, bytes | bytearray | memoryview):
        content = bytes(tensor)
        if not content.startswith((b"\x93NUMPY", b"PK\x03\x04")):
            return content
        tensor = _load_numpy(content)
    if hasattr(tensor, "detach"):  # torch
        tensor = tensor.detach().cpu()
        tensor = tensor.float() if "bfloat16" in str(tensor.dtype) else tensor
    array = to_host(tensor)
    if array.dtype.kind not in "fiu" and array.dtype.name != "bfloat16":
        message = f"an array of numbers is needed, not {type(tensor).__name__} of {array.dtype}"
        raise failure("invalid-argument", message)
    return array


def _load_numpy(content: bytes) -> np.ndarray:
    try:
        loaded = np.load(io.BytesIO(content), allow_pickle=False)
        (array,) = [loaded] if isinstance(loaded, np.ndarray) else loaded.values()
        return np.asarray(array)
    except Exception as problem:  # NumPy, zipfile and zlib each raise their own
        message = "the file is damaged, or holds something other than one NumPy array"
        raise failure("file-unreadable", message, evidence=str(problem), help="save it with numpy.save") from None


def _orders(first: str, depth: int) -> list[str]:
    return [first] if depth == 1 else [first, "nhwc" if first == "nchw" else "nchw"]


def _from_shape(array: np.ndarray, expected: InputSpec) -> list[TensorLayout]:
    shape = array.shape
    while array.ndim > 3 and array.size:
        array = array[0]
    if array.ndim == 2:
        array = array[None] if expected.layout == "nchw" else array[..., None]
    depths = {"nchw": array.shape[0], "nhwc": array.shape[-1]}
    declared = next((layout for layout in _orders(expected.layout, 3) if depths[layout] in (1, 3, 4)), None)
    if declared is None or not array.size:
        advice = "give (1, 3, height, width) or (1, height, width, 3), with or without the first axis"
        raise failure("invalid-argument", f"a tensor of shape {shape} is not an image", help=advice)
    height, width = array.shape[1:] if declared == "nchw" else array.shape[:2]
    if depths[declared] == 1 and expected.depth > 1 and max(height, width) > 50 * min(height, width):
        advice = "give the model's input, not its output"
        raise failure("invalid-argument", f"a tensor of shape {shape} is not an image", help=advice)
    flat = array.ravel()
    return [TensorLayout(flat, (height, width), order, declared) for order in _orders(declared, depths[declared])]


def _from_bytes(content: bytes, dtype: str | None) -> np.ndarray:
    """Empty if the length is not a multiple of the type's size."""
    if dtype is None and (match := _NOT_A_DUMP.match(content[:4096])):
        message = f"the tensor is {'text' if match['text'] else 'an image file'}, not the bytes of a buffer"
        raise failure("file-unreadable", message, help="write the buffer itself, with fwrite, tofile or numpy.save")
    kind = np.dtype(dtype or _guess_dtype(content))
    return np.frombuffer(b"" if len(content) % kind.itemsize else content, kind)


def _guess_dtype(content: bytes) -> str:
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


def _sizes(count: int, expected: InputSpec, image_size: tuple[int, int]) -> list[tuple[int, int]]:
    """The sizes that hold `count` values: a square, then those nearest to the image's proportions."""
    if not count or count % expected.depth:
        return []
    area = count // expected.depth
    if expected.size:
        return [] if area % math.prod(expected.size) else [expected.size]
    sides = [side for side in range(1, math.isqrt(area) + 1) if area % side == 0]
    pairs = {pair for side in sides for pair in ((side, area // side), (area // side, side))}
    usual = [(h, w) for h, w in pairs if h == w or (h, w) == image_size or (h % 8 == 0 and w % 8 == 0)]
    ratio = image_size[0] / image_size[1]
    usual.sort(key=lambda size: (size[0] != size[1], max(size) % 32 != 0, abs(math.log(size[0] / size[1] / ratio))))
    return usual[:8]
