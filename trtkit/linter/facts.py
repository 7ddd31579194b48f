"""What is known about each tensor and node without running the model."""

from __future__ import annotations

import contextlib
import enum
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from trtkit.graph import initializers

Dims = tuple[int | None, ...]


class Origin(enum.IntEnum):
    """What a tensor's values depend on. A result takes the highest origin among its inputs."""

    STORED = 0
    CONSTANTS = 1
    SHAPES = 2
    COUNTER = 3
    VALUES = 4


@dataclass(frozen=True, eq=False, slots=True)
class Fact:
    """One tensor. A `dtype` of 0, a `shape` of None and an axis of None are unknown."""

    dtype: int = 0
    shape: Dims | None = None
    origin: Origin = Origin.VALUES
    value: np.ndarray | None = None
    tensor: onnx.TensorProto | None = None
    beyond_int32: str = ""  # which constant or result in it does not fit
    float_input: str = ""  # the floating-point input that it is simple arithmetic on
    misread: str = ""  # the place of an earlier node that the target reads wrongly

    @classmethod
    def declared(cls, value: onnx.ValueInfoProto) -> Fact:
        return cls(*of_type(value.type))

    @property
    def type_name(self) -> str:
        return initializers.type_name(self.dtype) if self.dtype else ""

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def static(self) -> tuple[int, ...] | None:
        """The shape, if every axis is known."""
        return None if self.shape is None or None in self.shape else tuple(size or 0 for size in self.shape)

    @property
    def size(self) -> int | None:
        return None if (shape := self.static) is None else math.prod(shape)

    @property
    def items(self) -> list[Any]:
        """The values; empty if they are not known."""
        return [] if self.value is None else list(self.value.ravel().tolist())

    def axis(self, index: int) -> int | None:
        return self.shape[index] if self.shape and -len(self.shape) <= index < len(self.shape) else None

    def __str__(self) -> str:
        sizes = ", ".join("?" if size is None else str(size) for size in self.shape or ())
        return f"{self.type_name or 'unknown type'} ({'any shape' if self.shape is None else sizes})"


UNKNOWN = Fact(origin=Origin.STORED)


def of_type(kind: onnx.TypeProto) -> tuple[int, Dims | None]:
    tensor = kind.tensor_type
    if not tensor.HasField("shape"):
        return tensor.elem_type, None
    sizes = (axis.dim_value if axis.HasField("dim_value") else -1 for axis in tensor.shape.dim)
    return tensor.elem_type, tuple(None if size < 0 else size for size in sizes)


class Step:
    """A node, its place, and what is known of its inputs. `step[i]` is `UNKNOWN` for an input that is left out."""

    def __init__(self, node: onnx.NodeProto, where: str, opset: int, inputs: list[Fact | None]) -> None:
        self.node, self.op, self.where, self.opset, self.inputs = node, node.op_type, where, opset, inputs
        self.attributes: dict[str, Any] = {}
        for attribute in node.attribute:
            with contextlib.suppress(ValueError):
                self.attributes[attribute.name] = _readable(onnx.helper.get_attribute_value(attribute))

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def __getitem__(self, index: int) -> Fact:
        return (self.inputs[index] if index < len(self.inputs) else None) or UNKNOWN

    def describe(self, index: int) -> str:
        return f"`{self.node.input[index]}` is {self[index]}"

    def describe_inputs(self) -> str:
        return "; ".join([self.describe(index) for index in range(len(self.inputs)) if self.has(index)][:6])


def _readable(value: Any) -> Any:
    if isinstance(value, list):
        return [_readable(item) for item in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value
