"""Read a Darknet `.weights` file: a header, and then float32 values with nothing to say whose they are."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from onnx import TensorProto, numpy_helper

from trtkit.exporter.darknet.network import Kernel, Network
from trtkit.findings import TrtkitError, failure
from trtkit.findings.terminal import plural

EPSILON = 1e-5  # added to the variance of a batch normalisation

_MAX_VERSION = 1000
_SAME_CFG = "give the cfg that these weights were trained with"


def read(path: Path, net: Network) -> Iterator[TensorProto]:
    """Each convolution's weight and bias, with its batch normalisation folded in."""
    with path.open("rb") as file:
        header = _header_size(path, file.read(12))
        if (size := path.stat().st_size - header) != 4 * sum(kernel.count for kernel in net.kernels):
            raise _wrong_length(path, net, header, size)
        file.seek(header)
        for kernel in net.kernels:
            weight, bias = _folded(path, kernel, np.fromfile(file, "<f4", kernel.count))
            yield numpy_helper.from_array(weight, kernel.weight)
            yield numpy_helper.from_array(bias, kernel.bias)


def _header_size(path: Path, head: bytes) -> int:
    """Three version numbers, and the count of images seen in training, which has had 64 bits since 0.2."""
    major, minor, revision = struct.unpack("<3i", head) if len(head) == 12 else (-1, -1, -1)
    if not all(0 <= number < _MAX_VERSION for number in (major, minor, revision)):
        message = f"`{path.name}` is not a file of Darknet weights"
        raise failure("weights-mismatch", message, evidence=f"it starts with {head!r}, not with a version")
    return 20 if 10 * major + minor >= 2 else 16


def _folded(path: Path, kernel: Kernel, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    filters, where = kernel.shape[0], f"{kernel.section.where()}, {kernel.section.title}"
    if not np.isfinite(values).all():
        advice = "training likely diverged: take an earlier checkpoint"
        raise failure("weights-mismatch", f"`{path.name}` holds NaN or infinite weights", where=where, help=advice)
    if not kernel.normalised:
        return values[filters:].reshape(kernel.shape), values[:filters]
    bias, scale, mean, variance = values[: 4 * filters].astype(np.float64).reshape(4, filters)
    if variance.min() <= -EPSILON:
        message = f"`{path.name}` has the right length, but a variance in it is negative"
        raise failure("weights-mismatch", message, where=where, help=_SAME_CFG)
    factor = scale / np.sqrt(variance + EPSILON)
    weight = values[4 * filters :].reshape(kernel.shape) * factor.reshape(-1, 1, 1, 1)
    return weight.astype(np.float32), (bias - mean * factor).astype(np.float32)


def _wrong_length(path: Path, net: Network, header: int, size: int) -> TrtkitError:
    ends = list(itertools.accumulate(4 * kernel.count for kernel in net.kernels))
    needed, cfg = ends[-1], net.kernels[0].section.file
    evidence, advice, where = f"it has {header + size:,} bytes, and `{cfg}` needs {header + needed:,}", _SAME_CFG, ""
    if size > needed:
        message = f"`{path.name}` is {size - needed:,} bytes too long for `{cfg}`"
    else:
        section = next(kernel.section for kernel, end in zip(net.kernels, ends, strict=True) if end > size)
        where = section.where()
        message = (
            f"`{path.name}` is too short for `{cfg}`: it ends {'before' if size in ends else 'in'} {section.title}"
        )
        advice = f"copy it again in case it was cut short, or {advice}"
        if size in ends:
            advice = "it is likely a backbone to start training from, such as yolov4.conv.137: give the trained weights"
    if classes := _classes_that_fit(net, size - needed):
        evidence += f"; that fits {plural(classes, 'class', 'classes')}, and the cfg has {net.heads[0].classes}"
        filters = " or ".join(dict.fromkeys(f"`filters={len(head.anchors) * (5 + classes)}`" for head in net.heads))
        advice = f"set `classes={classes}` in each [yolo], and {filters} in the [convolutional] before it"
    return failure("weights-mismatch", message, where=where, evidence=evidence, help=advice)


def _classes_that_fit(net: Network, surplus: int) -> int:
    """The number of classes that would make the network `surplus` bytes larger; 0 if there is none."""
    by_layer = {kernel.section.index: kernel for kernel in net.kernels}
    if not all(head.section.index - 1 in by_layer for head in net.heads):
        return 0
    per_class = sum(4 * len(head.anchors) * by_layer[head.section.index - 1].per_filter for head in net.heads)
    more, rest = divmod(surplus, per_class)
    return 0 if rest else max(net.heads[0].classes + more, 0)
