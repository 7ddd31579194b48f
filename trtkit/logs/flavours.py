"""When importing one flavour of TensorRT fails, and this Python has another that can stand in for it."""

from __future__ import annotations

import re
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import replace

from trtkit.findings.report import Finding
from trtkit.releases import flavours
from trtkit.releases.flavours import MODULES, TITLES

_MISSING = re.compile(r"No module named '?(tensorrt\w*)", re.IGNORECASE)
_PACKAGE = re.compile(r"(?:site|dist)-packages[\\/](\w+)")
_ONLY_RUNS = "it runs engines, but cannot build them"
# For each missing flavour, those that can stand in, best first, with what is different.
_STAND_INS = {
    "tensorrt": {
        "rtx": "its API is nearly the same, but it has no FP16 or INT8 flags, and loads only its own engines",
        "lean": _ONLY_RUNS,
        "dispatch": _ONLY_RUNS,
    },
    "rtx": {"tensorrt": "its API is nearly the same, but it needs a GPU to build, and loads only its own engines"},
    "lean": {"tensorrt": "it has all that Lean has", "dispatch": "it runs version-compatible engines"},
    "dispatch": {"tensorrt": "it has all that Dispatch has", "lean": "it runs version-compatible engines"},
}


def with_stand_in(findings: Iterable[Finding], raised: BaseException | None = None) -> list[Finding]:
    """Name the installed flavour. Only an exception shows that the import failed here: a log may be from anywhere."""
    return [_advised(finding, raised) if finding.code == "tensorrt-missing" else finding for finding in findings]


def _advised(finding: Finding, raised: BaseException | None) -> Finding:
    match = _MISSING.search(finding.evidence)
    missing = next((flavour for flavour, module in MODULES.items() if match and module == match[1]), "")
    if not missing or flavours.installed([missing]):
        return finding
    present = next(iter(flavours.installed(_STAND_INS[missing])), "")
    if not present:
        return finding
    use = f"use `import {MODULES[present]} as trt`; {_STAND_INS[missing][present]}"
    failure = next((item for item in _chain(raised) if getattr(item, "name", None) == MODULES[missing]), None)
    if failure is None:
        here = f"if the log is from this Python, which has {TITLES[present]}: {use}"
        return replace(finding, help=f"{here}\notherwise: {finding.help}")
    message = f"this Python has {TITLES[present]}, whose module is `{MODULES[present]}`, not `{MODULES[missing]}`"
    if package := _importing_package(failure):
        needs = f"`{package}` imports `{MODULES[missing]}` itself, so it needs {TITLES[missing]}: {finding.help}"
        return replace(finding, message=message, help=f"{needs}\nin your own code, {use}")
    return replace(finding, message=message, help=f"{use}\nor install {TITLES[missing]}: {finding.help}")


def _chain(problem: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while problem is not None and id(problem) not in seen:
        seen.add(id(problem))
        yield problem
        problem = problem.__cause__ or problem.__context__


def _importing_package(failure: BaseException) -> str:
    """The installed package whose `import` failed, which the user cannot change; empty for their own code."""
    frames = [frame for frame in traceback.extract_tb(failure.__traceback__) if "importlib" not in frame.filename]
    match = _PACKAGE.search(frames[-1].filename) if frames else None
    return match[1] if match else ""
