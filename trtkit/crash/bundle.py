"""The bundle: a folder with a minimal reproducer, for a bug report."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import pprint
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trtkit import __version__, files
from trtkit.crash.result import Triage
from trtkit.environment import storage
from trtkit.files import guard, seals
from trtkit.findings import terminal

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
        files.check_output(folder / name, inputs, replaceable=guard.anyones)
    for name in _CONTENTS:
        files.check_output(folder / name, replaceable=functools.partial(_unchanged, previous, name))


def _unchanged(previous: Mapping[str, str | None], name: str, path: Path) -> bool:
    if name == _INDEX and "sha256" in _read_index(path.parent):
        return guard.is_ours(path)
    return name in previous and previous[name] in (None, _checksum(path, name))


def _checksum(path: Path, name: str) -> str:
    if name.endswith((".onnx", ".npz")):
        return files.digest(path)
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()  # git may check text out with CRLF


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

    # Everything is written aside first, so that Ctrl-C or a full disk leaves the earlier bundle whole.
    previous, checksums = _previous_files(folder), {}
    if specimen:
        from trtkit.crash import npz
        from trtkit.graph.external_data import spill
    with contextlib.ExitStack() as pending:
        index = pending.enter_context(files.replacing(folder / _INDEX))
        for name in (name for name in names if name != _INDEX):
            scratch = pending.enter_context(files.replacing(folder / name))
            if name in models:
                scratch.write_bytes(spill(models[name], folder / name).SerializeToString())
            elif name in feeds:
                npz.save(scratch, feeds[name])
            else:
                text = _script(specimen) if specimen and name == "reproduce.py" else _redact(texts[name])
                scratch.write_bytes(text.encode())
            checksums[name] = _checksum(scratch, name)
        index.write_bytes(seals.sealed(_index(result, names, checksums).encode(), ".json"))
    for name in previous.keys() - set(names):
        (folder / name).unlink(missing_ok=True)
    return folder


def is_finished(folder: Path) -> bool:
    """Whether the folder holds the bundle of a triage that ran to its end."""
    return _read_index(folder).get("complete") is True


def _read_index(folder: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
        index = json.loads((folder / _INDEX).read_bytes()) if (folder / _INDEX).is_file() else {}
        if index["format"] == FORMAT and isinstance(index["files"], list):
            return dict(index)
    return {}


def _previous_files(folder: Path) -> dict[str, str | None]:
    """The earlier bundle's files with their checksums. The index is sealed instead; in 0.1.0 it has neither."""
    index = _read_index(folder)
    checksums = index["sha256"] if isinstance(index.get("sha256"), dict) else {}
    return {name: checksums.get(name) for name in _CONTENTS if name in index.get("files", ())}


def _index(result: Triage, names: list[str], checksums: dict[str, str]) -> str:
    data = {key: value for key, value in result.to_dict().items() if key not in ("bundle", "minimal", "repaired")}
    index = {"format": FORMAT, "version": VERSION, "trtkit": __version__, "files": names, "sha256": checksums}
    return json.dumps(index | storage.redacted(data), indent=2) + "\n"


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
