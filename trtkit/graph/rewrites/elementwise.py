"""Decompose activations and other elementwise operators."""

from __future__ import annotations

import math

import numpy as np
import onnx
from onnx import TensorProto

from trtkit.graph.rewrites.registry import Site, rewrite


@rewrite("Gelu")
def gelu(site: Site) -> bool:
    write, x = site.write, site.x
    if site.attributes.get("approximate") == "tanh":
        cubic = write("Mul", x, write("Add", site.number(1), write("Mul", site.number(0.044715), write("Mul", x, x))))
        curve = write("Tanh", write("Mul", cubic, site.number(math.sqrt(2 / math.pi))))
    else:
        curve = write("Erf", write("Div", x, site.number(math.sqrt(2))))
    return site.replace(write("Mul", write("Mul", x, site.number(0.5)), write("Add", curve, site.number(1))))


@rewrite("Mish")
def mish(site: Site) -> bool:
    return site.replace(site.write("Mul", site.x, site.write("Tanh", site.write("Softplus", site.x))))


@rewrite("HardSwish")
def hard_swish(site: Site) -> bool:
    return site.replace(site.write("Mul", site.x, site.write("HardSigmoid", site.x, alpha=1 / 6, beta=0.5)))


@rewrite("CastLike")
def cast_like(site: Site) -> bool:
    target = site.types.get(site.node.input[1], onnx.TypeProto()).tensor_type.elem_type
    if not target:
        return False
    return site.replace(site.write("Cast", site.x, to=target))


@rewrite("IsInf")
def is_inf(site: Site) -> bool:
    if site.elem_type not in (TensorProto.FLOAT, TensorProto.FLOAT16):
        return False
    largest = float(np.finfo(onnx.helper.tensor_dtype_to_np_dtype(site.elem_type)).max)
    sides = (("detect_positive", "Greater", largest), ("detect_negative", "Less", -largest))
    tests = [site.write(op, site.x, site.number(limit)) for name, op, limit in sides if site.attributes.get(name, 1)]
    if not tests:
        return False
    return site.replace(site.write("Or", *tests) if len(tests) == 2 else tests[0])
