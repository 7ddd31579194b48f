"""How a tail, the part of a model that runs in ONNX Runtime after TensorRT, is stored with its head.

The head has two properties: a short JSON description, and the tail's ONNX model in Base64. Neither names a file. The
head's outputs are renamed, so that an engine that has lost its tail can still be told from a whole model.
"""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import onnx

from trtkit.findings import TrtkitError, failure
from trtkit.graph import source as sources
from trtkit.graph.initializers import is_external
from trtkit.graph.source import Source
from trtkit.graph.surgery import set_property
from trtkit.graph.tail_names import is_boundary, is_head
from trtkit.graph.tensors import TensorSpec
from trtkit.graph.traversal import all_tensors

DESCRIPTION = "trtkit.tail"
CONTENT = "trtkit.tail.model"
VERSION = 1

_CUT_AGAIN = "cut the original model again, after any edit to its names or sizes"


@dataclass(frozen=True)
class Tail:
    """`source` takes the head's outputs and gives the original outputs. `inputs` are those of the original model."""

    source: Source
    inputs: dict[str, TensorSpec]

    def check_fit(self, name: str, inputs: Mapping[str, TensorSpec], outputs: Mapping[str, TensorSpec]) -> None:
        """Raise unless a head with these inputs and outputs provides what the tail reads."""
        problems = [f"the head has a new input `{new}`" for new in inputs if new not in self.inputs]
        for needed in self.source.inputs.values():
            given = outputs.get(needed.name) if is_boundary(needed.name) else inputs.get(needed.name, needed)
            if given is None:
                problems.append(f"the tail reads `{needed.name}`, and the head gives {list(outputs)}")
            elif not _fits(given, needed):
                problems.append(f"the tail reads {needed}, and the head has {given}")
        if problems:
            message = f"the tail of {name} belongs to another head, or the head has been changed since the cut"
            raise failure("tail-invalid", message, evidence=problems[0], help=_CUT_AGAIN)


def attach(head: onnx.ModelProto, tail: onnx.ModelProto, inputs: Iterable[TensorSpec]) -> None:
    content = tail.SerializeToString()
    description = {
        "version": VERSION,
        "sha256": hashlib.sha256(content).hexdigest(),
        "inputs": [spec.to_dict() for spec in inputs],
        "outputs": [spec.to_dict() for spec in Source(tail).outputs.values()],
    }
    set_property(head, DESCRIPTION, json.dumps(description))
    set_property(head, CONTENT, base64.b64encode(content).decode())


def stored_in(model: onnx.ModelProto) -> tuple[str, str]:
    """The description and the content of the model's tail; empty if it has none."""
    found = {entry.key: entry.value for entry in model.metadata_props if entry.key in (DESCRIPTION, CONTENT)}
    return found.get(DESCRIPTION, ""), found.get(CONTENT, "")


def of_model(head: Source) -> Tail | None:
    """The model's tail, checked to be intact and to fit; None if the model is whole."""
    description, content = stored_in(head.proto)
    if not description and not is_head(value.name for value in head.proto.graph.output):
        return None
    tail = parse(head.name, description, content, "use the file that trtkit wrote: another tool dropped its metadata")
    tail.check_fit(head.name, head.inputs, head.outputs)
    return tail


def parse(name: str, description: Any, content: str, if_missing: str) -> Tail:
    """The stored tail of the head called `name`. `if_missing` is the advice for when there is none."""
    if not description or not content:
        advice = f"{if_missing}; or run the head alone, with `trtkit.load(..., tail=False)`"
        raise failure("tail-missing", f"{name} is only the head of a model, and its tail is missing", help=advice)
    try:
        facts = json.loads(description)
        if (version := facts["version"]) == VERSION:
            return _decoded(facts, content)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, TrtkitError) as problem:
        advice = f"copy it again, or {_CUT_AGAIN}"
        raise failure("tail-invalid", f"the tail of {name} is damaged", evidence=str(problem), help=advice) from None
    message = f"the tail of {name} has format version {version!r}, and this trtkit reads {VERSION}"
    raise failure("tail-invalid", message, help="upgrade trtkit, or cut the original model again with this one")


def _decoded(facts: Mapping[str, Any], content: str) -> Tail:
    model = base64.b64decode(content, validate=True)
    if hashlib.sha256(model).hexdigest() != facts["sha256"]:
        raise ValueError("its checksum is wrong")
    source = sources.read(model)
    if any(map(is_external, all_tensors(source.proto))):
        raise ValueError("it refers to a weight file, and a tail holds its own weights")
    inputs = {spec.name: spec for spec in map(TensorSpec.from_dict, facts["inputs"])}
    if unknown := [name for name in source.inputs if name not in inputs and not is_boundary(name)]:
        raise ValueError(f"it reads `{unknown[0]}`, which is not an input of the model")
    return Tail(source, inputs)


def _fits(given: TensorSpec, needed: TensorSpec) -> bool:
    """Types may differ in width: TensorRT 8 has no INT64, and no TensorRT has DOUBLE."""
    if given.dtype.kind != needed.dtype.kind:
        return False
    if given.shape is None or needed.shape is None:
        return True
    pairs = zip(given.shape, needed.shape, strict=False)
    return len(given.shape) == len(needed.shape) and all(-1 in pair or pair[0] == pair[1] for pair in pairs)
