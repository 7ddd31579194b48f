"""From a head's output to boxes in the image: in NumPy, and with the kernels of `kernels/detect.cu`."""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trtkit.cuda.arrays import DeviceArray
from trtkit.cuda.compiler import Kernel
from trtkit.cuda.memory import DeviceMemory, PinnedMemory, host_array
from trtkit.cuda.streams import Stream
from trtkit.graph.outputs.boxes import MAX_CANDIDATES, Selection, select_boxes
from trtkit.graph.outputs.layouts import Layout
from trtkit.vision.gpu_preprocess import KERNELS, DeviceSettings, pointers
from trtkit.vision.preprocess import Placement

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


def decode(
    outputs: Mapping[str, np.ndarray], image: int, layout: Layout, placement: Placement, selection: Selection
) -> np.ndarray:
    """Rows of x1, y1, x2, y2, score and class for one image of a batch, in its own pixels and best first."""
    rows = select_boxes(outputs, image, layout, selection)
    rows[:, :4] = placement.to_image(rows[:, :4])
    return rows


class Decoder:
    """Turns a head's `outputs` into rows like those of `decode`, written straight to pinned host memory."""

    def __init__(
        self, stream: Stream, outputs: Mapping[str, DeviceArray], layout: Layout, selection: Selection
    ) -> None:
        cuda, batch, max_boxes = stream.context, outputs[layout.boxes].shape[0], selection.max_detections
        self._stream, self._batch, self._outputs = stream, batch, outputs
        capacity = layout.candidates * (layout.classes if selection.multi_label else 1)
        self._scratch = [DeviceMemory(cuda, batch * size) for size in (8 * capacity, 4, 16 * max_boxes, 4 * max_boxes)]
        keys, counts, kept_boxes, kept_labels = (memory.pointer for memory in self._scratch)
        stream.zero(counts, 4 * batch)
        rows, found = PinnedMemory(cuda, batch * max_boxes * 24), PinnedMemory(cuda, batch * 4)
        self._rows = host_array(rows, (batch, max_boxes, 6), np.dtype(np.float32))
        self._found = host_array(found, (batch,), np.dtype(np.int32))
        self._requests = DeviceSettings(stream, batch * _REQUEST.size)

        chosen = selection.classes or ()
        flags = np.isin(np.arange(max(chosen, default=0) + 1), chosen).tobytes()
        self._wanted = DeviceSettings(stream, len(flags))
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
            max_detections=max_boxes,
            max_candidates=MAX_CANDIDATES,
            scale=layout.scale,
        )
        defines = ("HALF_OUTPUT",) if outputs[layout.boxes].dtype == np.float16 else ()
        find, select = (
            Kernel(cuda, KERNELS / "detect.cu", name, defines) for name in ("find_candidates", "select_boxes")
        )
        common: list[Any] = [head, *pointers(self._requests.pointer, keys, counts)]
        rest = pointers(kept_boxes, kept_labels, rows.device_pointer(), found.device_pointer())
        self._launches = (
            functools.partial(find.launch, stream, (-(-layout.candidates // 64), batch, 1), (64, 1, 1), common),
            functools.partial(select.launch, stream, (batch, 1, 1), (1024, 1, 1), common + rest),
        )

    def configure(self, placements: Sequence[Placement], confidence: float, iou: float) -> None:
        requests = [
            _REQUEST.pack(
                confidence, iou, placement.left, placement.top, *placement.gain, placement.width, placement.height
            )
            for placement in placements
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


def _table(output: DeviceArray, layout: Layout, first_column: int) -> _Table:
    items = output.nbytes // output.dtype.itemsize // output.shape[0]
    row, column = (1, layout.candidates) if layout.name == "raw" else (items // layout.candidates, 1)
    return _Table(output.pointer + first_column * column * output.dtype.itemsize, (items, row, column))
