"""Seeded weights for a Darknet cfg, for testing a network whose trained weights are not at hand.

    python -m benchmarks.darknet yolov4.cfg -o yolov4.weights --images PHOTOS
    trtkit deploy yolov4.cfg --weights yolov4.weights --images PHOTOS

PHOTOS are files or folders, of which the first four images are used. The weights are random, and calibrated on those
photos layer by layer: the outputs depend on the input, and a photo gives some tens of boxes above 0.25. The boxes mean
nothing.

A deep random network with batch normalisation is chaotic: each layer enlarges rounding errors more than the signal.
Here a layer sees only the principal components of its input, which drops most of the rounding before it; activations
work mostly in their linear part; and a residual branch is small beside what it is added to.
"""

from __future__ import annotations

import argparse
import struct
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from PIL import Image

from trtkit.exporter.darknet import cfg
from trtkit.exporter.darknet.convert import INPUT, structure
from trtkit.exporter.darknet.network import Head, Kernel
from trtkit.exporter.darknet.weights import EPSILON
from trtkit.graph.reference import open_session
from trtkit.graph.source import Source

HEADER = struct.pack("<3iq", 0, 2, 5, 0)

_OPSET = 17
_PHOTOS = 4
_SHIFT = 1.0  # an activation's mean input, in standard deviations
_RANK = 16  # the number of directions that a layer sees
_PIXELS = 500  # of each photo, to find them
_RESIDUAL = 0.3  # the size of a residual branch
_NEIGHBOURS = 0.5  # the weight of a filter's other pixels together, beside its centre
_CANDIDATES = 60  # above the threshold, in a photo
_THRESHOLD_LOGIT = -1.0  # an objectness that gives 0.25 with a confident class


def seeded_weights(
    path: Path, photos: Sequence[Image.Image], seed: int = 0, size: tuple[int, int] | None = None
) -> bytes:
    """The content of a `.weights` file for the cfg, calibrated at `size` or else at the cfg's own."""
    sections, generator = cfg.read(path), np.random.default_rng(seed)
    net = structure(sections, _OPSET, size)
    kernels, heads = (
        {kernel.weight: kernel for kernel in net.kernels},
        {head.section.index - 1: head for head in net.heads},
    )
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in net.model.graph.initializer}
    mode, sides = "L" if net.image.channels == 1 else "RGB", (net.image.width, net.image.height)
    pixels = np.stack(
        [np.atleast_3d(np.asarray(photo.convert(mode).resize(sides, Image.Resampling.BILINEAR))) for photo in photos]
    )
    tensors = {INPUT: np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32) / 255, **constants}
    parts, readers = [HEADER], Counter(name for node in net.write.nodes for name in node.input)
    for node in net.write.nodes:
        if node.op_type != "Conv":
            tensors[node.output[0]] = _run(node, tensors)
        else:
            kernel = kernels[node.input[1]]
            index, filters = kernel.section.index, _filters(kernel, tensors[node.input[0]], generator)
            y = _run(node, {**tensors, kernel.weight: filters, kernel.bias: np.zeros(len(filters), np.float32)})
            mean, variance = y.mean(axis=(0, 2, 3)), y.var(axis=(0, 2, 3))
            # A channel that hardly varies must not be blown up.
            variance = np.maximum(variance, variance.mean())
            y -= mean[:, None, None]
            y /= np.sqrt(variance + EPSILON)[:, None, None]
            if index in heads:
                order = _even_objectness(heads[index], y, _CANDIDATES / len(heads))
                y, filters, mean, variance = y.take(order, axis=1), filters[order], mean[order], variance[order]
                scale, bias = _head_statistics(heads[index], y, _CANDIDATES / len(heads))
            else:
                residual = any(section.kind == "shortcut" for section in sections[index + 2 : index + 3])
                scale = generator.uniform(0.8, 1.2, len(filters)) * (_RESIDUAL if residual else 1)
                bias = generator.normal(0 if residual else _SHIFT, 0.1, len(filters))
            y *= scale.astype(np.float32)[:, None, None]
            y += bias.astype(np.float32)[:, None, None]
            tensors[node.output[0]], factor = y, scale / np.sqrt(variance + EPSILON)
            stored = [bias, scale, mean, variance, filters]
            if not kernel.normalised:
                stored = [bias - mean * factor, filters * factor.reshape(-1, 1, 1, 1)]
            parts += [np.asarray(values, "<f4").tobytes() for values in stored]
        readers.subtract(node.input)
        for name in node.input:
            if not readers[name]:
                tensors.pop(name, None)
    return b"".join(parts)


