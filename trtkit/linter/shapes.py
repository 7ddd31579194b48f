"""Shape and index errors that ONNX's own shape inference does not catch."""

from __future__ import annotations

import math
from collections.abc import Callable

from trtkit.findings.terminal import plural
from trtkit.linter.facts import NodeFacts


def conflict(node: NodeFacts) -> str:
    """A description of the node's shape error; empty if none is known."""
    check = _CHECKS.get(node.op)
    return check(node) if check else ""


def _differ(first: int | None, second: int | None) -> bool:
    return first is not None and second is not None and first != second


def _reshape(node: NodeFacts) -> str:
    target, count = node[1].items, node[0].size
    if node[1].rank not in (None, 1):
        return "the shape must be a 1-D tensor"
    if node[1].value is None or count is None or min(target, default=0) < 0:
        return ""
    copies = not node.attributes.get("allowzero")
    sizes = [node[0].axis(axis) if size == 0 and copies else size for axis, size in enumerate(target)]
    if None in sizes or math.prod(size or 0 for size in sizes) == count:
        return ""
    return f"{plural(count, 'element')} cannot be reshaped to {tuple(target)}"


def _convolution(node: NodeFacts) -> str:
    data, weights, groups = node[0], node[1], node.attributes.get("group", 1)
    if _differ(data.rank, weights.rank):
        return "the input and the weights differ in rank"
    if not (shape := weights.static) or len(shape) < 3:
        return ""
    in_channels, out_channels = (shape[1] * groups, shape[0]) if node.op == "Conv" else (shape[0], shape[1] * groups)
    if _differ(data.axis(1), in_channels):
        return f"the input has {plural(data.axis(1) or 0, 'channel')}, but the weights expect {in_channels}"
    if shape[0] % groups:
        return f"{plural(shape[0], 'channel')} cannot be split into {groups} groups"
    if _differ(node[2].size, out_channels):
        return f"the bias has size {node[2].size} for {plural(out_channels, 'channel')}"
    if tuple(node.attributes.get("kernel_shape", shape[2:])) != shape[2:]:
        return f"`kernel_shape` is {node.attributes['kernel_shape']}, unlike the weights"
    return ""


def _per_channel(node: NodeFacts) -> str:
    channels = node[0].axis(1)
    wrong = next((fact.size for fact in node.inputs[1:] if fact and _differ(fact.size, channels)), None)
    return "" if wrong is None else f"a parameter has size {wrong} for {plural(channels or 0, 'channel')}"


def _gemm(node: NodeFacts) -> str:
    if node[0].rank != 2 or node[1].rank != 2:
        return ""
    left = node[0].axis(0 if node.attributes.get("transA") else 1)
    right = node[1].axis(node.attributes.get("transB", 0))
    return f"the inner sizes are {left} and {right}" if _differ(left, right) else ""


def _gather(node: NodeFacts) -> str:
    size = node[0].axis(node.attributes.get("axis", 0))
    outside = [index for index in node[1].items if size is not None and not -size <= index < size]
    return f"index {outside[0]} is outside an axis of size {size}" if outside else ""


def _slice(node: NodeFacts) -> str:
    lengths = {fact.size for fact in node.inputs[1:] if fact} - {None}
    return "starts, ends, axes and steps differ in length" if len(lengths) > 1 else ""


def _resize(node: NodeFacts) -> str:
    length = node[3].size if node.has(3) and node[3].size != 0 else node[2].size
    if node.opset < 11 or node.op == "Upsample":  # these have only scales, as the second input
        length = node[1].size
    rank = len(node.attributes["axes"]) if "axes" in node.attributes else node[0].rank
    return f"the scales or sizes have length {length}, expected {rank}" if _differ(length, rank) else ""


def _transpose(node: NodeFacts) -> str:
    perm = node.attributes.get("perm", [])
    return "" if sorted(perm) == list(range(len(perm))) else f"`perm` is {perm}, which is not a permutation"


def _blocks(node: NodeFacts) -> str:
    block = node.attributes["blocksize"]
    divisors = [(1, block * block)] if node.op == "DepthToSpace" else [(2, block), (3, block)]
    wrong = [(axis, unit) for axis, unit in divisors if (node[0].axis(axis) or 0) % unit]
    return "axis {} is not a multiple of {}".format(*wrong[0]) if wrong else ""


def _quantization(node: NodeFacts) -> str:
    size, channels = node[1].size, node[0].axis(node.attributes.get("axis", 1))
    if _differ(size, node[2].size):
        return "the scale and the zero point differ in size"
    per_axis = node[1].rank == 1 and size != 1 and not node.attributes.get("block_size")
    return f"the scale has size {size}, expected {channels}" if per_axis and _differ(size, channels) else ""


_CHECKS: dict[str, Callable[[NodeFacts], str]] = {
    "BatchNormalization": _per_channel,
    "Conv": _convolution,
    "ConvTranspose": _convolution,
    "DepthToSpace": _blocks,
    "DequantizeLinear": _quantization,
    "Gather": _gather,
    "Gemm": _gemm,
    "InstanceNormalization": _per_channel,
    "QuantizeLinear": _quantization,
    "Reshape": _reshape,
    "Resize": _resize,
    "Slice": _slice,
    "SpaceToDepth": _blocks,
    "Transpose": _transpose,
    "Upsample": _resize,
}
