"""`compare`: do two models, or two sets of outputs, agree?"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from trtkit.cuda.arrays import to_host
from trtkit.engine.load import opened
from trtkit.engine.runner import Runner
from trtkit.findings import Finding, Report, failure, note
from trtkit.graph.outputs.comparator import Comparator
from trtkit.graph.outputs.metrics import Metric
from trtkit.graph.outputs.tolerance import TOLERANCES
from trtkit.graph.reference import Feeds
from trtkit.graph.samples import as_samples
from trtkit.measure.comparison import divergence
from trtkit.measure.comparison.result import Comparison
from trtkit.vision.tasks import TASKS, image_feeds


def compare(
    reference: Any,
    candidate: Any,
    feeds: Any = None,
    *,
    images: Any = None,
    precision: str | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    task: str = "auto",
    locate: bool = False,
) -> Comparison:
    """Compare each output, and the results in the task's own terms.

    Args:
        reference, candidate: each a model, an engine, a `Runner`, or outputs already computed (a dict or an array).
        feeds: the input for both, or a list of inputs. With neither this nor `images`, seeded random input is used.
        images: files, folders or arrays to prepare as `Detector`, `Segmenter` or `Classifier` would by default.
        precision: which tolerances apply: "fp32", "fp16" or "int8". By default the lower precision of the two.
        atol, rtol: replace those tolerances by `|candidate - reference| <= atol + rtol * |reference|`.
        task: "detect" matches boxes, "segment" measures Dice and IoU, "classify" compares top-1, "none" does none of
            these, and "auto" goes by the outputs.
        locate: if they differ, walk the reference's graph and name the first tensor that does. For an engine this
            builds a second one, with every tensor as an output.

    Returns:
        A `Comparison`. A mismatch does not raise: check `passed`, or call `require()`.

    Raises:
        TrtkitError: `invalid-argument` for a bad setting or combination of arguments, `input-name`, `input-type` or
            `shape-mismatch` for feeds that do not fit, or any error of `load`.

    Example:
        >>> import numpy as np
        >>> import trtkit
        >>> expected = np.linspace(0, 1, 10, dtype=np.float32)
        >>> trtkit.compare(expected, expected + 1e-7).passed
        True
        >>> trtkit.compare(expected, expected + 0.1).report.codes
        ['output-mismatch']
    """
    metrics = {"auto": None, **{name: item.metric for name, item in TASKS.items()}, "none": Metric}
    if precision not in (None, *TOLERANCES) or task not in metrics:
        raise failure("invalid-argument", f"precision is one of {list(TOLERANCES)}, and task one of {list(metrics)}")
    if not all(limit is None or limit >= 0 for limit in (atol, rtol)):
        raise failure("invalid-argument", "atol and rtol must be zero or more")
    with contextlib.ExitStack() as stack:
        sides = [_open_side(side, stack) for side in (reference, candidate)]
        runners = [side for side in sides if isinstance(side, Runner)]
        findings = [finding for runner in runners for finding in runner.report]
        precision = precision or _precision(sides, findings)
        tolerance = dataclasses.replace(TOLERANCES[precision], atol=atol, rtol=rtol)
        metadata = {key: value for runner in runners for key, value in runner.metadata.items()}
        if locate and (len(runners) != 2 or runners[0].source is None):
            raise failure("invalid-argument", "to locate a difference, compare an ONNX model with a model or an engine")
        comparator = Comparator(tolerance, metadata, metrics[task])
        count, first_failing = 0, None
        for sample in _samples(runners, feeds, images, metadata, findings):
            expected, actual = (side.run(sample) if isinstance(side, Runner) else side for side in sides)
            comparator.add(*_with_matching_names(expected, actual), sample)
            count += 1
            if first_failing is None and not all(found.passed for found in comparator.differences):
                first_failing = sample
        findings += [*(_with_advice(finding, precision) for finding in comparator.errors), *comparator.caveats]
        if locate and not Report(findings).ok:
            sample = sample if first_failing is None else first_failing
            findings.insert(0, divergence.locate(runners[0], runners[1], sample, tolerance))
    names = _title(sides[0], "the reference"), _title(sides[1], "the candidate")
    return Comparison(*names, precision, count, comparator.differences, comparator.score, Report(findings))


def _title(side: Runner | Feeds, default: str) -> str:
    return f"{side.name} in {side.backend}" if isinstance(side, Runner) else default


def _open_side(given: Any, stack: contextlib.ExitStack) -> Runner | dict[str, np.ndarray]:
    if isinstance(given, Mapping):
        return {name: to_host(array) for name, array in given.items()}
    return {"": to_host(given)} if hasattr(given, "shape") else stack.enter_context(opened(given))


def _precision(sides: list[Any], findings: list[Finding]) -> str:
    known = []
    for side in sides:
        if not isinstance(side, Runner):
            known.append("fp16" if any(array.dtype.name.endswith("float16") for array in side.values()) else "fp32")
            continue
        known.append(side.precision or "fp16")
        if not side.precision:
            message = f"nothing records the precision of {side.name}, so FP16 is assumed"
            findings.append(note("precision-unknown", message, help="give `precision` to use other tolerances"))
    return max(known, key=list(TOLERANCES).index)


def _samples(
    runners: list[Runner], feeds: Any, images: Any, metadata: Mapping[str, Any], findings: list[Finding]
) -> Iterable[Any]:
    if feeds is not None and images is not None:
        raise failure("invalid-argument", "give feeds or images, not both")
    if not runners:
        return [None]
    strictest = max(runners, key=_strictness)
    if images is None and feeds is None and len(runners) == 2:
        advice = "give real samples: overflow and lost accuracy may show only on them"
        findings.append(note("weak-evidence", "the comparison used random input", help=advice))
        return [_with_int64(strictest.sample(), runners)]
    samples: Iterable[Any] = () if feeds is None else as_samples(feeds)
    if images is not None:
        samples = image_feeds(strictest, images, metadata)
    if len(runners) == 1 and len(samples := list(samples)) != 1:
        raise failure("invalid-argument", "to compare a model with stored outputs, give the one input they came from")
    return samples


def _strictness(runner: Runner) -> tuple[bool, bool]:
    """Samples must fit both sides, so they are made for an engine, or else for a model with static shapes."""
    return bool(runner.profiles), not any(spec.dynamic for spec in runner.inputs.values())


def _with_int64(sample: dict[str, np.ndarray], runners: list[Runner]) -> dict[str, np.ndarray]:
    """TensorRT 8 turns INT64 inputs into INT32. Its engines take either, and the model only INT64."""
    wide = {name for runner in runners for name, spec in runner.inputs.items() if spec.dtype == np.int64}
    return {name: array.astype(np.int64) if name in wide else array for name, array in sample.items()}


def _with_matching_names(expected: Feeds, actual: Feeds) -> tuple[Feeds, Feeds]:
    """A bare array takes the name of the other side's only output."""
    if len(expected) == 1 and len(actual) == 1 and "" in (*expected, *actual):
        name = max([*expected, *actual]) or "output"
        return {name: next(iter(expected.values()))}, {name: next(iter(actual.values()))}
    return expected, actual


def _with_advice(finding: Finding, precision: str) -> Finding:
    if precision == "fp32" or finding.code == "output-missing":
        return finding
    if (finding.code, precision) == ("output-not-finite", "fp16") and finding.evidence.endswith("candidate"):
        message = finding.message.replace("does not match the reference", "is not finite, likely from FP16 overflow")
        finding = dataclasses.replace(finding, code="fp16-overflow", message=message)
    return dataclasses.replace(finding, help="compare an FP32 engine too: if that agrees, precision is the cause")
