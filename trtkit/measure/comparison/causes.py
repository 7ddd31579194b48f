"""Known causes of a failed comparison, which come before the symptoms in its report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from trtkit.engine import record as records
from trtkit.engine.runner import Runner
from trtkit.findings import Finding, TrtkitError, error, warning
from trtkit.linter import hazards
from trtkit.linter.lint import lint


def of_mismatch(reference: Runner, candidate: Runner, errors: Sequence[Finding]) -> list[Finding]:
    """What `lint` knows to be wrong with the candidate, or with the reference on the candidate's TensorRT."""
    known = hazards.in_constants(candidate.source.proto) if candidate.source else []
    if reference.source:
        own = hazards.in_constants(reference.source.proto) if candidate.source else _on_tensorrt(reference, candidate)
        known += [finding for finding in own if finding.code != "export-baked-shape"]  # both sides have that fault
    return hazards.as_causes(known, overflowed=any(finding.code == "fp16-overflow" for finding in errors))


def _on_tensorrt(model: Runner, engine: Runner) -> list[Finding]:
    assert model.source
    record = records.read(engine.path)[0] if engine.path else None
    target = None if record is None else "rtx" if record.flavour == "rtx" else record.tensorrt
    try:
        return list(lint(model.source, target, judge="tables"))
    except TrtkitError:  # there are no tables for this release
        return []


def of_class_names(reference: Mapping[str, Any], candidate: Mapping[str, Any]) -> Iterator[Finding]:
    """The same numbers under other names are other results. The arguments are the two sides' metadata."""
    expected, actual = reference.get("names", []), candidate.get("names", [])
    changed = [index for index, pair in enumerate(zip(expected, actual, strict=False)) if pair[0] != pair[1]]
    if not changed:
        return
    moved = [index for index in changed if actual[index] in expected]
    index = (moved or changed)[0]
    yield (error if moved else warning)(
        "class-names-differ",
        "the candidate has the class names in another order" if moved else "the candidate has other class names",
        evidence=f"class {index} is `{expected[index]}` in the reference, and `{actual[index]}` in the candidate",
        help="export or build it again from the model that has the right names",
    )
