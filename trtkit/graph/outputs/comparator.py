"""The output comparison that `compare`, `export`, the edits, `triage` and `deploy` all use."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from trtkit.findings import Finding, error, failure, warning
from trtkit.graph.outputs.box_metric import MatchedBoxes
from trtkit.graph.outputs.differences import Difference, incomparable
from trtkit.graph.outputs.metrics import MaskOverlap, Metric, MetricContext, Outputs, TaskScore, TopOne
from trtkit.graph.outputs.tolerance import Tolerance
from trtkit.graph.tensors import is_float

METRICS: tuple[type[Metric], ...] = (MaskOverlap, MatchedBoxes, TopOne, Metric)  # the first that fits is used
_DEFAULT_SIZE = (640, 640)


class Comparator:
    """Call `add` with each sample's outputs, then read `differences`, `score`, `errors` and `caveats`.

    Args:
        metadata: what the exporter recorded about the model.
        metric: the one to use. By default it is chosen from the reference's outputs.
        equal_nan: treat NaN at the same position on both sides as equal, as for an edit on random input.
    """

    def __init__(
        self,
        tolerance: Tolerance,
        metadata: Mapping[str, Any],
        metric: type[Metric] | None = None,
        *,
        equal_nan: bool = False,
    ) -> None:
        self._tolerance, self._metadata, self._requested, self._equal_nan = tolerance, metadata, metric, equal_nan
        self._metrics: dict[tuple[str, ...], Metric] = {}
        self._differences: dict[str, Difference] = {}

    def add(self, expected: Outputs, actual: Outputs, feeds: Any = None) -> None:
        """`feeds` is the input that both came from, whose size helps to recognise the outputs."""
        if self._equal_nan:
            expected, actual = _without_shared_nan(expected, actual)
        for found in list(_incomparable(expected, actual)) or self._metric(expected, feeds).add(expected, actual):
            earlier = self._differences.get(found.name)
            self._differences[found.name] = earlier.merged(found) if earlier else found

    @property
    def differences(self) -> list[Difference]:
        return list(self._differences.values())

    @property
    def score(self) -> TaskScore | None:
        return next(filter(None, (metric.score() for metric in self._metrics.values())), None)

    @property
    def errors(self) -> list[Finding]:
        """How the two sides differ; empty if they agree."""
        errors = []
        for found in self.differences:
            if not found.passed:
                what = "is missing" if found.problem == "output-missing" else "does not match the reference"
                errors.append(error(found.problem, f"output `{found.name}` {what}", evidence=found.detail))
        for score in (metric.score() for metric in self._metrics.values()):
            if score and not score.passed:
                message = "the results differ by more than rounding explains"
                errors.append(error("task-mismatch", message, evidence=score.summary))
        return errors

    @property
    def caveats(self) -> list[Finding]:
        """Reasons why a match is weak evidence, or none at all."""
        score = self.score
        for metric in self._metrics.values():
            message, advice = metric.no_evidence
            if score and not score.total and message:
                return [warning("weak-evidence", message, help=advice)]
        if any(found.items or found.problem for found in self.differences) or (score and score.total):
            return []
        return [error("nothing-compared", "there were no values to compare")]

    def _metric(self, outputs: Outputs, feeds: Any) -> Metric:
        if (names := tuple(outputs)) not in self._metrics:
            context = MetricContext(self._tolerance, _image_size(feeds), self._metadata, self._requested is not None)
            kinds = (self._requested,) if self._requested else METRICS
            metric = next(filter(None, (kind.for_outputs(outputs, context) for kind in kinds)), None)
            if metric is None:
                shapes = [array.shape for array in outputs.values()]
                raise failure("invalid-argument", kinds[0].needs, evidence=str(shapes))
            self._metrics[names] = metric
        return self._metrics[names]


def _incomparable(expected: Outputs, actual: Outputs) -> Iterator[Difference]:
    for name, array in expected.items():
        if name not in actual:
            yield Difference(name, 0, 0, 0, 0, "output-missing", f"the candidate has {list(actual)}")
        elif found := incomparable(name, array, actual[name]):
            yield found


def _without_shared_nan(expected: Outputs, actual: Outputs) -> tuple[Outputs, Outputs]:
    """With zeros where both have NaN. An output that is NaN throughout is left out, since it shows nothing."""
    expected, actual = dict(expected), dict(actual)
    for name, array in list(expected.items()):
        if is_float(array.dtype) and name in actual and actual[name].shape == array.shape and array.size:
            shared = np.isnan(array) & np.isnan(actual[name])
            if shared.all():
                del expected[name]
            elif shared.any():
                expected[name], actual[name] = (np.where(shared, 0, side) for side in (array, actual[name]))
    return expected, actual


def _image_size(feeds: Any) -> tuple[int, int]:
    first = next(iter(feeds.values()), None) if isinstance(feeds, Mapping) else feeds
    shape: tuple[int, ...] = getattr(first, "shape", ())
    return (shape[2], shape[3]) if len(shape) == 4 else _DEFAULT_SIZE
