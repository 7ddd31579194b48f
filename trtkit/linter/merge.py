"""Merge what the support tables predict with what TensorRT itself reported."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from trtkit.findings import Finding, Report
from trtkit.findings.terminal import plural

_MAX_LISTED = 20
_MODEL_ERRORS = ("onnx-invalid", "shape-mismatch", "model-too-large")
_NODE = re.compile(r"(node `|the \S+ node that produces `).*", re.DOTALL)


@dataclass(frozen=True)
class Verdict:
    """What the installed TensorRT found, whether it built an engine, and its registered plugins."""

    findings: Sequence[Finding]
    built: bool = False
    plugins: Collection[str] = ()

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Verdict:
        return cls([Finding.from_dict(item) for item in data["findings"]], data["built"], data["plugins"])


def merge(predicted: Sequence[Finding], verdict: Verdict, title: str) -> list[Finding]:
    """TensorRT decides whether there is an error. The tables add clearer messages, and the errors after the first."""
    reported, provided = verdict.findings, tuple(f" for {name}" for name in verdict.plugins)
    predicted = [item for item in predicted if not (item.code == "unsupported-op" and item.message.endswith(provided))]
    errors = [finding for finding in predicted if finding.severity == "error"]
    others = [finding for finding in predicted if finding.severity != "error"]
    if verdict.built:
        # An invalid model is still reported if TensorRT builds it; a wrongly predicted limitation is dropped.
        model_errors = [item for item in errors if item.code in _MODEL_ERRORS]
        return [*(_downgraded(finding, f"{title} builds it anyway") for finding in model_errors), *others]
    if all(finding.severity != "error" for finding in reported):
        remark = f"the parser of {title} accepts it; the builder may not"
        return [*(_downgraded(finding, remark) for finding in errors), *reported, *others]
    by_node: dict[str, Finding] = {}
    for finding in errors:
        by_node.setdefault(_node(finding.where) or finding.where, finding)
    merged, used = [], set()
    for finding in reported:
        node = _node(finding.where)
        match = by_node.get(node) if node else _best_match(finding, errors)
        if match is None or finding.severity != "error":
            merged.append(finding)
        elif match not in used:
            used.add(match)
            if finding.code == "native-crash":
                evidence = _lines(match.evidence if node else "", finding.evidence)
                merged.append(replace(finding, where=match.where, help=match.help, evidence=evidence))
            else:
                logged = f"{title}: {finding.evidence}" if finding.evidence else ""
                merged.append(replace(match, evidence=_lines(match.evidence, logged)))
    return [*merged, *(finding for finding in errors if finding not in used), *others]


def grouped(findings: Iterable[Finding]) -> Report:
    """One finding for each kind of problem, which lists its other locations."""
    groups: dict[tuple[str, ...], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.code, finding.severity, finding.message, finding.help), []).append(finding)
    return Report(map(_summary, groups.values()))


def _summary(group: list[Finding]) -> Finding:
    first = group[0]
    rest = [location for location in dict.fromkeys(finding.where for finding in group) if location != first.where]
    lines = [finding.evidence for finding in group if finding.where == first.where and finding.evidence][:_MAX_LISTED]
    lines += [f"also at {location}" for location in rest[:_MAX_LISTED]]
    if len(rest) > _MAX_LISTED:
        lines.append(f"and at {plural(len(rest) - _MAX_LISTED, 'more location')}")
    return replace(first, evidence="\n".join(dict.fromkeys(lines)))


def _node(location: str) -> str:
    match = _NODE.search(location)
    return match[0] if match else ""


def _best_match(finding: Finding, errors: Sequence[Finding]) -> Finding | None:
    """For an error that names no node: the first prediction of the same kind, or of any kind if it names no cause."""
    vague = finding.code in ("parse-failed", "build-failed", "native-crash")
    return next((error for error in errors if vague or error.code == finding.code), None)


def _downgraded(finding: Finding, remark: str) -> Finding:
    return replace(finding, severity="warning", evidence=_lines(finding.evidence, remark))


def _lines(*parts: str) -> str:
    return "\n".join(filter(None, parts))
