"""How the outputs of a head, whose tail was cut off, are named. Loading an engine needs this, and not ONNX."""

from __future__ import annotations

import re
from collections.abc import Iterable

from trtkit.findings import Finding, warning

_BOUNDARY = re.compile(r"to_tail_[0-9a-f]{8}/")


def boundary_name(cut: str, tensor: str) -> str:
    """The name of a head's output. `cut` is a hexadecimal digest, which tells one cut from another."""
    return f"to_tail_{cut[:8]}/{tensor}"


def is_boundary(name: str) -> bool:
    return bool(_BOUNDARY.match(name))


def is_head(outputs: Iterable[str]) -> bool:
    """Whether a model or an engine with these outputs needs a tail."""
    return any(map(is_boundary, outputs))


def head_only(name: str) -> Finding:
    return warning(
        "head-only",
        f"{name} is only the head of a model, so its outputs are not the model's",
        help="`trtkit.load` runs it and then its tail, in ONNX Runtime on the CPU; other runtimes run only the head",
    )
