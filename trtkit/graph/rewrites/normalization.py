"""Decompose layer, RMS, group and instance normalisation into ReduceMean and arithmetic."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from trtkit.graph.rewrites.registry import Site, rewrite


@rewrite("LayerNormalization", "RMSNormalization")
def layer_norm(site: Site) -> bool:
    axis = site.attributes.get("axis", -1)
    if any(site.node.output[1:]) or (axis >= 0 and site.shape is None):
        return False
    axes = range(axis if axis < 0 else axis - len(site.shape or ()), 0)
    return site.replace(_scaled(site, _normalised(site, site.x, axes)))


@rewrite("GroupNormalization")
def group_norm(site: Site) -> bool:
    if site.shape is None:
        return False
    write, groups = site.write, site.attributes["num_groups"]
    y = _normalised(site, write("Reshape", site.x, write.constant([0, groups, -1])), range(2, 3))
    if write.opset < 21:  # before opset 21, scale and bias are per group
        return site.replace(write("Reshape", _scaled(site, y, [-1, 1]), write("Shape", site.x)))
    return site.replace(_scaled(site, write("Reshape", y, write("Shape", site.x)), [-1] + [1] * (len(site.shape) - 2)))


@rewrite("InstanceNormalization")
def instance_norm(site: Site) -> bool:
    if site.shape is None:
        return False
    y = _normalised(site, site.x, range(2, len(site.shape)))
    return site.replace(_scaled(site, y, [-1] + [1] * (len(site.shape) - 2)))


def _normalised(site: Site, x: str, axes: range) -> str:
    """Computed in at least FP32, as ONNX defines it: the squares would overflow FP16."""
    write, narrow = site.write, site.elem_type in (TensorProto.FLOAT16, TensorProto.BFLOAT16)
    if narrow:
        x = write("Cast", x, to=TensorProto.FLOAT)
    if site.node.op_type != "RMSNormalization":
        x = write("Sub", x, write.with_axes("ReduceMean", x, axes))
    dtype = np.float64 if site.elem_type == TensorProto.DOUBLE else np.float32
    epsilon = write.constant(site.attributes.get("epsilon", 1e-5), dtype)
    x = write("Div", x, write("Sqrt", write("Add", write.with_axes("ReduceMean", write("Mul", x, x), axes), epsilon)))
    return write("Cast", x, to=site.elem_type) if narrow else x


def _scaled(site: Site, x: str, shape: list[int] | None = None) -> str:
    """Apply the node's scale and bias, reshaped to `shape` if that is given."""
    write = site.write
    for op_type, name in zip(("Mul", "Add"), site.node.input[1:], strict=False):
        if name:
            x = write(op_type, x, write("Reshape", name, write.constant(shape)) if shape else name)
    return x
