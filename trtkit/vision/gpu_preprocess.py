"""The kernels in `kernels/`, with the buffers they need.

What changes from image to image lives in device memory and not in kernel arguments, so one captured graph serves
every image size and threshold.
"""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trtkit.cuda.arrays import DeviceArray, DeviceView, span
from trtkit.cuda.compiler import Kernel
from trtkit.cuda.memory import Buffer, DeviceMemory, PinnedMemory, host_array
from trtkit.cuda.streams import Stream
from trtkit.graph.outputs.layouts import Layout
from trtkit.vision.detect.decoder import MAX_CANDIDATES, Selection
from trtkit.vision.images import Frame
from trtkit.vision.letterboxing import PADDING, Placement, place

KERNELS = Path(__file__).with_name("kernels")

_PICTURE = struct.Struct("Qqqqdd6i")
_REQUEST = struct.Struct("8f")


class _Table(ctypes.Structure):
    _fields_ = (("data", ctypes.c_uint64), ("strides", ctypes.c_int64 * 3))


class _Head(ctypes.Structure):
    _fields_ = (
        ("boxes", _Table),
        ("scores", _Table),
        ("wanted", ctypes.c_uint64),
        ("capacity", ctypes.c_int64),
        *(
            (name, ctypes.c_int)
            for name in ("wanted_size", "candidates", "classes", "objectness", "corners", "nms_free")
        ),
        *((name, ctypes.c_int) for name in ("multi_label", "agnostic", "max_detections", "max_candidates")),
        ("scale", ctypes.c_float * 2),
    )


class _Settings:
    """A small block of device memory that is uploaded only when its content changes."""

    def __init__(self, stream: Stream, size: int) -> None:
        self._stream, self._memory, self._content = stream, DeviceMemory(stream.context, size), b""
        self.pointer = self._memory.pointer

    def set(self, content: bytes) -> None:
        if content != self._content:
            self._stream.upload(self.pointer, np.frombuffer(content, np.uint8).ctypes.data, len(content))
            self._content = content


class DevicePixels(NamedTuple):
    """An image in device memory: the address of its first blue sample, and strides as in `Frame.layout`."""

    blue: int
    strides: tuple[int, int, int]

    def placed(self, spot: Placement) -> bytes:
        """The kernels' `Picture`."""
        steps = (spot.width / spot.new_width, spot.height / spot.new_height)
        geometry = (spot.width, spot.height, spot.new_width, spot.new_height, spot.left, spot.top)
        return _PICTURE.pack(self.blue, *self.strides, *steps, *geometry)


def upload(stream: Stream, buffer: Buffer, frame: Frame, *, copy: bool) -> DevicePixels:
    """Get a frame's pixels to the GPU. Unless `copy` is set, a device frame is read where it is."""
    array = frame.array
    if isinstance(array, DeviceView):
        first = array.address(stream, buffer, copy=copy)
    else:
        # Strides cost the kernel nothing, so a view goes up with its gaps unless they outweigh it.
        start, size = span(array.shape, array.strides, array.itemsize)
        if size > 4 * array.nbytes:
            return upload(stream, buffer, Frame(array.copy(), frame.rgb), copy=copy)
        first = buffer.reserve(size) - start
        stream.upload(first + start, array.ctypes.data + start, size)
    offset, strides = frame.layout()
    return DevicePixels(first + offset, strides)


