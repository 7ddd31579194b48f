"""The graph while it is written: each layer's output, and the places that await weights."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import onnx

from trtkit.exporter.darknet.cfg import Section
from trtkit.findings import Finding
from trtkit.graph.surgery import Writer


class Features(NamedTuple):
    """A tensor, and its shape without the batch."""

    name: str
    channels: int
    height: int
    width: int

    def __str__(self) -> str:
        return f"{self.channels}x{self.height}x{self.width}"


@dataclass(frozen=True)
class Kernel:
    """A convolution's part of the weights file. `weight` and `bias` name the initializers that it becomes."""

    section: Section
    shape: tuple[int, int, int, int]
    normalised: bool
    weight: str
    bias: str

    @property
    def per_filter(self) -> int:
        """A bias; with batch normalisation a scale, a mean and a variance; and the filter itself."""
        return (4 if self.normalised else 1) + math.prod(self.shape[1:])

    @property
    def count(self) -> int:
        return self.shape[0] * self.per_filter


@dataclass(frozen=True)
class Head:
    """A `[yolo]` layer. `anchors` holds the width and height of those in its mask, in input pixels."""

    section: Section
    features: Features
    classes: int
    anchors: np.ndarray
    scale_x_y: float
    new_coords: bool

    @property
    def candidates(self) -> int:
        return self.features.height * self.features.width * len(self.anchors)


@dataclass
class Network:
    """`outputs` has an entry for each layer so far, which is None for a head."""

    model: onnx.ModelProto
    write: Writer
    image: Features
    outputs: list[Features | None] = field(default_factory=list)
    kernels: list[Kernel] = field(default_factory=list)
    heads: list[Head] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def previous(self, section: Section) -> Features:
        return self._output(section, -1, "") if self.outputs else self.image

    def listed(self, section: Section, key: str) -> list[Features]:
        """The outputs of the layers that an option lists, by number or counting back."""
        return [self._output(section, number, key) for number in section.integers(key)]

    def _output(self, section: Section, number: int, key: str) -> Features:
        index = number + section.index if number < 0 else number
        if not 0 <= index < section.index:
            raise section.invalid(f"`{key}` holds {number}, which is not an earlier layer", key)
        if (features := self.outputs[index]) is None:
            raise section.unsupported(f"a layer that reads the output of a [yolo], layer {index},", key)
        return features

    def number(self, value: object) -> str:
        return self.write.constant(value, np.float32)
