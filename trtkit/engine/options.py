"""The build options that affect the engine."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from trtkit.findings import failure
from trtkit.releases.flavours import BUILDERS

if TYPE_CHECKING:
    from trtkit.graph.source import Source

PRECISIONS = ("fp32", "fp16", "int8")

_UNITS = {"b": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}


@dataclass(frozen=True)
class Options:
    precision: str = "fp32"
    workspace: int | None = None
    optimization_level: int | None = None
    library_tactics: bool = False

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise failure(
                "invalid-argument", f"precision must be one of {', '.join(PRECISIONS)}, not {self.precision!r}"
            )
        if self.optimization_level not in (None, *range(6)):
            raise failure("invalid-argument", f"the optimisation level is 0 to 5, not {self.optimization_level!r}")

    def for_model(self, source: Source) -> Options:
        """The options to build `source` with. The model's own precision, if not FP32, overrides the requested one."""
        if self.precision == "int8" and source.precision != "int8":
            message = f"{source.name} has no Q/DQ nodes, so it holds no INT8 scales"
            advice = 'quantise it first: trtkit.fix(model, precision="int8", feeds=samples)'
            raise failure("int8-calibration", message, help=advice)
        return self if source.precision == "fp32" else replace(self, precision=source.precision)


def check_flavour(flavour: str | None) -> None:
    if flavour not in (None, *BUILDERS):
        raise failure("invalid-argument", f"flavour must be one of {', '.join(BUILDERS)}, not {flavour!r}")


def workspace_bytes(size: int | str | None) -> int | None:
    """Read a number of bytes, or a size such as "512MiB" or "2G"."""
    if size is None:
        return None
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([kmg])i?b?|(b))?", str(size).strip().lower())
    count = int(float(match[1]) * _UNITS[match[2] or "b"]) if match else 0
    # trtexec counts in MiB and TensorRT's API in bytes, so a small bare number is almost always a mistake.
    if not match or count >= 1 << 62 or (0 < count < 1 << 20 and not (match[2] or match[3])):
        raise failure(
            "invalid-argument",
            f"{size!r} is not a usable workspace size",
            help='give a unit, as in "4096MiB" or "4GiB"; a bare number counts bytes',
        )
    return count
