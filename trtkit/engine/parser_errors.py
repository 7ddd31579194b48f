"""The errors of TensorRT's ONNX parser as findings, each with its node."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from trtkit.engine.api import TensorRT
from trtkit.engine.errors import NodeLocator, parser_name
from trtkit.findings import Finding
from trtkit.graph import locations
from trtkit.graph import source as sources

_INVALID_NODE = re.compile(r"Invalid Node - (.*)")
_NOISE = re.compile(
    r"^(\S+:\d+: )?(While parsing node|--- (Begin|End) node|ERROR: |input: |In node )|CUDA|INT64 weights"
)


def parser_errors(trt: TensorRT, parser: Any, path: Path, reached: str) -> list[Finding]:
    """`reached` is the name of the last node that the parser started on."""
    source = sources.read(path)
    locator = NodeLocator(source.proto, trt.title)
    logged = [line for line in trt.take_messages() if not _NOISE.search(line)]
    findings = []
    for problem in map(parser.get_error, range(parser.num_errors)):
        text = "\n".join(line for line in problem.desc().strip().splitlines() if "catchCudaError" not in line)
        if text == "false":  # all that the parser says about an operator that it knows of and lacks
            text = f"({problem.func()}) {problem.code().name}: false"
        elif "import initializer" in text:  # only the log says which, and why
            text = "\n".join([text, *logged[-3:]])
        where = _place(problem, text, locator, source, reached) or source.name
        findings.append(locator.finding(text, where, "parse-failed"))
    text = "\n".join(logged)
    return findings or [locator.finding(text, locator.mentioned(text) or source.name, "parse-failed")]


def _place(problem: Any, text: str, locator: NodeLocator, source: sources.Source, reached: str) -> str:
    nodes = source.proto.graph.node
    # The index is that of the outermost node. From TensorRT 10 an error also has the operator, and the name if any.
    name, op = (problem.node_name(), problem.node_operator()) if hasattr(problem, "node_name") else ("", "")
    if match := _INVALID_NODE.search(text):
        name = name or match[1].strip()
    if 0 <= problem.node() < len(nodes):
        suspects = list(locations.within(nodes[problem.node()], source.proto))
        suspects = [(node, place) for node, place in suspects if node.op_type == op] or suspects
        named = (place for wanted in (name, reached) for node, place in suspects if parser_name(node) == wanted)
        return next(named, suspects[0][1])
    if place := locator.named(name, op):
        return place
    return (
        locator.of_input(text, problem.file())
        or locator.mentioned(text)
        or ("import" in problem.func() and "Model" not in problem.func() and locator.named(reached))
        or ""
    )
