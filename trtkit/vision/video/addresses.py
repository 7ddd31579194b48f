"""Telling cameras and URLs from files, and naming them without their passwords."""

from __future__ import annotations

import numbers
import os
import re
from pathlib import Path
from typing import Any, TypeAlias

Source: TypeAlias = "int | str | os.PathLike[str]"

SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "udp", "tcp", "srt")

_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)
_DEVICE = re.compile(r"/dev/(video\d+|v4l/by-(id|path)/[^/]+)")
_PASSWORD = re.compile(r"(://[^:/\[]*:).*@", re.DOTALL)  # up to the last @, since people seldom escape a password
_SECRET_FIELD = re.compile(
    r"((?:pass(?:word|wd|phrase)?|pwd?|pas|token|secret|key|auth|sig(?:nature)?)=)(?:(?!_channel=)[^&])*", re.IGNORECASE
)


def is_live(source: Any) -> bool:
    """Whether `source` is a camera or a URL. Nothing is opened, so the URL of a finite file counts too."""
    return is_camera(source) or scheme(source) in SCHEMES


def is_camera(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        return bool(_DEVICE.fullmatch(os.fsdecode(source)))
    return isinstance(source, numbers.Integral) and not isinstance(source, bool)


def scheme(source: Any) -> str:
    """A URL's scheme in lower case, or an empty string for anything else."""
    found = _SCHEME.match(source) if isinstance(source, str) else None
    return found[1].lower() if found else ""


def source_name(source: Source) -> str:
    """The `source` of its frames: a path, "camera 0", or a URL with *** for each secret."""
    if not isinstance(source, str | os.PathLike):
        return f"camera {source}"
    if scheme(source):
        return _SECRET_FIELD.sub(r"\1***", _PASSWORD.sub(r"\1***@", str(source)))
    return str(Path(source).expanduser())


def short_name(source: Source) -> str:
    """What a message calls it."""
    return source_name(source) if is_live(source) else Path(source_name(source)).name
