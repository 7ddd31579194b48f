"""What static analysis knows about each tensor and node."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from trtkit.graph import initializers
from trtkit.graph.shape_inference import extents
from trtkit.graph.surgery import attributes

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
    beyond_int32: str = ""  # describes a value in it that overflows INT32
    float_input: str = ""  # the floating-point model input that it is computed from by simple arithmetic
    misread: str = ""  # the location of an earlier node that the target's parser misreads

    @classmethod
    def declared(cls, kind: onnx.TypeProto) -> Fact:
        shape = extents(kind)
        dims = None if shape is None else tuple(None if size < 0 else size for size in shape)
        return cls(kind.tensor_type.elem_type, dims)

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


class NodeFacts:
    """A node, its location, and what is known about its inputs. `node[i]` is `UNKNOWN` for an omitted input."""

    def __init__(self, proto: onnx.NodeProto, where: str, opset: int, inputs: list[Fact | None]) -> None:
        self.proto, self.op, self.where, self.opset, self.inputs = proto, proto.op_type, where, opset, inputs
        self.attributes = attributes(proto)

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def __getitem__(self, index: int) -> Fact:
        return (self.inputs[index] if index < len(self.inputs) else None) or UNKNOWN

    def describe(self, index: int) -> str:
        return f"`{self.proto.input[index]}` is {self[index]}"

    def describe_inputs(self) -> str:
        return "; ".join([self.describe(index) for index in range(len(self.inputs)) if self.has(index)][:6])
