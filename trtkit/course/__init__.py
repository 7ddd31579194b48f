"""What the course's notebooks use beside their lessons. Names are imported on first use; most need IPython."""

from __future__ import annotations

import importlib
from typing import Any

_HOMES = {
    "download": "downloads",
    "exercise": "exercises",
    "fails": "exercises",
    "show": "display",
    "start": "lesson",
    "table": "display",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'trtkit.course' has no attribute {name!r}")
    return getattr(importlib.import_module(f"trtkit.course.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
