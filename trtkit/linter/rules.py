"""Applying the rules in `tables/` to a node. docs/development/extending.md describes their form."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import onnx

from trtkit.findings import Finding, error, warning
from trtkit.linter.conditions import CONDITIONS
from trtkit.linter.facts import Step
from trtkit.releases.targets import Target, table

Rule = Mapping[str, Any]
TABLES = ("impossible", "refused", "ignored")


def matching(name: str, step: Step, target: Target) -> Iterator[Rule]:
    for rule in _by_operator(name, target).get(step.op, ()):
        if all(CONDITIONS[condition](step, argument) for condition, argument in rule["when"].items()):
            yield rule


def findings(name: str, step: Step, target: Target) -> list[Finding]:
    return [_finding(name, rule, step, target) for rule in matching(name, step, target)]


def as_read(step: Step, target: Target) -> Step | None:
    """The node as the target's parser understands it; None if that gives the same shapes."""
    readings = [rule["read_as"] for rule in matching("ignored", step, target) if "read_as" in rule]
    if not readings:
        return None
    node = onnx.NodeProto()
    node.CopyFrom(step.node)
    for reading in readings:
        del node.input[reading.get("inputs", len(node.input)) :]
        for attribute in list(node.attribute):
            if attribute.name in reading.get("without", ()):
                node.attribute.remove(attribute)
            elif attribute.name in reading.get("emptied", ()):
                attribute.ClearField("i")
                attribute.ClearField("ints")
        node.attribute.extend(onnx.helper.make_attribute(*pair) for pair in reading.get("with", {}).items())
    return Step(node, step.where, step.opset, step.inputs[: len(node.input)])


@functools.cache
def _by_operator(name: str, target: Target) -> dict[str, list[Rule]]:
    found: dict[str, list[Rule]] = {}
    for rule in table(name):
        if "in" not in rule or target.within(rule["in"]):
            for op in rule["ops"].split():
                found.setdefault(op, []).append(rule)
    return found


def _finding(name: str, rule: Rule, step: Step, target: Target) -> Finding:
    shown = [f"{key}={value}" for key, value in step.attributes.items() if f"`{key}`" in rule["what"]]
    details = {"where": step.where, "evidence": ", ".join(shown)[:200] or step.describe_inputs()}
    what = rule["what"].replace("{op}", step.op)
    advice = rule.get("help", "export the model again, or undo the edit that caused this")
    advice = advice.replace("{fix}", f"`trtkit fix MODEL -o OUT --target {target.name}`")
    if target.within(rule.get("crashes", "")):
        return error("native-crash", f"{target.title} crashes on {what}", help=advice, **details)
    if name == "impossible":
        return error("onnx-invalid", f"{what} is not valid ONNX", help=advice, **details)
    if name == "ignored":
        return warning("attribute-ignored", f"{target.title} {what}", help=advice, **details)
    code = "unsupported-dtype" if "types" in rule["when"] else "unsupported-attribute"
    return error(code, f"{target.title} does not support {what}", help=advice, **details)
