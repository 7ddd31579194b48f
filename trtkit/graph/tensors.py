"""The name, type and shape of a model's inputs and outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Shape = tuple[int, ...]


@dataclass(frozen=True)
class TensorSpec:
    """The name, type and shape of one input or output of a model.

    Attributes:
        name: the tensor's name.
        dtype: its NumPy type.
        shape: its shape, with -1 for each dynamic axis; None if the model does not declare the rank.
        dynamic: whether any axis is dynamic, or the rank is unknown.
    """

    name: str
    dtype: np.dtype[Any]
    shape: Shape | None

    @property
    def dynamic(self) -> bool:
        return self.shape is None or -1 in self.shape

    def accepts(self, shape: Sequence[int]) -> bool:
        """Whether an array of `shape` has this tensor's rank, and its size on every static axis."""
        if self.shape is None:
            return True
        return len(shape) == len(self.shape) and all(
            expected in (-1, actual) for expected, actual in zip(self.shape, shape, strict=True)
        )

    def to_dict(self) -> dict[str, Any]:
        """The `name`, `dtype` and `shape` as JSON values."""
        return {"name": self.name, "dtype": self.dtype.name, "shape": None if self.shape is None else list(self.shape)}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> TensorSpec:
        """The spec that `data`, a result of `to_dict`, describes."""
        return cls(data["name"], dtype_named(data["dtype"]), None if data["shape"] is None else tuple(data["shape"]))

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype.name} {'(any shape)' if self.shape is None else self.shape}"


def dtype_named(name: str) -> np.dtype[Any]:
    """Like `np.dtype(name)`, but also supports bfloat16 and the 8-bit and 4-bit types."""
    if name.startswith(("bfloat", "float8", "float4", "int4", "uint4")):
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, name))
    return np.dtype(name)


def is_float(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name
