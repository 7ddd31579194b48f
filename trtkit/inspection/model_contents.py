"""Listing an ONNX model's tensors and operators. It runs in a child process, since onnx and ONNX Runtime can crash."""

from __future__ import annotations

import collections
from typing import Any

from trtkit.findings import Finding, TrtkitError
from trtkit.graph import recipe_lookup, tail_names
from trtkit.graph import source as sources
from trtkit.graph import tail as tails
from trtkit.graph.traversal import all_nodes
from trtkit.isolation.job import stage


def list_contents(path: str, load: bool) -> dict[str, Any]:
    stage("read")
    source = sources.read(path)
    model = source.proto
    facts: dict[str, Any] = {
        "producer": f"{model.producer_name!s} {model.producer_version!s}".strip(),
        "opset": next((item.version for item in model.opset_import if item.domain in ("", "ai.onnx")), None),
        "operators": dict(collections.Counter(str(node.op_type) for node in all_nodes(model)).most_common()),
        "metadata": source.metadata,
    }
    findings: tuple[Finding, ...] = ()
    try:
        facts["inputs"] = [spec.to_dict() for spec in source.inputs.values()]
        facts["outputs"] = [spec.to_dict() for spec in source.outputs.values()]
        recipe, found = recipe_lookup.find(source)
        facts["preprocessing"], findings = recipe.to_dict() if recipe else {}, tuple(found)
        _ = source.files  # checks the external weights
        if tails.of_model(source):
            findings = (tail_names.head_only(source.name),)
        if load:
            from trtkit.engine.onnx_runner import OnnxRunner

            stage("load")
            OnnxRunner(source).close()
    except TrtkitError as problem:
        findings += problem.report.findings
    return {**facts, "findings": [finding.to_dict() for finding in findings]}
