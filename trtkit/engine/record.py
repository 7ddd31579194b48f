"""What trtkit knows about an engine, kept in `NAME.trtkit.json` beside it. An engine loads without one."""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, get_origin, get_type_hints

from trtkit import files
from trtkit.findings import Finding, TrtkitError, warning
from trtkit.graph import source as sources

FORMAT = "trtkit-engine"
VERSION = 1

_SUFFIX = ".trtkit.json"


@dataclass(frozen=True)
class EngineRecord:
    engine_sha256: str
    source_name: str
    source_sha256: str
    build_key: str
    trtkit: str
    flavour: str
    tensorrt: str
    platform: str
    gpu: dict[str, Any]
    precision: str
    options: dict[str, Any]
    inputs: list[dict[str, Any]]
    outputs: list[dict[str, Any]]
    profiles: list[dict[str, Any]]
    layer_precisions: dict[str, int]
    metadata: dict[str, Any]
    findings: list[dict[str, str]]
    build_seconds: float

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT, "version": VERSION, **asdict(self)}


def path_beside(engine: Path) -> Path:
    """For a link, the record is beside the file that it points to, unless the link has one of its own."""
    own = engine.with_name(engine.name + _SUFFIX)
    return own if os.path.lexists(own) or not engine.is_symlink() else Path(os.path.realpath(engine) + _SUFFIX)


def paths_beside(engine: Path) -> list[Path]:
    """Every record that has to change when the engine does."""
    paths = (path_beside(engine), path_beside(Path(os.path.realpath(engine))))
    return list({os.path.realpath(path): path for path in paths}.values())


def to_json(record: EngineRecord) -> str:
    return json.dumps(record.to_dict(), indent=2) + "\n"


def write(engine: Path, record: EngineRecord) -> None:
    for path in paths_beside(engine):
        files.overwrite(path, to_json(record))


def is_record(path: Path) -> bool:
    """Whether the file is an engine record, even a damaged one."""
    return FORMAT.encode() in path.read_bytes()


def vouches_for(engine: Path) -> bool:
    """Whether a record beside the engine, even a damaged one, holds its hash."""
    found = [path.read_bytes() for path in paths_beside(engine) if path.is_file()]
    return bool(found) and files.digest(engine).encode() in b"".join(found)


def read(engine: Path) -> tuple[EngineRecord | None, list[Finding]]:
    """The record, if there is one and it matches this file's hash; otherwise None, with a warning if one exists."""
    path = path_beside(engine)
    try:
        record = _parse(path.read_bytes())
        if record.engine_sha256 != files.digest(engine):
            raise ValueError("it describes another engine that had this name")
    except FileNotFoundError:
        return None, []
    except (OSError, ValueError, RecursionError) as problem:
        message = f"`{path.name}` was ignored, so class names and precision are unknown"
        advice = "build the engine again with trtkit, or delete that file"
        return None, [warning("engine-record-ignored", message, where=str(path), evidence=str(problem), help=advice)]
    return record, []


def _parse(content: bytes) -> EngineRecord:
    data = json.loads(content)
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise ValueError("it is not an engine record")
    if data.get("version") != VERSION:
        raise ValueError(f"it has format version {data.get('version')!r}, and this trtkit reads {VERSION}")
    for name, hint in get_type_hints(EngineRecord).items():
        if not isinstance(data.get(name), (int, float) if hint is float else get_origin(hint) or hint):
            raise ValueError(f"`{name}` is missing or has the wrong type")
    return EngineRecord(**{field.name: data[field.name] for field in fields(EngineRecord)})


def normalized(record: EngineRecord) -> EngineRecord:
    """The record as it will read back, with lists for tuples."""
    return _parse(json.dumps(record.to_dict()).encode())


def source_beside(engine: Path, record: EngineRecord | None) -> sources.Source | None:
    """The model that the engine was built from, if it is next to the engine and its hash matches."""
    if record:
        with contextlib.suppress(TrtkitError):
            source = sources.read(engine.parent / Path(record.source_name).name)
            return source if source.digest == record.source_sha256 else None
    return None
