"""The output comparison that `compare`, `export`, the edits, `triage` and `deploy` all use."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from trtkit.cuda.arrays import to_host
from trtkit.findings import Finding, error, failure, warning
from trtkit.findings.terminal import plural
from trtkit.graph.outputs.box_metric import MatchedBoxes
from trtkit.graph.outputs.differences import Difference, incomparable
from trtkit.graph.outputs.evidence import Evidence, Verdict
from trtkit.graph.outputs.metrics import MaskOverlap, Metric, MetricContext, Outputs, TaskScore, TopOne
from trtkit.graph.outputs.tolerance import Tolerance
from trtkit.graph.tensors import is_float

METRICS: tuple[type[Metric], ...] = (MaskOverlap, MatchedBoxes, TopOne, Metric)  # the first that fits is used
_DEFAULT_SIZE = (640, 640)
_REAL_INPUT = "give real input, and check that the model has its trained weights"


class Comparator:
    """Call `add` with each sample's outputs, then read the `verdict`, with its `errors`, `caveats` and `basis`.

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
        self._evidence = Evidence()
        self._ignored_probe = False

    def add(self, expected: Outputs, actual: Outputs, feeds: Any = None) -> None:
        """`feeds` is the input that both came from, whose size helps to recognise the outputs."""
        if self._equal_nan:
            expected, actual = _without_shared_nan(expected, actual)
        if not (found := list(_incomparable(expected, actual))):
            found = list(self._metric(expected, feeds).add(expected, actual))
            self._observe(expected, actual, feeds)
        _merge(self._differences, found)

    @property
    def needs_probe(self) -> bool:
        """Whether all the input so far was the same, so that nothing shows if the outputs depend on it."""
        return not self._evidence.varied_input

    def probe(self, expected: Outputs, actual: Outputs, feeds: Any) -> None:
        """Like `add`, for a made-up input. It only shows whether the outputs follow the input, and is not judged."""
        if not list(_incomparable(expected, actual)):
            self._observe(expected, actual, feeds)
            self._ignored_probe = self._evidence.ignores_input

    def _observe(self, expected: Outputs, actual: Outputs, feeds: Any) -> None:
        sides = (expected, {name: actual[name] for name in expected})
        first, second = map(self._metric(expected, feeds).in_fixed_order, sides)
        self._evidence.add(first, second, _named(feeds))

    @property
    def differs(self) -> bool:
        """Whether some sample's values are out of tolerance. This is quick enough to ask after each one."""
        return not all(found.passed for found in self._differences.values())

    @property
    def differences(self) -> list[Difference]:
        found = dict(self._differences)
        for metric in self._metrics.values():
            _merge(found, [part for part in metric.pooled() if found[part.name].passed])
        return list(found.values())

    @property
    def score(self) -> TaskScore | None:
        return next(filter(None, (metric.score() for metric in self._metrics.values())), None)

    @property
    def errors(self) -> list[Finding]:
        """How the two sides differ; empty if nothing shows that they do."""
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
        """Why a match does not establish that the candidate is right: an error if there is no evidence at all."""
        return [] if self.errors else list(self._caveats())[:1]

    @property
    def warnings(self) -> list[Finding]:
        """The `caveats`, for a caller that goes on without evidence."""
        return [replace(caveat, code="weak-evidence", severity="warning") for caveat in self.caveats]

    def _caveats(self) -> Iterator[Finding]:
        differences, evidence = self.differences, self._evidence
        if not any(found.items for found in differences):
            yield error("nothing-compared", "there were no finite values to compare")
        for found in differences:
            if found.doubt:
                yield error("nothing-compared", f"output `{found.name}` shows nothing: {found.doubt}")
        if evidence.constant or evidence.ignores_input:
            what = "one value throughout" if evidence.constant else "the same outputs for different inputs"
            message = f"the reference gives {what}, so a match shows nothing"
            matched_as_asked = self._tolerance.elementwise or (self._ignored_probe and not evidence.constant)
            yield (
                warning("weak-evidence", message, help=_REAL_INPUT)
                if matched_as_asked
                else error("nothing-compared", message, help=_REAL_INPUT)
            )
        for metric in self._metrics.values():
            if doubt := metric.doubt():
                yield warning("weak-evidence", doubt[0], help=doubt[1])
        if evidence.drowned:
            message = "the outputs change with the input by no more than the two sides differ"
            yield warning("weak-evidence", message, help="give inputs that differ more")

    @property
    def verdict(self) -> Verdict:
        """A reference that is itself not finite cannot show that the candidate is wrong."""
        errors = self.errors
        if any(not (item.code == "output-not-finite" and item.evidence.endswith("reference")) for item in errors):
            return "wrong"
        return "not established" if errors or self.caveats else "right"

    @property
    def basis(self) -> str:
        """What was compared, such as "2,000 values and 200 top-1 answers"."""
        if not (values := sum(found.items for found in self.differences)):
            return "outputs that cannot be compared value by value"
        counts = [plural(values, "value")]
        counts += [plural(score.total, *metric.unit) for metric in self._metrics.values() if (score := metric.score())]
        return " and ".join(counts)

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


def _merge(differences: dict[str, Difference], new: list[Difference]) -> None:
    for found in new:
        earlier = differences.get(found.name)
        differences[found.name] = earlier.merged(found) if earlier else found


def _named(feeds: Any) -> Outputs:
    named = feeds if isinstance(feeds, Mapping) else {} if feeds is None else {"": feeds}
    return {name: to_host(array) for name, array in named.items()}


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
