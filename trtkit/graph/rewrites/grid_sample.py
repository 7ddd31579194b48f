"""GridSample, which TensorRT up to 10 supports only for 4-D input, and which crashes 8.5 on 5-D input."""

from __future__ import annotations

import itertools
import math

import numpy as np
from onnx import TensorProto

from trtkit.graph.rewrites.registry import Site, rewrite
from trtkit.graph.shape_inference import extents


@rewrite("GridSample", how="as gathers and arithmetic")
def grid_sample(site: Site) -> bool:
    """Gather each corner's values from the flattened input, and sum them with the interpolation weights."""
    node, write, types = site.node, site.write, site.types
    settings, (data, grid) = site.attributes, node.input
    shape, grid_shape = extents(types.get(data)), extents(types.get(grid))
    mode, padding = settings.get("mode", "linear"), settings.get("padding_mode", "zeros")
    kinds = {types[name].tensor_type.elem_type for name in node.input if name in types}
    if not shape or not grid_shape or -1 in shape[1:] or "cubic" in mode or padding == "reflection":
        return False
    if kinds != {TensorProto.FLOAT}:
        return False

    sizes, points = shape[2:], write("Reshape", grid, write.constant([0, 1, -1, len(shape) - 2]))
    choices = []  # for each axis, the offset and the weight of each neighbour
    for axis, size in enumerate(sizes):
        coordinate = write("Gather", points, write.constant(len(sizes) - 1 - axis), axis=3)
        half_size = (size - 1 if settings.get("align_corners") else size) / 2
        position = write("Add", write("Mul", coordinate, site.number(half_size)), site.number((size - 1) / 2))
        position = write("Clip", position, site.number(0), site.number(size - 1)) if padding == "border" else position
        if mode == "nearest":
            neighbours = [(write("Round", position), site.number(1))]
        else:
            low = write("Floor", position)
            fraction = write("Sub", position, low)
            neighbours = [(low, write("Sub", site.number(1), fraction)), (write("Add", low, site.number(1)), fraction)]
        stride, pairs = write.constant(math.prod(sizes[axis + 1 :]), np.int32), []
        for index, weight in neighbours:
            clipped = write("Clip", index, site.number(0), site.number(size - 1))
            in_bounds = write("Cast", write("Equal", clipped, index), to=TensorProto.FLOAT)
            pairs.append(
                (write("Mul", write("Cast", clipped, to=TensorProto.INT32), stride), write("Mul", in_bounds, weight))
            )
        choices.append(pairs)
    flat, total = write("Reshape", data, write.constant([0, 0, -1])), ""
    for (offset, weight), *others in itertools.product(*choices):
        for other_offset, other_weight in others:
            offset, weight = write("Add", offset, other_offset), write("Mul", weight, other_weight)
        values = write("GatherElements", flat, write("Expand", offset, write.constant([1, shape[1], 1])), axis=2)
        values = write("Mul", values, weight)
        total = write("Add", total, values) if total else values
    if -1 in grid_shape[1:-1]:
        spatial = write.slice(write("Shape", grid), 0, 1, len(shape) - 1)
        output_shape = write("Concat", write.constant([0, shape[1]]), spatial, axis=0)
    else:
        output_shape = write.constant([0, shape[1], *grid_shape[1:-1]])
    return site.replace(write("Reshape", total, output_shape))