class Letterbox:
    """Fills `target`, a (batch, 3, height, width) array, from frames."""

    def __init__(self, stream: Stream, target: DeviceArray) -> None:
        self._stream, self._target = stream, target
        self._batch, _, height, width = target.shape
        self._size = (height, width)
        self._buffers = [Buffer(stream.context) for _ in range(self._batch)]
        self._pictures = _Settings(stream, self._batch * _PICTURE.size)
        defines = ("HALF_INPUT",) if target.dtype == np.float16 else ()
        self.enqueue = functools.partial(
            Kernel(stream.context, KERNELS / "letterbox.cu", "letterbox", defines).launch,
            stream,
            (-(-width // 32), -(-height // 8), self._batch),
            (32, 8, 1),
            [*_pointers(target.pointer, self._pictures.pointer), *map(ctypes.c_int, (width, height, PADDING))],
        )

    def load(self, slot: int, frame: Frame, *, copy: bool) -> tuple[bytes, Placement]:
        """Get a frame to the GPU, as `upload` does, and say where it will lie."""
        spot = place(frame.size, self._size)
        return upload(self._stream, self._buffers[slot], frame, copy=copy).placed(spot), spot

    def describe(self, pictures: Sequence[bytes]) -> None:
        """Tell the kernel about the frames that `load` brought. The rest of the batch becomes plain padding."""
        self._pictures.set(b"".join(pictures).ljust(self._batch * _PICTURE.size, b"\0"))


class Decoder:
    """Turns a head's `outputs` into rows like those of `decoding.decode`, written straight to pinned host memory."""

    def __init__(
        self, stream: Stream, outputs: Mapping[str, DeviceArray], layout: Layout, selection: Selection
    ) -> None:
        cuda, batch, most = stream.context, outputs[layout.boxes].shape[0], selection.max_detections
        self._stream, self._batch, self._outputs = stream, batch, outputs
        capacity = layout.candidates * (layout.classes if selection.multi_label else 1)
        self._scratch = [DeviceMemory(cuda, batch * size) for size in (8 * capacity, 4, 16 * most, 4 * most)]
        keys, counts, kept_boxes, kept_labels = (memory.pointer for memory in self._scratch)
        stream.zero(counts, 4 * batch)
        rows, found = PinnedMemory(cuda, batch * most * 24), PinnedMemory(cuda, batch * 4)
        self._rows = host_array(rows, (batch, most, 6), np.dtype(np.float32))
        self._found = host_array(found, (batch,), np.dtype(np.int32))
        self._requests = _Settings(stream, batch * _REQUEST.size)

        chosen = selection.classes or ()
        flags = np.isin(np.arange(max(chosen, default=0) + 1), chosen).tobytes()
        self._wanted = _Settings(stream, len(flags))
        self._wanted.set(flags)
        head = _Head(
            boxes=_table(outputs[layout.boxes], layout, 0),
            scores=_table(outputs[layout.scores], layout, layout.first_score),
            wanted=0 if selection.classes is None else self._wanted.pointer,
            capacity=capacity,
            wanted_size=len(flags),
            candidates=layout.candidates,
            classes=layout.classes,
            objectness=layout.name == "objectness",
            corners=layout.corners,
            nms_free=layout.name == "nms-free",
            multi_label=selection.multi_label,
            agnostic=selection.agnostic,
            max_detections=most,
            max_candidates=MAX_CANDIDATES,
            scale=layout.scale,
        )
        defines = ("HALF_OUTPUT",) if outputs[layout.boxes].dtype == np.float16 else ()
        find, select = (
            Kernel(cuda, KERNELS / "detect.cu", name, defines) for name in ("find_candidates", "select_boxes")
        )
        common: list[Any] = [head, *_pointers(self._requests.pointer, keys, counts)]
        rest = _pointers(kept_boxes, kept_labels, rows.device_pointer(), found.device_pointer())
        self._launches = (
            functools.partial(find.launch, stream, (-(-layout.candidates // 64), batch, 1), (64, 1, 1), common),
            functools.partial(select.launch, stream, (batch, 1, 1), (1024, 1, 1), common + rest),
        )

    def describe(self, placements: Sequence[Placement], confidence: float, iou: float) -> None:
        requests = [
            _REQUEST.pack(confidence, iou, spot.left, spot.top, *spot.gain, spot.width, spot.height)
            for spot in placements
        ]
        if unused := self._batch - len(requests):
            requests.append(_REQUEST.pack(np.inf, *[1] * 7) * unused)
        self._requests.set(b"".join(requests))

    def enqueue(self) -> None:
        for launch in self._launches:
            launch()

    def rows(self, slot: int) -> np.ndarray:
        """A copy of one image's result. Synchronise the stream first."""
        return self._rows[slot, : self._found[slot]].copy()


def _pointers(*addresses: int) -> list[Any]:
    return [ctypes.c_uint64(address) for address in addresses]


def _table(output: DeviceArray, layout: Layout, first_column: int) -> _Table:
    items = output.nbytes // output.dtype.itemsize // output.shape[0]
    row, column = (1, layout.candidates) if layout.name == "raw" else (items // layout.candidates, 1)
    return _Table(output.pointer + first_column * column * output.dtype.itemsize, (items, row, column))
