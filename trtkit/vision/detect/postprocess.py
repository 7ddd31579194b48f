"""From a detector's outputs to detections in the image: in NumPy, and with the kernels of `kernels/detect.cu`."""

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
from trtkit.graph.outputs.boxes import MAX_CANDIDATES, Selection, is_multi_label, select_boxes
from trtkit.graph.outputs.layout_table import Layout
from trtkit.vision.detect.heads import HEADS
from trtkit.vision.detect.instances import MaskDecoder, decode_masks
from trtkit.vision.detect.masks import Masks
from trtkit.vision.detect.result import Detections
from trtkit.vision.gpu_preprocess import KERNELS, DeviceSettings, pointers
from trtkit.vision.preprocess import Placement

ACTIVATIONS = {"objectness": 1, "detr-sigmoid": 2, "detr": 3}  # by layout, `Activation` in `kernels/head.cuh`

_REQUEST = struct.Struct("8f")
_KEY_BYTES, _KEPT_BYTES, _GAUSSIAN_BYTES = 8, 32, 24


class _Table(ctypes.Structure):
    _fields_ = (("data", ctypes.c_uint64), ("strides", ctypes.c_int64 * 3))


class _Head(ctypes.Structure):
    _fields_ = (
        *((name, _Table) for name in ("boxes", "scores", "labels", "extras")),
        *((name, ctypes.c_uint64) for name in ("whole_labels", "rows_in_use", "wanted")),
        ("capacity", ctypes.c_int64),
        *((name, ctypes.c_int) for name in ("wanted_size", "candidates", "classes", "activation", "corners")),
        *((name, ctypes.c_int) for name in ("nms_free", "extras_kind", "points", "point_values")),
        *((name, ctypes.c_int) for name in ("multi_label", "agnostic", "max_detections", "max_candidates")),
        ("scale", ctypes.c_float * 2),
    )


def decode(
    outputs: Mapping[str, np.ndarray], image: int, layout: Layout, placement: Placement, selection: Selection
) -> np.ndarray:
    """The rows of `heads.py` for one image of a batch, in its own pixels and best first."""
    return HEADS[layout.head].to_image(select_boxes(outputs, image, layout, selection), layout, placement)


def detect_on_host(
    layout: Layout,
    size: tuple[int, int],
    names: Sequence[str],
    outputs: Mapping[str, np.ndarray],
    image: int,
    placement: Placement,
    selection: Selection,
) -> Detections:
    selected = select_boxes(outputs, image, layout, selection)
    rows, masks = HEADS[layout.head].to_image(selected, layout, placement), None
    if layout.prototypes:
        masks = decode_masks(rows[:, :4], selected[:, 6:], outputs[layout.prototypes][image], size, placement)
    return _detections(rows, masks, layout, placement, names)


def _detections(
    rows: np.ndarray, masks: Masks | None, layout: Layout, placement: Placement, names: Sequence[str]
) -> Detections:
    """A box whose mask is empty is dropped, as Ultralytics drops it."""
    if masks is not None and not (filled := masks.filled()).all():
        rows, masks = rows[filled], masks[filled]
    fields, size = HEADS[layout.head].fields(rows, layout), (placement.height, placement.width)
    return Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int64), names, masks=masks, size=size, **fields)