def _run(node: onnx.NodeProto, tensors: dict[str, np.ndarray]) -> np.ndarray:
    feeds = {name: tensors[name] for name in node.input if name}
    kinds = {name: helper.np_dtype_to_tensor_dtype(array.dtype) for name, array in feeds.items()}
    inputs = [helper.make_tensor_value_info(name, kinds[name], array.shape) for name, array in feeds.items()]
    graph = helper.make_graph([node], "layer", inputs, [onnx.ValueInfoProto(name=node.output[0])])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", _OPSET)])
    return open_session(Source(model), optimise=False)[0].run(None, feeds)[0]


def _filters(kernel: Kernel, x: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Random filters that see only the main directions of their input `x`, and mostly its centre pixel."""
    count, channels, size, _ = kernel.shape
    basis = np.eye(channels, dtype=np.float32)
    if channels == x.shape[1] > _RANK:
        pixels = x.reshape(len(x), channels, -1)
        rows = np.concatenate(pixels[..., generator.permutation(pixels.shape[2])[:_PIXELS]], axis=1)
        rows -= rows.mean(axis=1, keepdims=True)
        basis = generator.standard_normal((channels, _RANK), np.float32)
        for _ in range(3):
            basis = np.linalg.qr(rows @ (rows.T @ basis))[0]
    filters = generator.standard_normal((count, size, size, basis.shape[1]), np.float32) * (_NEIGHBOURS / size)
    filters[:, size // 2, size // 2] = generator.standard_normal((count, basis.shape[1]))
    filters = filters.reshape(-1, basis.shape[1]) @ basis.T / basis.shape[1] ** 0.5
    return np.ascontiguousarray(filters.reshape(count, size, size, channels).transpose(0, 3, 1, 2))


def _even_objectness(head: Head, y: np.ndarray, candidates: float) -> np.ndarray:
    """An order of a head's channels in which those whose peaks are most alike in all the photos give objectness."""
    peaks = np.quantile(y, 1 - min(candidates / head.candidates, 0.25), axis=(2, 3))
    ranked = np.argsort(peaks.std(axis=0)).reshape(-1, len(head.anchors))
    return np.roll(ranked, 4, axis=0).T.ravel()


def _head_statistics(head: Head, y: np.ndarray, candidates: float) -> tuple[np.ndarray, np.ndarray]:
    """The scale and bias that turn a head's standardised channels into plausible boxes, few of them confident."""
    scale, bias = np.ones((2, len(head.anchors), 5 + head.classes))
    scale[:, :2], scale[:, 2:4], bias[:, :4] = 0.5, 0.15, 0
    columns = y.reshape(len(y), *scale.shape, -1)
    share = min(candidates / head.candidates, 0.25)
    cut, top = np.median(np.quantile(columns[:, :, 4], [1 - share, 1 - share / 10], axis=(1, 2)), axis=1)
    scale[:, 4] = np.clip(2 / max(top - cut, 1e-6), 1, 3)
    bias[:, 4] = _THRESHOLD_LOGIT - scale[:, 4] * cut
    bias[:, 5:] = 2 - np.median(columns[:, :, 5:].max(axis=2)[columns[:, :, 4] >= cut])
    return scale.ravel(), bias.ravel()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cfg", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--images", type=Path, nargs="+", required=True)
    parser.add_argument("--size", type=int, help="the side to calibrate at; by default the cfg's")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    paths = [path for item in arguments.images for path in (sorted(item.iterdir()) if item.is_dir() else [item])]
    photos = [Image.open(path) for path in paths if path.suffix.lower() in Image.registered_extensions()][:_PHOTOS]
    if not photos:
        parser.error("--images holds no images")
    size = (arguments.size, arguments.size) if arguments.size else None
    arguments.output.write_bytes(seeded_weights(arguments.cfg, photos, arguments.seed, size))


if __name__ == "__main__":
    main()
