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


def parser_errors(trt: TensorRT, parser: Any, path: Path, last_node: str) -> list[Finding]:
    """`last_node` is the name of the last node that the parser started on."""
    source = sources.read(path)
    locator = NodeLocator(source.proto, trt.title)
    logged = [line for line in trt.take_messages() if not _NOISE.search(line)]
    findings = []
    for problem in map(parser.get_error, range(parser.num_errors)):
        text = "\n".join(line for line in problem.desc().strip().splitlines() if "catchCudaError" not in line)
        if text == "false":  # all that the parser says about an operator that it recognises but does not support
            text = f"({problem.func()}) {problem.code().name}: false"
        elif "import initializer" in text:  # only the log says which, and why
            text = "\n".join([text, *logged[-3:]])
        where = _location(problem, text, locator, source, last_node) or source.name
        findings.append(locator.finding(text, where, "parse-failed"))
    text = "\n".join(logged)
    return findings or [locator.finding(text, locator.mentioned(text) or source.name, "parse-failed")]


def _location(problem: Any, text: str, locator: NodeLocator, source: sources.Source, last_node: str) -> str:
    nodes = source.proto.graph.node
    # The index is that of the outermost node. From TensorRT 10 an error also has the operator, and the name if any.
    name, op = (problem.node_name(), problem.node_operator()) if hasattr(problem, "node_name") else ("", "")
    if match := _INVALID_NODE.search(text):
        name = name or match[1].strip()
    if 0 <= problem.node() < len(nodes):
        candidates = list(locations.within(nodes[problem.node()], source.proto))
        candidates = [(node, location) for node, location in candidates if node.op_type == op] or candidates
        named = (where for key in (name, last_node) for node, where in candidates if parser_name(node) == key)
        return next(named, candidates[0][1])
    location = locator.named(name, op) or locator.of_input(text, problem.file()) or locator.mentioned(text)
    if not location and "import" in problem.func() and "Model" not in problem.func():
        return locator.named(last_node)
    return location