class Decoder:
    """Turns a head's `outputs` into rows like those of `decode`, written straight to pinned host memory.

    Masks need the input's `size`.
    """

    def __init__(
        self,
        stream: Stream,
        outputs: Mapping[str, DeviceArray],
        layout: Layout,
        selection: Selection,
        size: tuple[int, int] = (0, 0),
        names: Sequence[str] = (),
    ) -> None:
        cuda, batch, max_boxes = stream.context, outputs[layout.boxes].shape[0], selection.max_detections
        self._stream, self._batch, self._outputs, self._layout = stream, batch, outputs, layout
        self._names, head = names, _head(outputs, layout, selection)
        seen_bytes = _GAUSSIAN_BYTES * head.max_candidates * (layout.head == "obb")
        sizes = _KEY_BYTES * head.capacity, 4, seen_bytes, _KEPT_BYTES * max_boxes, 4
        self._scratch = [DeviceMemory(cuda, batch * size) for size in sizes]
        keys, counts, seen, kept, kept_counts = (memory.pointer for memory in self._scratch)
        stream.zero(counts, 4 * batch)
        shape = batch, max_boxes, HEADS[layout.head].row_width(layout)
        rows, found = PinnedMemory(cuda, 4 * batch * max_boxes * shape[2]), PinnedMemory(cuda, 4 * batch)
        self._rows = host_array(rows, shape, np.dtype(np.float32))
        self._found = host_array(found, (batch,), np.dtype(np.int32))
        self._requests = DeviceSettings(stream, batch * _REQUEST.size)
        if (chosen := selection.classes) is not None:
            flags = np.isin(np.arange(max(chosen, default=0) + 1), chosen).tobytes()
            self._wanted = DeviceSettings(stream, len(flags))
            self._wanted.set(flags)
            head.wanted, head.wanted_size = self._wanted.pointer, len(flags)

        defines = ("HALF_OUTPUT",) if outputs[layout.boxes].dtype == np.float16 else ()
        find, select = (
            Kernel(cuda, KERNELS / "detect.cu", name, defines) for name in ("find_candidates", "select_boxes")
        )
        common: list[Any] = [head, *pointers(self._requests.pointer, keys, counts)]
        rest = pointers(seen, kept, kept_counts, rows.device_pointer(), found.device_pointer())
        self._launches = [
            functools.partial(find.launch, stream, (-(-layout.candidates // 64), batch, 1), (64, 1, 1), common),
            functools.partial(select.launch, stream, (batch, 1, 1), (1024, 1, 1), common + rest),
        ]
        self._masks = None
        if layout.prototypes:
            addresses = self._requests.pointer, kept, kept_counts
            self._masks = MaskDecoder(stream, head, outputs[layout.prototypes], size, addresses, defines)
            self._launches.append(self._masks.enqueue)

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

    def prepare(self, placements: Sequence[Placement], settings: Selection) -> None:
        self.configure(placements, settings.confidence, settings.iou)

    def enqueue(self) -> None:
        for launch in self._launches:
            launch()

    def rows(self, slot: int) -> np.ndarray:
        """A copy of one image's rows. Synchronise the stream first."""
        return self._rows[slot, : self._found[slot]].copy()

    def results(self, placements: Sequence[Placement]) -> list[Detections]:
        results = []
        for slot, placement in enumerate(placements):
            rows = self.rows(slot)
            masks = self._masks.masks(slot, rows[:, :4], placement) if self._masks else None
            results.append(_detections(rows, masks, self._layout, placement, self._names))
        return results


def _head(outputs: Mapping[str, DeviceArray], layout: Layout, selection: Selection) -> _Head:
    multi_label = is_multi_label(layout, selection)
    capacity = layout.candidates * (layout.classes if multi_label else 1)
    head = _Head(
        boxes=_table(outputs[layout.boxes], layout, 0),
        scores=_table(outputs[layout.scores], layout, layout.first_score),
        extras=_table(outputs[layout.boxes], layout, -layout.extras),
        rows_in_use=outputs[layout.count].pointer if layout.count else 0,
        capacity=capacity,
        candidates=layout.candidates,
        classes=layout.classes,
        activation=ACTIVATIONS.get(layout.name, 0),
        corners=layout.corners,
        nms_free=not layout.needs_nms,
        extras_kind=HEADS[layout.head].kernel_kind,
        points=layout.keypoints[0],
        point_values=layout.keypoints[1],
        multi_label=multi_label,
        agnostic=selection.agnostic,
        max_detections=selection.max_detections,
        max_candidates=min(MAX_CANDIDATES, capacity),
        scale=layout.scale,
    )
    if layout.labels and outputs[layout.labels].dtype == np.int32:
        head.whole_labels = outputs[layout.labels].pointer
    elif layout.labelled:
        head.labels = _table(outputs[layout.labels or layout.boxes], layout, 0 if layout.labels else 5)
    return head


def _table(output: DeviceArray, layout: Layout, first_column: int) -> _Table:
    """A negative `first_column` counts from the end of the row."""
    items = output.nbytes // output.dtype.itemsize // output.shape[0]
    columns = items // layout.candidates
    row, column = (1, layout.candidates) if layout.name == "raw" else (columns, 1)
    return _Table(output.pointer + first_column % columns * column * output.dtype.itemsize, (items, row, column))
