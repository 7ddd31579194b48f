"""Which TensorRT a model is meant for, and what the tables say about it.

The tables in `tables/` are keyed by spans of releases: "8.5", "8.6-10.2", "10.3-" (and later), "rtx", or several of
these with spaces between them.
"""

from __future__ import annotations

import functools
import importlib.metadata
import importlib.util
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trtkit.engine import api
from trtkit.findings import failure

Release = tuple[int, int]

_OLDEST: Release = (8, 5)
_NEWEST: dict[int, Release] = {8: (8, 6), 10: (10, 16), 11: (11, 5)}
_DISTRIBUTIONS = ("tensorrt", "tensorrt-cu13", "tensorrt-cu12", "tensorrt-cu11", "tensorrt-bindings")


@dataclass(frozen=True)
class Target:
    """`release` is None for TensorRT-RTX. `installed` says whether this interpreter has that TensorRT."""

    name: str
    release: Release | None
    installed: bool = False

    @property
    def flavour(self) -> str:
        return "tensorrt" if self.release else "rtx"

    @property
    def title(self) -> str:
        return f"TensorRT {self.name}" if self.release else "TensorRT-RTX"

    @property
    def max_opset(self) -> int:
        """The newest operator set that this release is known to support."""
        return next(opset for span, opset in table("opsets").items() if self.within(span))

    def has_operator(self, op_type: str) -> bool:
        """Like the parser, this goes by the name alone. The plugins that ship with TensorRT count."""
        return op_type in _words("operators", self) or op_type in _words("plugins", self)

    def has_type(self, name: str) -> bool:
        """`name` is as ONNX spells it, such as "BFLOAT16"."""
        return name in _words("types", self)

    def has_feature(self, name: str) -> bool:
        return name in _words("features", self)

    def within(self, span: str) -> bool:
        for part in span.split():
            if part == "rtx" or self.release is None:
                if part == "rtx" and self.release is None:
                    return True
                continue
            first, dash, last = part.partition("-")
            if _release(first) <= self.release and ((dash and not last) or self.release <= _release(last or first)):
                return True
        return False


def resolve(target: str | Target | None) -> Target:
    """None is the installed TensorRT, or else 10. A bare major version is the installed release, or else its newest."""
    if isinstance(target, Target):
        return target
    present, release = api.installed(), _installed_release()
    if target is None:
        if release:
            return Target("{}.{}".format(*release), release, installed=True)
        if present == ["rtx"]:
            return Target("rtx", None, installed=True)
        return Target("10", _NEWEST[10], installed=bool(present))
    text = re.sub(r"^(tensorrt|trt)?[-_ ]?v?", "", str(target).strip().lower())
    if re.fullmatch(r"rtx([-_ ]?1(\.\d+)*)?", text):
        return Target("rtx", None, installed="rtx" in present)
    match = re.fullmatch(r"(8|10|11)(?:\.x|\.(\d{1,2})(?:\.\d+){0,2})?", text)
    if not match or (match[2] and (int(match[1]), int(match[2])) < _OLDEST):
        advice = "give 8.5, 8.6, 10, 11 or rtx, or one release such as 10.3"
        raise failure("invalid-argument", f"{target!r} is not a TensorRT version that trtkit knows", help=advice)
    major = int(match[1])
    if match[2]:
        wanted = (major, int(match[2]))
        return Target("{}.{}".format(*wanted), wanted, installed=wanted == release)
    if release and release[0] == major:
        return Target("{}.{}".format(*release), release, installed=True)
    return Target("8.6" if major == 8 else str(major), _NEWEST[major])


@functools.cache
def table(name: str) -> Any:
    return json.loads((Path(__file__).with_name("tables") / f"{name}.json").read_text(encoding="utf-8"))


def first_release_with(op_type: str) -> str:
    """The first mainline release that has this operator; empty if none has."""
    spans = (span for span, lines in table("operators").items() if op_type in " ".join(lines).split())
    return next((span.partition("-")[0] for span in spans if span != "rtx"), "")


@functools.cache
def _words(name: str, target: Target) -> frozenset[str]:
    return frozenset(" ".join(" ".join(lines) for span, lines in table(name).items() if target.within(span)).split())


def _release(text: str) -> Release:
    major, minor = text.split(".")[:2]
    return int(major), int(minor)


def _installed_release() -> Release | None:
    """Read from the package's files, because importing TensorRT can crash."""
    spec = importlib.util.find_spec(api.MODULES["tensorrt"])
    if not spec or not spec.origin:
        return None
    texts = re.findall(r"""^__version__ = ["'](.*)["']""", Path(spec.origin).read_text("latin-1"), re.MULTILINE)
    texts += [found.version for name in _DISTRIBUTIONS for found in importlib.metadata.distributions(name=name)]
    return next((max(_release(text), _OLDEST) for text in texts if re.match(r"\d+\.\d+(\.|$)", text)), None)
