"""The tensors that a model stores: their values where small, and whether their bytes fit their shape."""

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
_ATTRIBUTE_TYPES = {
    "value_int": np.int64,
    "value_ints": np.int64,
    "value_float": np.float32,
    "value_floats": np.float32,
}


def type_name(number: int) -> str:
    return _TYPE_NAMES.get(number, f"type {number}")


def is_external(tensor: TensorProto) -> bool:
    return tensor.data_location == TensorProto.EXTERNAL


def byte_size(tensor: TensorProto) -> int:
    """What its shape and type call for; 0 for types with no fixed size."""
    return (math.prod(tensor.dims) * _BITS.get(type_name(tensor.data_type), 0) + 7) // 8


def misfit(tensor: TensorProto) -> str:
    """How the stored data differs from what the shape and type call for; empty if it does not."""
    bits = _BITS.get(type_name(tensor.data_type))
    if not bits:
        return ""
    needed, unit = byte_size(tensor), "bytes"
    if is_external(tensor):
        length = next((entry.value for entry in tensor.external_data if entry.key == "length"), "")
        held = int(length) if length.isdecimal() and len(length) < 20 and int(length) else needed
    elif not (held := len(tensor.raw_data)):
        held = len(getattr(tensor, onnx.helper.tensor_dtype_to_field(tensor.data_type)))
        needed, unit = needed if bits < 8 else math.prod(tensor.dims), "values"
    if held == needed:
        return ""
    return f"{type_name(tensor.data_type)} {tuple(tensor.dims)} needs {needed:,} {unit}, and has {held:,}"


def values(tensor: TensorProto, limit: float = SMALL) -> np.ndarray | None:
    """None if the tensor is external, damaged, not numeric, or has more than `limit` items."""
    if is_external(tensor) or type_name(tensor.data_type) not in _BITS or math.prod(tensor.dims) > limit:
        return None
    try:
        return None if misfit(tensor) else numpy_helper.to_array(tensor)
    except (ValueError, TypeError):
        return None


def of_constant(node: onnx.NodeProto) -> TensorProto | None:
    """What a Constant node holds, in whichever attribute."""
    for attribute in node.attribute:
        if attribute.name == "value" and attribute.HasField("t"):
            return attribute.t
        numeric = attribute.type in (attribute.INT, attribute.INTS, attribute.FLOAT, attribute.FLOATS)
        if attribute.name in _ATTRIBUTE_TYPES and numeric and not attribute.ref_attr_name:
            content = np.array(onnx.helper.get_attribute_value(attribute))
            return numpy_helper.from_array(content.astype(_ATTRIBUTE_TYPES[attribute.name]))
    return None
