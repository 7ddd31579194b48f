"""Initializers and Constant nodes: their values, and whether their data matches their shape and type."""

from __future__ import annotations

import math

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

SMALL = 256

_BITS = {
    "FLOAT": 32, "INT32": 32, "UINT32": 32, "DOUBLE": 64, "INT64": 64, "UINT64": 64,
    "FLOAT16": 16, "BFLOAT16": 16, "INT16": 16, "UINT16": 16, "INT8": 8, "UINT8": 8, "BOOL": 8,
    "FLOAT8E4M3FN": 8, "FLOAT8E4M3FNUZ": 8, "FLOAT8E5M2": 8, "FLOAT8E5M2FNUZ": 8, "FLOAT8E8M0": 8,
    "INT4": 4, "UINT4": 4, "FLOAT4E2M1": 4, "INT2": 2, "UINT2": 2,
}  # fmt: skip
_TYPE_NAMES = {number: name for name, number in TensorProto.DataType.items()}
_NUMERIC_ATTRIBUTES = ("value_int", "value_ints", "value_float", "value_floats")


def type_name(number: int) -> str:
    return _TYPE_NAMES.get(number, f"type {number}")


def is_external(tensor: TensorProto) -> bool:
    return tensor.data_location == TensorProto.EXTERNAL


def external_entries(tensor: TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def byte_size(tensor: TensorProto) -> int:
    """The size that its shape and type require; 0 for types with no fixed size."""
    return (math.prod(tensor.dims) * _BITS.get(type_name(tensor.data_type), 0) + 7) // 8


def size_mismatch(tensor: TensorProto) -> str:
    """How the size of the data differs from what the shape and type require; empty if it matches."""
    bits = _BITS.get(type_name(tensor.data_type))
    if not bits:
        return ""
    expected, unit = byte_size(tensor), "bytes"
    if is_external(tensor):
        length = external_entries(tensor).get("length", "")
        actual = int(length) if length.isdecimal() and len(length) < 20 and int(length) else expected
    elif not (actual := len(tensor.raw_data)):
        actual = len(getattr(tensor, onnx.helper.tensor_dtype_to_field(tensor.data_type)))
        unit = "values"
        if bits >= 8:  # narrower types are packed into bytes
            expected = math.prod(tensor.dims)
    if actual == expected:
        return ""
    return f"{type_name(tensor.data_type)} {tuple(tensor.dims)} needs {expected:,} {unit}, and has {actual:,}"


def values(tensor: TensorProto | None, limit: float = SMALL) -> np.ndarray | None:
    """None if the tensor is absent, external, corrupt, not numeric, or has more than `limit` elements."""
    if tensor is None or is_external(tensor) or type_name(tensor.data_type) not in _BITS:
        return None
    try:
        return None if math.prod(tensor.dims) > limit or size_mismatch(tensor) else numpy_helper.to_array(tensor)
    except (ValueError, TypeError):
        return None


def of_constant(node: onnx.NodeProto) -> TensorProto | None:
    """The value of a Constant node, from whichever attribute holds it."""
    for attribute in node.attribute:
        if attribute.name == "value" and attribute.HasField("t"):
            return attribute.t
        numeric = attribute.type in (attribute.INT, attribute.INTS, attribute.FLOAT, attribute.FLOATS)
        if attribute.name in _NUMERIC_ATTRIBUTES and numeric and not attribute.ref_attr_name:
            content = np.array(onnx.helper.get_attribute_value(attribute))
            return numpy_helper.from_array(content.astype(np.int64 if "int" in attribute.name else np.float32))
    return None
