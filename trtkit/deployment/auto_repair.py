"""Deciding whether `deploy` builds a model as it is, or an edited one."""

from __future__ import annotations

from trtkit.deployment.jobs import Samples
from trtkit.findings import Report, TrtkitError
from trtkit.graph.edits.api import to_fp16
from trtkit.graph.edits.result import Edit
from trtkit.graph.source import Source
from trtkit.releases.targets import resolve
from trtkit.repair.calibration import Calibration
from trtkit.repair.fix import fix

_MAX_RANGE_SAMPLES = 16


def prepare(source: Source, target: str | None, linted: Report, precision: str, samples: Samples) -> Edit | None:
    """An edit if lint found something, INT8 needs its scales, or the samples overflow FP16. Otherwise None."""
    given = {"feeds": samples.feeds, "images": samples.images}
    if precision == "int8" and source.precision != "int8":
        return fix(source, target=target, precision=precision, **given)
    edit = None
    try:
        if linted.errors or linted.warnings:
            edit = fix(source, target=target, **given)
        current = Source(edit.model) if edit else source
        converts = precision == "fp16" and source.precision == "fp32"
        feeds = Calibration(source, **given).fitted(current, _MAX_RANGE_SAMPLES) if converts else None
        # Random input is a poor guide, but better than none where TensorRT will not choose precisions itself.
        at_risk = "fp16-overflow" in linted.codes or resolve(target).has_feature("strong-types")
        if converts and (feeds or at_risk):
            in_fp16 = to_fp16(current, feeds)
            if "fp16-overflow" in in_fp16.report.codes:  # otherwise the builder's own choice of precisions is faster
                edit = edit.then(in_fp16) if edit else in_fp16
    except TrtkitError:
        pass  # these edits are precautions: the build and the comparison that follow report the real problem
    return edit if edit and edit.changes else None
