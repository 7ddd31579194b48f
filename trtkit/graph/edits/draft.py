"""An edited model that has not been checked yet, and how to check it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import onnx

from trtkit.findings import Finding
from trtkit.graph.outputs import heads
from trtkit.graph.outputs.differences import Difference, Tolerance
from trtkit.graph.reference import Evaluator, Feeds
from trtkit.graph.samples import varied_feeds
from trtkit.graph.source import Source

ROUNDING = Tolerance(1e-4)  # what reordering FP32 arithmetic can do
HALF_ROUNDING = Tolerance(1e-2, 1e-2)  # and FP16 arithmetic


@dataclass
class Oracle:
    """Says what the edited model should give. This one expects the same outputs from the same inputs."""

    tolerance: Tolerance = ROUNDING
    advice: ClassVar[str] = ""  # what to do if the edit is refused

    def original(self, before: Source) -> Source:
        """The model to judge against."""
        return before

    def feeds(self, before: Source, after: Source) -> list[Feeds]:
        """Input for the original, when the caller gave none: at two shapes if it is dynamic, where both allow it."""
        narrowed = {name: after.inputs.get(name, spec) for name, spec in before.inputs.items()}
        specs = {name: narrowed[name] if spec.dynamic else spec for name, spec in before.inputs.items()}
        return varied_feeds(before, specs)

    def judge(self, feeds: Feeds, expected: Feeds, before: Evaluator, after: Evaluator) -> Iterator[Difference]:
        """`expected` is what the original gave for `feeds`."""
        yield from self.compare(expected, after(feeds))

    def compare(self, expected: Feeds, got: Feeds) -> Iterator[Difference]:
        for name, wanted in expected.items():
            if name not in got:
                yield Difference(name, 0, 0, 0, 0, "output-missing", "the edited model has no such output")
                continue
            found = got[name]
            if wanted.dtype.kind == "f" and wanted.shape == found.shape:  # a NaN that was there before is no change
                both = np.isnan(wanted) & np.isnan(found)
                wanted, found = (wanted[~both], found[~both]) if both.any() else (wanted, found)
            yield from heads.differences(name, wanted, found, self.tolerance)


@dataclass
class Draft:
    model: onnx.ModelProto
    changes: list[str]
    oracle: Oracle = field(default_factory=Oracle)
    findings: list[Finding] = field(default_factory=list)
