"""One report from what the tables predict and what TensorRT itself said."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from trtkit.findings import Finding, Report

_LISTED = 20
_TRUE_OF_THE_MODEL = ("onnx-invalid", "shape-mismatch", "model-too-large")
_NODE = re.compile(r"(node `|the \S+ node that makes `).*", re.DOTALL)


@dataclass(frozen=True)
class Verdict:
    """What the installed TensorRT found, whether it got as far as an engine, and the plugins that it has."""

    findings: Sequence[Finding]
    built: bool = False
    plugins: Collection[str] = ()

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Verdict:
        return cls([Finding.from_dict(item) for item in data["findings"]], data["built"], data["plugins"])


def merge(predicted: Sequence[Finding], verdict: Verdict, title: str) -> list[Finding]:
    """TensorRT decides whether there is an error. The tables add clearer words, and the later problems."""
    said, supplied = verdict.findings, tuple(f" for {name}" for name in verdict.plugins)
    predicted = [item for item in predicted if not (item.code == "unsupported-op" and item.message.endswith(supplied))]
    errors = [finding for finding in predicted if finding.severity == "error"]
    others = [finding for finding in predicted if finding.severity != "error"]
    if verdict.built:
        # A fault in the model stays one even if this TensorRT overlooks it; a limit that it lacks is no finding.
        faults = [item for item in errors if item.code in _TRUE_OF_THE_MODEL]
        return [*(_softened(finding, f"{title} builds it all the same") for finding in faults), *others]
    if all(finding.severity != "error" for finding in said):
        remark = f"the parser of {title} accepts it; the builder may not"
        return [*(_softened(finding, remark) for finding in errors), *said, *others]
    by_node: dict[str, Finding] = {}
    for finding in errors:
        by_node.setdefault(_node(finding.where) or finding.where, finding)
    merged, used = [], set()
    for finding in said:
        node = _node(finding.where)
        match = by_node.get(node) if node else _likeliest(finding, errors)
        if match is None or finding.severity != "error":
            merged.append(finding)
        elif match not in used:
            used.add(match)
            evidence = "\n".join(filter(None, [match.evidence, finding.evidence and f"{title}: {finding.evidence}"]))
            if finding.code == "native-crash":
                match = replace(finding, where=match.where, help=match.help)
                evidence = "\n".join(filter(None, [by_node.get(node, match).evidence, finding.evidence]))
            merged.append(replace(match, evidence=evidence))
    return [*merged, *(finding for finding in errors if finding not in used), *others]


def grouped(findings: Iterable[Finding]) -> Report:
    """One finding for each kind of problem, which lists its other places."""
    groups: dict[tuple[str, ...], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.code, finding.severity, finding.message, finding.help), []).append(finding)
    return Report(map(_summary, groups.values()))


def _summary(group: list[Finding]) -> Finding:
    first = group[0]
    rest = [place for place in dict.fromkeys(finding.where for finding in group) if place != first.where]
    lines = [finding.evidence for finding in group if finding.where == first.where and finding.evidence][:_LISTED]
    lines += [f"also at {place}" for place in rest[:_LISTED]]
    if len(rest) > _LISTED:
        lines.append(f"and at {len(rest) - _LISTED:,} more places")
    return replace(first, evidence="\n".join(dict.fromkeys(lines)))


def _node(place: str) -> str:
    match = _NODE.search(place)
    return match[0] if match else ""


def _likeliest(finding: Finding, errors: Sequence[Finding]) -> Finding | None:
    """For a refusal that names no node: the first prediction of the same kind, or of any kind if it names no cause."""
    vague = finding.code in ("parse-failed", "build-failed", "native-crash")
    return next((error for error in errors if vague or error.code == finding.code), None)


def _softened(finding: Finding, remark: str) -> Finding:
    return replace(finding, severity="warning", evidence="\n".join(filter(None, [finding.evidence, remark])))
