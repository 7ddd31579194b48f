"""Run TensorRT's ONNX parser, and say what it refused. For child processes: the parser can crash."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from trtkit.engine.api import TensorRT
from trtkit.findings import TrtkitError
from trtkit.isolation.job import stage

_PARSING_NODE = re.compile(r"Parsing node: (.*) \[(\w+)\]\s*$", re.DOTALL)

_reached = {"node": ""}


def follow_log(trt: TensorRT) -> None:
    """Send TensorRT's messages to the child's log, and note each node as the parser reaches it."""

    def listen(severity: str, message: str) -> None:
        if severity != "VERBOSE":
            print(f"[TRT] [{severity[0] if severity != 'INTERNAL_ERROR' else 'F'}] {message.rstrip()}")
        elif match := _PARSING_NODE.search(message):
            _reached["node"] = match[1]
            stage("parse", f"node `{match[1]}` ({match[2]})")

    trt.listener = listen


def parse(trt: TensorRT, builder: Any, path: Path) -> tuple[Any, Any]:
    """The network, and the parser, which owns the weights and has to outlive the build."""
    stage("parse")
    network = trt.create_network(builder)
    parser = trt.module.OnnxParser(network, trt.logger)
    trt.complaints()
    _reached["node"] = ""
    if not parser.parse_from_file(str(path)):
        from trtkit.engine.parser_errors import refusals  # imports onnx, which is slow and only now needed

        raise TrtkitError(refusals(trt, parser, path, _reached["node"]))
    return network, parser
