"""Deciding whether `deploy` builds a model as it is, or an edited one."""

from __future__ import annotations

from dataclasses import replace

from trtkit.deployment.jobs import Samples
from trtkit.findings import Report, TrtkitError
from trtkit.graph import fp16
from trtkit.graph.edits.api import to_fp16
from trtkit.graph.edits.result import Edit
from trtkit.graph.samples import random_feeds
from trtkit.graph.source import Source
from trtkit.releases.targets import resolve
from trtkit.repair.calibration import Calibration
from trtkit.repair.fix import fix

_MAX_RANGE_SAMPLES = 16


def prepare(source: Source, target: str | None, linted: Report, precision: str, samples: Samples) -> Edit | None:
    """An edit if lint found something, INT8 needs its scales, or plain FP16 would be wrong. Otherwise None."""
    given = {"feeds": samples.feeds, "images": samples.images}
    if precision == "int8" and source.precision != "int8":
        return fix(source, target=target, precision=precision, **given)
    edit = None
    try:
        if linted.errors or linted.warnings:
            edit = fix(source, target=target, **given)
        current = Source(edit.model) if edit else source
        if (precision, source.precision) == ("fp16", "fp32") and (
            half := _in_fp16(source, current, target, linted, samples)
        ):
            edit = edit.then(half) if edit else half
    except TrtkitError:
        pass  # these edits are precautions: the build and the comparison that follow report the real problem
    return edit if edit and edit.changes else None


def _in_fp16(source: Source, current: Source, target: str | None, linted: Report, samples: Samples) -> Edit | None:
    """An FP16 model with some nodes kept in FP32; None if what the builder does by itself will do, which is faster."""
    chooses_precisions = not resolve(target).has_feature("strong-types")
    feeds = Calibration(source, samples.feeds, samples.images).fitted(current, _MAX_RANGE_SAMPLES)
    if not feeds and chooses_precisions and "fp16-overflow" not in linted.codes:
        return None
    feeds = feeds or [random_feeds(current.inputs, current.metadata, samples.shapes)]
    try:
        edit = to_fp16(current, feeds)
        return edit if "fp16-overflow" in edit.report.codes else None
    except TrtkitError as problem:
        if chooses_precisions or problem.code != "edit-changed-outputs":
            raise
    edit = to_fp16(current, feeds, keep={node.op_type for node in current.proto.graph.node} - fp16.PRODUCTS)
    why = "kept all but convolutions and matrix products in FP32: FP16 throughout loses too much accuracy"
    return replace(edit, changes=[*edit.changes, why])
