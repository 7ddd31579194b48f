"""Decode the `[yolo]` layers into one table: centre and size in input pixels, objectness, and class scores."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from trtkit.exporter.darknet.network import Head, Network

MAX_SIDE = 16384  # pixels. A candidate on the background may have any size, which must not be infinite in FP16


def decode(net: Network) -> str:
    """(batch, candidates, 5 + classes), in Darknet's order: by head, row, column and anchor."""
    net.write.prefix = "decode"
    alike = itertools.groupby(net.heads, lambda head: head.new_coords)
    return _joined(net, [_decoded(net, list(heads)) for _, heads in alike])


def _joined(net: Network, tables: Sequence[str]) -> str:
    return net.write("Concat", *tables, axis=1) if len(tables) > 1 else tables[0]


def _rows(net: Network, head: Head) -> str:
    channels_last = net.write("Transpose", head.features.name, perm=[0, 2, 3, 1])
    return net.write("Reshape", channels_last, net.write.constant([0, head.candidates, 5 + head.classes]))


def _constants(net: Network, head: Head) -> np.ndarray:
    """Four (x, y) pairs for each candidate: its cell's corner, the centre's range and its start, and its anchor."""
    _, _, height, width = head.features
    stride = np.array([net.image.width / width, net.image.height / height])
    corners = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1)[:, :, None] * stride
    parts = np.broadcast_arrays(corners, stride * head.scale_x_y, stride * (1 - head.scale_x_y) / 2, head.anchors)
    return np.reshape(parts, (4, 1, -1, 2))


def _decoded(net: Network, heads: Sequence[Head]) -> str:
    write, number = net.write, net.number
    corners, spans, starts, anchors = np.concatenate([_constants(net, head) for head in heads], axis=2)
    table = _joined(net, [_rows(net, head) for head in heads])
    offsets, sizes, scores = write.split(table, 2, [2, 2, 1 + heads[0].classes])
    if heads[0].new_coords:  # the convolution before has applied the sigmoid
        sizes = write("Mul", write("Mul", sizes, sizes), number(4 * anchors))
    else:
        offsets, scores = write("Sigmoid", offsets), write("Sigmoid", scores)
        limits = np.log(MAX_SIDE / np.maximum(anchors, 1))
        sizes = write("Mul", write("Exp", write("Min", sizes, number(limits))), number(anchors))
    offsets = write("Mul", offsets, number(spans))
    if starts.any():
        offsets = write("Add", offsets, number(starts))
    # FP16 holds a cell's corner exactly. Adding it last rounds only once at the size of the image.
    return write("Concat", write("Add", offsets, number(corners)), sizes, scores, axis=2)
