"""The bundle: a folder with a minimal reproducer, for a bug report."""

from __future__ import annotations

import contextlib
import json
import pprint
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from trtkit import __version__, files
from trtkit.crash.result import Triage
from trtkit.environment import storage
from trtkit.findings import failure, terminal

if TYPE_CHECKING:
    from trtkit.crash.reproducer import Specimen

FORMAT = "trtkit-triage"
VERSION = 1

_INDEX = "triage.json"
_CONTENTS = {
    "minimal.onnx": "the smallest model that fails in the same way",
    "minimal_fp16.onnx": "the same converted to FP16, which is what was tried",
    "inputs.npz": "its input",
    "expected.npz": "ONNX Runtime's outputs for that input",
    "reproduce.py": "reproduces the failure without trtkit: `python reproduce.py`",
    "minimal.log": "the log of the minimal model's failure",
    "failure.log": "the log of the original failure",
    "environment.json": "the machine, for `trtkit doctor --snapshot`",
    "repaired.onnx": "**the whole model with all its weights**, repaired; leave it out of a public report",
    "summary.md": "this page",
    _INDEX: "the same as JSON",
}


def check(folder: Path, inputs: Sequence[Path]) -> None:
    """Refuse a folder where the bundle would replace an input, or a file that no earlier bundle wrote."""
    previous = _previous_files(folder)
    for name in _CONTENTS:
        files.check_output(folder / name, inputs)
        if name not in previous and (folder / name).exists():
            message = f"`{folder / name}` exists, and is not from an earlier triage"
            raise failure("output-unwritable", message, help="choose another folder, or move that file")


def write(result: Triage, folder: Path) -> Path:
    check(folder, result.inputs)
    texts, models, feeds, specimen = {}, {}, {}, result.specimen
    if result.failure:
        texts["failure.log"] = result.failure.log
    if result.environment is not None and result.environment.snapshot:
        texts["environment.json"] = json.dumps(storage.to_dict(result.environment.snapshot), indent=2) + "\n"
    if result.repaired:
        models["repaired.onnx"] = result.repaired.model
    if specimen:
        texts["minimal.log"] = specimen.trial.log
        models["minimal.onnx"] = specimen.case.source.copy()
        if specimen.in_half:
            models["minimal_fp16.onnx"] = specimen.in_half
        if specimen.feeds:
            feeds["inputs.npz"] = specimen.feeds
        if specimen.expected:
            feeds["expected.npz"] = specimen.expected
    names = [name for name in _CONTENTS if name in (*texts, *models, *feeds, "summary.md", _INDEX)]
    if specimen:
        names.append("reproduce.py")
    texts["summary.md"] = _summary(replace(result, folder=None), names)

    # The index lists each file before it is written, so that an interrupted bundle can be overwritten.
    previous = _previous_files(folder)
    _write_index(result, folder, sorted({*previous, *names}))
    for name, text in texts.items():
        files.write(folder / name, _redact(text))
    if specimen:
        from trtkit.crash import npz
        from trtkit.graph import source as sources

        files.write(folder / "reproduce.py", _script(specimen))
        for name, model in models.items():
            sources.save(model, folder / name)
        for name, data in feeds.items():
            npz.save(folder / name, data)
    for name in previous.difference(names):
        (folder / name).unlink(missing_ok=True)
    _write_index(result, folder, names)
    return folder


def _previous_files(folder: Path) -> set[str]:
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
        index = json.loads((folder / _INDEX).read_text(encoding="utf-8"))
        if index["format"] == FORMAT:
            return {name for name in _CONTENTS if name in index["files"]}
    return set()


def _write_index(result: Triage, folder: Path, names: list[str]) -> None:
    data = {key: value for key, value in result.to_dict().items() if key not in ("bundle", "minimal", "repaired")}
    index = {"format": FORMAT, "version": VERSION, "trtkit": __version__, "files": names, **storage.redacted(data)}
    files.write(folder / _INDEX, json.dumps(index, indent=2) + "\n")


def _redact(text: str) -> str:
    return terminal.printable("".join(storage.redacted(text.splitlines(keepends=True))))


def _script(specimen: Specimen) -> str:
    kind = "command" if "command" in specimen.settings else "tensorrt"
    settings = {"model": "minimal_fp16.onnx" if specimen.in_half else "minimal.onnx", **specimen.settings}
    template = (Path(__file__).with_name("scripts") / f"reproduce_{kind}.py").read_text(encoding="utf-8")
    literal = pprint.pformat(settings, width=110, sort_dicts=False)
    return template.replace("SETTINGS: dict[str, Any] = {}", f"SETTINGS: dict[str, Any] = {literal}", 1)


def _summary(result: Triage, names: list[str]) -> str:
    """Any text from a model or a log goes in a code block, so that it cannot be read as Markdown."""
    parts = ["# Triage report", _code_block(result.to_text()), "## Findings", _code_block(result.report.to_text())]
    if result.specimen:
        parts += ["## Private data", *_privacy(result.specimen)]
    for title, text in result.traces().items():
        parts += [f"## {title}", _code_block(text)]
    if result.environment is not None:
        parts += ["## Environment", _code_block(terminal.table((), result.environment.facts.items()))]
    rows = "\n".join(f"| `{name}` | {description} |" for name, description in _CONTENTS.items() if name in names)
    return "\n\n".join([*parts, "## Files", f"| File | Content |\n|---|---|\n{rows}"]) + "\n"


def _privacy(specimen: Specimen) -> Iterable[str]:
    if specimen.weights:
        yield "**`minimal.onnx` contains weights of the original model**, or values computed from them:"
        yield _code_block("\n".join(specimen.weights))
    else:
        yield "`minimal.onnx` contains none of the original model's weights."
    if specimen.case.feeds:
        origin = "the input that was given" if specimen.case.own_feeds else "random input"
        yield f"The `.npz` files contain values that the original model computed from {origin}."
    yield "Scalars, short lists of sizes and scales, and names are kept. The logs name the model's nodes."


def _code_block(text: str) -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}text\n{text}\n{fence}"
