"""Reading a command line as people paste it, and writing one that a shell reads back the same."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass

from trtkit.findings.report import failure

_CONTINUATION = re.compile(r"[\\^`][ \t]*\r?\n|\r?\n(?=\s*-)")
_START = re.compile(
    r"""(?:\S{0,80}[$#>] |PS [^>\n]{1,200}> ?|[A-Za-z]:\\[^>\n]{0,200}>|[!&$] ?)?(?:sudo )?((?:\w+=\S* )*)"""
    r"""("[^"\n]*trtexec(?:\.exe)?"|'[^'\n]*trtexec(?:\.exe)?'|(?:\S*[/\\])?trtexec(?:\.exe)?)(?=\s|$)"""
)
_TYPOGRAPHY = str.maketrans({"“": '"', "”": '"', "‘": "'", "’": "'", "\xa0": " ", "\ufeff": None})
_MAX_LENGTH = 20_000


@dataclass(frozen=True)
class Command:
    environment: list[str]
    program: str
    words: list[str]
    tail: str  # a pipe, a redirection or a comment, which is not part of trtexec's arguments
    windows: bool

    def quoted(self, word: str) -> str:
        if self.windows:
            return word if re.fullmatch(r"[\w=:./\\+-]+", word) else '"' + word.replace('"', '""') + '"'
        name, equals, value = word.partition("=")
        if equals and value and re.fullmatch(r"[\w-]+", name):
            return f"{name}={shlex.quote(value)}"
        return shlex.quote(word)

    def line(self, words: list[str]) -> str:
        return " ".join(map(self.quoted, [*self.environment, self.program, *words]))


def _one_line(text: str) -> str:
    text = text.translate(_TYPOGRAPHY).replace("\r\n", "\n").replace("\r", "\n")
    text = re.sub(r"^```\w*$|^> ?", "", text, flags=re.MULTILINE)
    return re.sub(r"(?<=\s)[–—]-?(?=\w)", "--", _CONTINUATION.sub(" ", text.strip())).strip("` ")


def is_command(text: str) -> bool:
    """Whether the text is one trtexec command and nothing else."""
    if len(text) > _MAX_LENGTH or "trtexec" not in text:
        return False
    line = _one_line(text)
    start = _START.match(line)
    return start is not None and "\n" not in line and line[start.end() :].lstrip()[:1] in ("", "-", '"', "'")


def read(text: str) -> Command:
    line = _one_line(text)
    start = _START.match(line)
    if not start:
        raise failure("invalid-argument", "this is not a trtexec command", evidence=line[:200])
    program = start[2].strip("\"'")
    windows = program.endswith(".exe") or bool(re.search(r"\\[\w.]", line))
    rest = line[start.end() :]
    masked = re.sub(r"\"[^\"]*\"|'[^']*'", lambda match: "_" * len(match[0]), rest)
    end = re.search(r"\s\d?>|[|;&<>]|\s#", masked)
    lexer = shlex.shlex(rest[: end.start()] if end else rest, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if windows:
        lexer.escape = ""
    try:
        words = list(lexer)
    except ValueError as problem:
        message = f"the trtexec command cannot be read: {str(problem).lower()}"
        raise failure("invalid-argument", message, evidence=line[:500]) from None
    return Command(start[1].split(), program, words, rest[end.start() :].strip() if end else "", windows)
