"""Recognising the outputs of trtkit 0.1.0, which have no seal, by what they contain or what lies beside them."""

from __future__ import annotations

import contextlib
import html
import json
import re
from pathlib import Path

from trtkit.files import seals
from trtkit.files.reading import digest

_MAX_BYTES = 64 << 20
_MAX_GAP_SECONDS = 10
_PAGE = re.compile(
    rb'<!doctype html><html lang="en">.*?<div class="trtkit tex2jax_ignore .*</div></body></html>\r?\n', re.S
)
_SNAPSHOT = re.compile(rb'\{\r?\n  "format": "trtkit-snapshot",.*\n\}\r?\n', re.S)
_CHART = re.compile(rb"<svg .*@media\(prefers-color-scheme:dark\)\{svg\{fill:#e6e6e6\}[^<]*</style></svg>", re.S)
# Pillow's header with no metadata, and the start of its quantisation table at quality 88.
_DRAWING = bytes.fromhex("ffd8ffe000104a46494600010100000100010000ffdb00430004030303030204030303")
_LESSON_MODELS = ("02/checked.onnx", "03/fixed.onnx", "05/coco.onnx", "10/digits.onnx")


def wrote(path: Path) -> bool:
    if path.suffix == ".onnx":
        return _from_a_lesson(path) or _from_deploy(path)
    if path.name.endswith("-mask.png"):
        return _from_segment(path)
    content = _unsealed(path)
    if path.name.endswith(("-boxes.jpg", "-overlay.jpg")):
        return content.startswith(_DRAWING) and content.endswith(b"\xff\xd9")
    return any(pattern.fullmatch(content) for pattern in (_PAGE, _SNAPSHOT, _CHART))


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() and path.stat().st_size < _MAX_BYTES else b""


def _unsealed(path: Path) -> bytes:
    """Nothing for a file with any trace of a seal, since that is an edited output of a later release."""
    content = _content(path)
    return b"" if seals.MARK in content else content


def _from_segment(mask: Path) -> bool:
    """`segment` wrote the overlay just after the mask, and numbered its own mask if this one was an input."""
    stem = mask.name.removesuffix("-mask.png")
    overlay = mask.with_name(f"{stem}-overlay.jpg")
    if not (_unsealed(mask) and wrote(overlay)) or mask.with_name(f"{stem}-2-mask.png").exists():
        return False
    return 0 <= overlay.stat().st_mtime - mask.stat().st_mtime < _MAX_GAP_SECONDS


def _from_a_lesson(path: Path) -> bool:
    named = f"{path.parent.name}/{path.name}" in _LESSON_MODELS
    return named and _content(path.with_name(".gitignore")).split() == [b"*"]


def _from_deploy(path: Path) -> bool:
    """The report shows that `deploy` made the model. That build's record, or else its date, shows it is unchanged."""
    report = path.with_name("report.html")
    page = _unsealed(report).decode(errors="replace")
    title = re.search(r"<title>Deploying (.*?)</title>", page)
    if not title:
        return False
    in_memory = title[1] == "a model"
    stem = "model" if in_memory else Path(html.unescape(title[1])).stem
    exported = path.stem == stem and (in_memory or f"<td>{html.escape(path.name)}, which " in page)
    fixed = re.fullmatch(rf"{re.escape(stem)}-fixed-(fp32|fp16|int8)", path.stem)
    if fixed and ("<td>fix</td><td>ok</td>" not in page or re.search(rf"-(?!{fixed[1]})\w{{4}}\.engine", page)):
        return False  # that run fixed nothing, or was for another precision
    if not (exported or fixed):
        return False
    for file in path.parent.glob("*.engine.trtkit.json"):
        with contextlib.suppress(ValueError, TypeError, KeyError):
            record = json.loads(_content(file))
            in_report = f"<td>build time</td><td>{record['build_seconds']:.1f} s" in page
            if in_report and record["source_name"] == path.name:
                return bool(record["source_sha256"] == digest(path))
    return path.stat().st_mtime_ns <= report.stat().st_mtime_ns
