"""Shapes and indices that cannot work, of the kinds that ONNX's own inference lets through."""

from __future__ import annotations

import math
from collections.abc import Callable

from trtkit.linter.facts import Step


def conflict(step: Step) -> str:
    """What does not fit in this node; empty if nothing is known not to."""
    check = _CHECKS.get(step.op)
    return check(step) if check else ""


def _differ(first: int | None, second: int | None) -> bool:
    return first is not None and second is not None and first != second


def _reshape(step: Step) -> str:
    wanted, have = step[1].items, step[0].size
    if step[1].rank not in (None, 1):
        return "the shape must be a 1-D tensor"
    if step[1].value is None or have is None or min(wanted, default=0) < 0:
        return ""
    copies = not step.attributes.get("allowzero")
    sizes = [step[0].axis(axis) if size == 0 and copies else size for axis, size in enumerate(wanted)]
    if None in sizes or math.prod(size or 0 for size in sizes) == have:
        return ""
    return f"{have:,} items cannot take the shape {tuple(wanted)}"


def _convolution(step: Step) -> str:
    data, weights, groups = step[0], step[1], step.attributes.get("group", 1)
    if _differ(data.rank, weights.rank):
        return "the input and the weights differ in rank"
    if not (shape := weights.static) or len(shape) < 3:
        return ""
    taken, made = (shape[1] * groups, shape[0]) if step.op == "Conv" else (shape[0], shape[1] * groups)
    if _differ(data.axis(1), taken):
        return f"the input has {data.axis(1)} channels, and the weights take {taken}"
    if shape[0] % groups:
        return f"{shape[0]} channels cannot form {groups} groups"
    if _differ(step[2].size, made):
        return f"the bias has {step[2].size} items for {made} channels"
    if tuple(step.attributes.get("kernel_shape", shape[2:])) != shape[2:]:
        return f"`kernel_shape` is {step.attributes['kernel_shape']}, unlike the weights"
    return ""


def _per_channel(step: Step) -> str:
    channels = step[0].axis(1)
    odd = next((fact.size for fact in step.inputs[1:] if fact and _differ(fact.size, channels)), None)
    return "" if odd is None else f"a parameter has {odd} items for {channels} channels"


def _gemm(step: Step) -> str:
    if step[0].rank != 2 or step[1].rank != 2:
        return ""
    left, right = (
        step[0].axis(0 if step.attributes.get("transA") else 1),
        step[1].axis(step.attributes.get("transB", 0)),
    )
    return f"the inner sizes are {left} and {right}" if _differ(left, right) else ""


def _gather(step: Step) -> str:
    size = step[0].axis(step.attributes.get("axis", 0))
    outside = [index for index in step[1].items if size is not None and not -size <= index < size]
    return f"index {outside[0]} is outside an axis of size {size}" if outside else ""


def _slice(step: Step) -> str:
    lengths = {fact.size for fact in step.inputs[1:] if fact} - {None}
    return "starts, ends, axes and steps differ in length" if len(lengths) > 1 else ""


def _resize(step: Step) -> str:
    index = 1 if step.opset < 11 or step.op == "Upsample" else 3 if step.has(3) and step[3].size != 0 else 2
    needed = len(step.attributes["axes"]) if "axes" in step.attributes else step[0].rank
    return f"{step[index].size} scales or sizes for {needed} axes" if _differ(step[index].size, needed) else ""


def _transpose(step: Step) -> str:
    perm = step.attributes.get("perm", [])
    return "" if sorted(perm) == list(range(len(perm))) else f"`perm` is {perm}, which is not a permutation"


def _blocks(step: Step) -> str:
    block = step.attributes["blocksize"]
    needs = [(1, block * block)] if step.op == "DepthToSpace" else [(2, block), (3, block)]
    odd = [(axis, unit) for axis, unit in needs if (step[0].axis(axis) or 0) % unit]
    return "axis {} is not a multiple of {}".format(*odd[0]) if odd else ""


def _quantization(step: Step) -> str:
    if _differ(step[1].size, step[2].size):
        return "the scale and the zero point differ in size"
    channels = step[0].axis(step.attributes.get("axis", 1))
    per_axis = step[1].rank == 1 and step[1].size != 1 and not step.attributes.get("block_size")
    return f"{step[1].size} scales for {channels} channels" if per_axis and _differ(step[1].size, channels) else ""


_CHECKS: dict[str, Callable[[Step], str]] = {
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
