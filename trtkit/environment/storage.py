"""Snapshots as JSON files. User and host names are redacted."""

from __future__ import annotations

import contextlib
import getpass
import json
import platform
import re
from dataclasses import MISSING, asdict, fields, is_dataclass
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from trtkit import files
from trtkit.environment.snapshot import Snapshot
from trtkit.findings import failure

FORMAT = "trtkit-snapshot"
VERSION = 1

_MAX_BYTES = 16 << 20
_HOMES = re.compile(
    r"(?:\b[a-z]:|/mnt/[a-z])[\\/]+users[\\/]+[^\\/\n:;'\"]+|(?<![\w.~-])/(?:home|Users)/[^/\s:;'\"]+", re.IGNORECASE
)
_FENCES = re.compile(r"\A```\w*|```\Z")  # around one that was copied from a bug report
_CREDENTIALS = re.compile(r"(?<=://)[^/\s@]+@")
_DEVICE_IDS = re.compile(r"\b(GPU|MIG)-[0-9a-f-]{8,}")
# Accounts and hosts with these names identify nobody, and the same words occur in paths that matter.
_COMMON = {"root", "user", "nvidia", "cuda", "tensorrt", "jetson", "ubuntu", "python", "localhost", "lib", "bin", "dev"}


def to_dict(snapshot: Snapshot) -> dict[str, Any]:
    return {"format": FORMAT, "version": VERSION, **redacted(asdict(snapshot))}


def redacted(value: Any) -> Any:
    """Text, or JSON data, without the user's and the host's names in its paths."""
    home, names = "", [platform.node(), platform.node().split(".")[0]]
    with contextlib.suppress(OSError, KeyError, RuntimeError, ImportError):
        home = str(Path.home())
        names += [Path(home).name, getpass.getuser()]
    names = [name for name in names if len(name) > 1 and name.lower() not in _COMMON]
    return _redacted(value, home if len(home) > 3 else "", names)


def write(snapshot: Snapshot, path: Path) -> None:
    files.write(path, json.dumps(to_dict(snapshot), indent=2) + "\n", ".json")


def anonymous(snapshot: Snapshot) -> Snapshot:
    """The snapshot as it would read back from a file."""
    return restore(Snapshot, to_dict(snapshot))


def read(path: files.PathLike) -> Snapshot:
    """Reads a saved snapshot, or the whole output of `trtkit doctor --json`."""
    path = files.readable(path, "snapshot-invalid")
    advice = "make one with `trtkit doctor --save FILE`"
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError("it is far too large to be one")
        data = json.loads(_FENCES.sub("", files.read_text(path).strip()))
        data = data.get("snapshot", data) if isinstance(data, dict) else None
        if not isinstance(data, dict) or data.get("format") != FORMAT:
            raise ValueError(f'it has no "format": "{FORMAT}"')
        if data.get("version") != VERSION:
            advice = "read it with the trtkit that wrote it, or a later one"
            raise ValueError(f"it has format version {data.get('version')!r}, and this trtkit reads {VERSION}")
        if absent := [name for name in ("system", "driver", "gpus", "modules") if name not in data]:
            raise ValueError(f"`{absent[0]}` is missing")
        return restore(Snapshot, data)
    except (ValueError, RecursionError) as problem:
        message = f"`{path.name}` cannot be read as a snapshot"
        raise failure("snapshot-invalid", message, where=str(path), evidence=str(problem), help=advice) from None


def restore(kind: Any, data: Any, place: str = "") -> Any:
    """A dataclass from its JSON form. Unknown keys are ignored; a wrong type raises `ValueError` naming the field."""
    origin, arguments = get_origin(kind), get_args(kind)
    expected = str if origin is Literal else origin or kind
    if is_dataclass(kind):
        expected = dict
    allowed: tuple[Any, ...] = (int, float) if expected is float else (expected,)
    if type(data) not in allowed:
        raise ValueError(f"`{place}` should be of type {expected.__name__}, and is {json.dumps(data)[:40]}")
    if origin is Literal and data not in arguments:
        raise ValueError(f"`{place}` should be one of {', '.join(arguments)}, and is {data[:40]!r}")
    if origin is list:
        return [restore(arguments[0], item, f"{place}[{index}]") for index, item in enumerate(data)]
    if origin is dict:
        return {key: restore(arguments[1], item, f"{place}.{key}") for key, item in data.items()}
    if not (is_dataclass(kind) and isinstance(kind, type)):
        return data
    hints, values = get_type_hints(kind), {}
    for item in fields(kind):
        inner = f"{place}.{item.name}".lstrip(".")
        if item.name in data:
            values[item.name] = restore(hints[item.name], data[item.name], inner)
        elif item.default is MISSING and item.default_factory is MISSING:
            raise ValueError(f"`{inner}` is missing")
    return kind(**values)


def _redacted(value: Any, home: str, names: list[str]) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(item, home, names) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item, home, names) for item in value]
    if not isinstance(value, str):
        return value
    value = _DEVICE_IDS.sub(r"\1-ID", value)
    if not re.search(r"[\\/]", value):  # a version or a status, which a short account name must not corrupt
        return value
    if home:
        value = re.sub(rf"(?<![\w.~-]){re.escape(home)}(?![\w.-])", "~", value)
    value = _CREDENTIALS.sub("", _HOMES.sub("~", value))
    for name in names:
        value = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", "NAME", value, flags=re.IGNORECASE)
    return value
