"""Compare two models at the ends of their shape ranges, where a size that was baked in or mishandled shows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from trtkit.engine.profiles import Profile, ShapeRange
from trtkit.engine.runner import Runner
from trtkit.findings import Finding, TrtkitError, note, warning
from trtkit.graph.outputs.comparator import Comparator
from trtkit.graph.reference import Feeds
from trtkit.graph.samples import batches, row_count
from trtkit.graph.tensors import Shape
from trtkit.graph.variations import joined, reshaped

MAX_ELEMENTS = 1 << 25  # of one input, which the reference runs on the CPU
_BATCH = 3


@dataclass
class RangeCheck:
    """`tested` names the shapes that were compared, beyond those of the samples."""

    reference: Runner
    candidate: Runner
    comparator: Comparator
    tested: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    failing: Feeds | None = None  # the input on which the outputs differ

    def run(self, profiles: Sequence[Profile], samples: Sequence[Feeds], seen: set[tuple[Shape, ...]]) -> None:
        """`seen` has the input shapes that were compared already. Without `profiles`, only the batch is varied."""
        for title, shapes, least in _ends(profiles or self._batch_range(samples[0])):
            if (smaller := _within_limit(shapes, least)) != shapes:
                message = f"the {title} shapes are too large for the reference, which takes {MAX_ELEMENTS:,} elements"
                tried = f"{_text(smaller)} was compared instead" if smaller else "they were not compared"
                self.findings.append(note("check-skipped", message, evidence=f"{_text(shapes)}; {tried}"))
            key = tuple(tuple(smaller.get(name, array.shape)) for name, array in samples[0].items())
            if smaller and key not in seen:
                seen.add(key)
                name = f"{title} {_text(smaller)}" if profiles else _text(smaller)
                self._compare(reshaped(samples, smaller), name, declared=bool(profiles))
            if any(finding.severity == "error" for finding in self.findings):
                return

    def _batch_range(self, sample: Feeds) -> list[Profile]:
        shapes = {
            name: sample[name].shape for name, spec in self.candidate.inputs.items() if (spec.shape or (0,))[0] < 0
        }
        if len({shape[0] for shape in shapes.values()}) != 1:
            return []
        return [
            {
                name: ShapeRange((1, *shape[1:]), shape, (max(_BATCH, shape[0]), *shape[1:]))
                for name, shape in shapes.items()
            }
        ]

    def _compare(self, feed: Feeds, title: str, *, declared: bool) -> None:
        parts = batches(feed, self.reference.inputs)  # a reference of a fixed batch takes the items in turn
        sizes = row_count(parts[0]), row_count(feed)
        fits = all(spec.accepts(parts[0][name].shape) for name, spec in self.reference.inputs.items())
        if not fits or sizes[0] * len(parts) != sizes[1]:
            if declared:
                self.findings.append(note("check-skipped", f"the reference does not take the shapes {title}"))
            return
        try:
            results = [self.reference.run(part) for part in parts]
        except TrtkitError as problem:
            if declared:
                message, advice = f"the reference does not run at {title}", "narrow the range, or repair the model"
                self.findings.append(
                    warning("weak-evidence", message, evidence=problem.report[0].evidence, help=advice)
                )
            return
        if len(parts) > 1 and any(spec.dynamic for spec in self.reference.outputs.values()):
            return  # their sizes depend on the data, so nothing says how the items' results are joined
        self.tested.append(title)
        try:
            actual = self.candidate.run(feed)
        except TrtkitError as problem:
            self.findings.append(replace(problem.report[0], where=f"at {title}"))
            return
        expected = results[0]
        if len(parts) > 1:
            expected = {
                name: joined([item[name] for item in results], actual.get(name, array), *sizes)
                for name, array in expected.items()
            }
        self.comparator.add(expected, actual, feed)
        self.findings += [replace(finding, where=f"at {title}") for finding in self.comparator.errors]
        self.failing = feed if self.comparator.differs else None


def _ends(profiles: Sequence[Profile]) -> Iterator[tuple[str, dict[str, Shape], int]]:
    """Each end's name and shapes, and the smallest batch that its profile allows."""
    for number, profile in enumerate(profiles):
        least = max((limits.min[0] for limits in profile.values()), default=1)
        for end in ("opt", "min", "max"):
            title = end if len(profiles) == 1 else f"profile {number}'s {end}"
            yield title, {name: getattr(limits, end) for name, limits in profile.items()}, least


def _within_limit(shapes: dict[str, Shape], least: int) -> dict[str, Shape]:
    """The shapes with a smaller batch, if that is needed; none if even the `least` batch is too large."""
    largest = max(shapes.values(), key=math.prod, default=())
    if math.prod(largest) <= MAX_ELEMENTS:
        return shapes
    batch = MAX_ELEMENTS // math.prod(largest[1:])
    return {
        name: (batch, *shape[1:]) if shape[0] == largest[0] else shape
        for name, shape in shapes.items()
        if batch >= least
    }


def _text(shapes: dict[str, Shape]) -> str:
    return " and ".join(dict.fromkeys("x".join(map(str, shape)) for shape in shapes.values()))
