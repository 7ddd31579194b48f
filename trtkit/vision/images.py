"""Image loading: files, PIL images, and host or device arrays, viewed as 8-bit BGR without copying."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from trtkit import files
from trtkit.cuda.arrays import DeviceView, as_array, to_host
from trtkit.findings import failure

_LITTLE_ENDIAN = "<" + ("=" if sys.byteorder == "little" else "")


@dataclass(slots=True)
class Frame:
    """An image, and the memory layout of its 8-bit samples.

    The blue sample of pixel (y, x) is `offset + y * strides[0] + x * strides[1]` bytes from the array's first item;
    green and red follow at steps of `strides[2]`. That covers grey, RGB, alpha, 16-bit and cropped images alike.
    """

    array: np.ndarray | DeviceView
    rgb: bool = False
    source: str = ""
    index: int = 0

    @property
    def size(self) -> tuple[int, int]:
        """Height and width."""
        return self.array.shape[0], self.array.shape[1]

    def layout(self) -> tuple[int, tuple[int, int, int]]:
        """The offset and the strides."""
        array = self.array
        offset = int(array.dtype.itemsize == 2 and array.dtype.byteorder in _LITTLE_ENDIAN)  # the high byte
        step = array.strides[2] if len(array.shape) == 3 and array.shape[2] > 2 else 0
        if self.rgb:
            offset, step = offset + 2 * step, -step
        return offset, (array.strides[0], array.strides[1], step)

    def bgr(self) -> np.ndarray:
        """The image on the host, as height x width x 3 bytes; a view where possible."""
        pixels = np.atleast_3d(to_host(self.array))
        if pixels.dtype.itemsize == 2:
            pixels = (pixels >> 8).astype(np.uint8)
        if pixels.shape[2] < 3:
            return np.broadcast_to(pixels[..., :1], (*self.size, 3))
        return pixels[..., 2::-1] if self.rgb else pixels[..., :3]


def as_frame(image: Any, channels: str = "bgr") -> Frame:
    """`channels` is the order in arrays; files and PIL images know their own."""
    if not isinstance(image, np.ndarray):
        if isinstance(image, Frame):
            return image
        if isinstance(image, str | os.PathLike):
            return Frame(_decode(Path(image)), rgb=True, source=os.fspath(image))
        if isinstance(image, Image.Image):
            return Frame(_pixels(image), rgb=True)
        if image is None:
            advice = "cv2.imread returns None for a path it cannot read; pass the path itself"
            raise failure("image-invalid", "the image is None", help=advice)
    array = as_array(image)
    shape = array.shape
    if len(shape) not in (2, 3) or 0 in shape or (len(shape) == 3 and shape[2] > 4):
        advice = "give height x width, or height x width x channels"
        if len(shape) == 4:
            advice = "pass several images to `batch` or `stream`"
        elif len(shape) == 3 and shape[0] in (1, 3, 4):
            advice = "put the channels last: transpose(1, 2, 0)"
        raise failure("image-invalid", f"an array of shape {shape} is not an image", help=advice)
    if array.dtype.kind != "u" or array.dtype.itemsize > 2:
        advice = "give uint8 or uint16 pixels; scaling and normalising are done for you"
        raise failure("image-invalid", f"the image is {array.dtype.name}, whose range is unknown", help=advice)
    return Frame(array, channels == "rgb")


def read_image(path: files.PathLike) -> np.ndarray:
    """An image file as upright 8-bit BGR, the form that `cv2.imread` gives."""
    return np.array(as_frame(path).bgr(), order="C")


def _decode(path: Path) -> np.ndarray:
    path = files.readable(path, "image-invalid")
    try:
        with Image.open(path) as image:
            return _pixels(image)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as problem:
        raise failure(
            "image-invalid", f"`{path.name}` cannot be read as an image", where=str(path), evidence=str(problem)
        ) from None


def _pixels(image: Image.Image) -> np.ndarray:
    if image.getexif().get(0x0112, 1) != 1:  # the orientation tag
        image = ImageOps.exif_transpose(image) or image
    if image.mode in ("I", "F"):  # Pillow opens some 16-bit files as 32-bit integers
        pixels = np.asarray(image)
        if image.mode == "F" or pixels.min() < 0 or pixels.max() > 0xFFFF:
            raise failure("image-invalid", "the image has 32-bit samples", help="scale it to 8 or 16 bits first")
        return pixels.astype(np.uint16)
    if image.mode not in ("L", "LA", "RGB", "RGBA") and not image.mode.startswith("I;16"):
        image = image.convert("RGBA" if image.mode in ("P", "PA") else "RGB")
    return np.asarray(image)
