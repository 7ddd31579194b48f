"""Plain text for terminals."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_COLOURS = {"error": "31", "warning": "33", "note": "36"}


def printable(text: str) -> str:
    """Escape control characters, so that a name from a model or a log cannot inject terminal escape sequences."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def finding(severity: str, code: str, message: str, details: Iterable[tuple[str, str]], *, colour: bool) -> str:
    label = f"{severity}[{printable(code)}]"
    if colour:
        label = f"\x1b[1;{_COLOURS[severity]}m{label}\x1b[0m"
    lines = [f"{label}: {printable(message)}"]
    lines += [f"  {name + ':':<7}" + printable(text).replace("\n", "\n" + " " * 9) for name, text in details]
    return "\n".join(lines)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Left-aligned columns. An empty `header` is left out."""
    cells = [[printable(str(cell)).replace("\n", " ") for cell in row] for row in [header, *rows] if row]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def plural(count: int, noun: str, nouns: str = "") -> str:
    """Such as "1 change" or "1,200 changes". `nouns` is the plural, where that is not `noun` with an s."""
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"
