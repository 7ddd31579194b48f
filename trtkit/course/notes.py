"""The short notes that a lesson shows: the machine, an exercise's result, a recorded output's label."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from IPython.display import display

from trtkit.findings import markup, terminal


def note(title: str, *lines: str, tone: markup.Tone = "none", metadata: Mapping[str, Any] | None = None) -> None:
    display(content(title, *lines, tone=tone), raw=True, metadata=dict(metadata or {}))


def content(title: str, *lines: str, tone: markup.Tone = "none") -> dict[str, str]:
    """The first of `lines` follows the title, and each of the others is a paragraph."""
    first, *rest = lines or [""]
    html = markup.remark(tone, title, first, *rest)
    plain = "\n".join([f"{title} {first}".strip(), *rest])
    return {"text/html": markup.fragment(html), "text/plain": terminal.printable(plain)}
