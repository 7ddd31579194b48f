"""Read a Darknet `.cfg` into sections whose options know their lines."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from trtkit import files
from trtkit.findings import Finding, TrtkitError, failure, warning

_ALIASES = {
    "network": "net",
    "conv": "convolutional",
    "max": "maxpool",
    "avg": "avgpool",
    "local_avg": "local_avgpool",
    "silence": "empty",
}
_MAX_BYTES = 1 << 20
_MAX_NUMBER = 1 << 16
_ENDING = "\x1a\0"  # what DOS and some editors leave at the end of a file


@dataclass(frozen=True)
class Option:
    key: str
    value: str
    line: int


@dataclass
class Section:
    """`[net]` or a layer. `index` is Darknet's number for the layer, and `read` holds the keys asked for so far."""

    kind: str
    file: str
    line: int
    index: int
    options: list[Option] = field(default_factory=list)
    read: set[str] = field(default_factory=set)

    @property
    def title(self) -> str:
        return f"layer {self.index}, [{self.kind}]" if self.index >= 0 else f"[{self.kind}]"

    def find(self, key: str) -> Option | None:
        """Of several with one key, Darknet takes the first."""
        self.read.add(key)
        return next((option for option in self.options if option.key == key), None)

    def where(self, key: str = "") -> str:
        return f"{self.file}:{(self.find(key) or self).line}"

    def invalid(self, message: str, key: str = "", help: str = "") -> TrtkitError:
        return failure("darknet-cfg-invalid", message, where=f"{self.where(key)}, {self.title}", help=help)

    def unsupported(self, what: str, key: str = "", help: str = "") -> TrtkitError:
        where = f"{self.where(key)}, {self.title}"
        return failure("darknet-unsupported", f"{what} cannot be exported", where=where, help=help)

    def text(self, key: str, default: str | None = None) -> str:
        """Without a default, the option is required."""
        if option := self.find(key):
            return option.value
        if default is None:
            raise self.invalid(f"[{self.kind}] needs `{key}=`")
        return default

    def numbers(self, key: str) -> list[float]:
        text = self.text(key)
        try:
            values = [float(part) for part in text.rstrip(",").split(",")]
        except ValueError:
            values = [math.nan]
        if not all(abs(value) <= _MAX_NUMBER for value in values):
            raise self.invalid(f"`{key}={text:.80}` must be a number up to {_MAX_NUMBER}, or a list of them", key)
        return values

    def integers(self, key: str) -> list[int]:
        values, text = self.numbers(key), self.text(key)
        if text.endswith(","):
            raise self.invalid(f"`{key}={text:.80}` ends in a comma, after which Darknet may read a 0", key)
        if any(value % 1 for value in values):
            raise self.invalid(f"`{key}={text:.80}` must be whole", key)
        return list(map(int, values))

    def number(self, key: str, default: float | None = None) -> float:
        if default is not None and not self.find(key):
            return default
        first, *others = self.numbers(key)
        if others:
            raise self.invalid(f"`{key}={self.text(key):.80}` must be one number, with a point for decimals", key)
        return first

    def integer(self, key: str, default: int | None = None, least: int = 1) -> int:
        value = self.number(key, default)
        if value % 1 or value < least:
            raise self.invalid(f"`{key}={self.text(key):.80}` must be a whole number, {least} or more", key)
        return int(value)

    def flag(self, key: str) -> bool:
        return bool(self.integer(key, 0, least=0))

    def refuse(self, *keys: str) -> None:
        """These options change the result unless they are 0, and have no conversion."""
        for key in keys:
            if self.number(key, 0):
                raise self.unsupported(f"`{key}={self.text(key)}`", key)

    def ignored(self, harmless: Collection[str] | None) -> Iterator[Finding]:
        """A warning for each option that is overruled, or was never read. With None, any unread one is harmless."""
        first: dict[str, Option] = {}
        for option in self.options:
            earlier = first.setdefault(option.key, option)
            if option.key in self.read:
                if earlier.value == option.value:
                    continue
                reason = f"Darknet takes the first, `{earlier.key}={earlier.value:.80}` on line {earlier.line}"
            elif harmless is None or option.key in harmless:
                continue
            else:
                reason = f"Darknet has no such option for [{self.kind}]; it is misspelt, or belongs to a fork"
            message, where = f"`{option.key:.80}={option.value:.80}` was ignored", f"{self.file}:{option.line}"
            yield warning("darknet-option-ignored", message, where=f"{where}, {self.title}", evidence=reason)


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """The numbered lines that say something. Darknet drops every space, and its numbers end where a comment starts."""
    for number, line in enumerate(files.read_text(path).rstrip(_ENDING).splitlines(), 1):
        if text := "".join(line.partition("#")[0].partition(";")[0].split()):
            yield number, text


def starts_like_one(path: Path) -> bool:
    if not path.is_file() or path.stat().st_size > _MAX_BYTES:
        return False
    return next(_lines(path), (0, ""))[1] in ("[net]", "[network]")


def read(path: Path) -> list[Section]:
    """`[net]`, and then the layers."""
    if path.stat().st_size > _MAX_BYTES:
        raise failure("darknet-cfg-invalid", f"`{path.name}` is too large to be a Darknet cfg")
    sections: list[Section] = []
    for number, text in _lines(path):
        where, (key, equals, value) = f"{path.name}:{number}", text.partition("=")
        if text.startswith("[") and text.endswith("]"):
            sections.append(Section(_ALIASES.get(text[1:-1], text[1:-1]), path.name, number, len(sections) - 1))
        elif not sections:
            break
        elif key and equals:
            sections[-1].options.append(Option(key, value, number))
        else:
            message = f"{text[:80]!r} is neither a [section] nor key=value"
            raise failure("darknet-cfg-invalid", message, where=where, help="a comment starts with #")
    if not sections or sections[0].kind != "net":
        raise failure("darknet-cfg-invalid", f"`{path.name}` does not start with [net], so it is not a Darknet cfg")
    return sections
