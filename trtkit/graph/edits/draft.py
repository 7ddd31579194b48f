"""An edited model that has not been checked yet, and how to check it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import onnx

from trtkit.findings import Finding
from trtkit.graph.outputs.tolerance import EDIT, Tolerance
from trtkit.graph.reference import Evaluator, Feeds
from trtkit.graph.samples import varied_feeds
from trtkit.graph.source import Source

Pair = tuple[Feeds, Feeds]  # what an edited model should give, and what it gave


@dataclass
class Oracle:
    """Says what the edited model should give. This one expects the same outputs from the same inputs."""

    tolerance: Tolerance = EDIT
    advice: str = ""  # what to do if the edit is refused

    def original(self, before: Source) -> Source:
        """The model to judge against."""
        return before

    def feeds(self, before: Source, after: Source) -> list[Feeds]:
        """Input for the original, when the caller gave none: at two shapes if it is dynamic, where both allow it."""
        narrowed = {name: after.inputs.get(name, spec) for name, spec in before.inputs.items()}
        specs = {name: narrowed[name] if spec.dynamic else spec for name, spec in before.inputs.items()}
        return varied_feeds(before, specs)

    def pairs(self, feeds: Feeds, expected: Feeds, before: Evaluator, after: Evaluator) -> Iterator[Pair]:
        """Outputs to compare. `expected` is what the original gave for `feeds`."""
        yield expected, after(feeds)


@dataclass
class Draft:
    model: onnx.ModelProto
    changes: list[str]
    oracle: Oracle = field(default_factory=Oracle)
    findings: list[Finding] = field(default_factory=list)
