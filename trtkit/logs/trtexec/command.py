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
_EXPANSION = r"\$(?:[A-Za-z_]\w*|\d|\{[^{}]*\}|\(\([^()]*\)\)|\([^()]*\))"
_PRIVATE_USE = 0xF0000
_MAX_LENGTH = 20_000


@dataclass(frozen=True)
class Command:
    environment: list[str]
    program: str
    words: list[str]
    tail: str  # a pipe, a redirection or a comment, which is not part of trtexec's arguments
    windows: bool
    expansions: dict[str, str]  # each `$NAME` or `$(...)` that the shell expands, and how it was quoted

    def quoted(self, word: str) -> str:
        if self.windows:
            return word if re.fullmatch(r"[\w=:./\\+-]+", word) else '"' + word.replace('"', '""') + '"'
        name, equals, value = word.partition("=")
        if equals and value and re.fullmatch(r"[\w-]+", name):
            return f"{name}={self._for_shell(value)}"
        return self._for_shell(word)

    def _for_shell(self, text: str) -> str:
        parts = re.split(f"({_EXPANSION})", text)
        if not any(map(self.expansions.get, parts)):
            return shlex.quote(text)
        return "".join(self.expansions.get(part) or shlex.quote(part) for part in parts if part)

    def line(self, words: list[str]) -> str:
        start = [*self.environment, self.program]
        start = [word if _expands_as_typed(word) and not self.windows else self.quoted(word) for word in start]
        return " ".join([*start, *map(self.quoted, words)])


def _expands_as_typed(word: str) -> bool:
    return bool(re.fullmatch(r"""(\w+=)?("?)[\w${}~/:.,+=-]+\2""", word) and {"$", "~"} & set(word))


def _hide_expansions(text: str) -> tuple[str, dict[str, str]]:
    """The text with one private-use character for each expansion, and how to write each of them again.

    One that also occurs quoted or escaped has no spelling, and stays text.
    """
    spellings: dict[str, str] = {}
    literal: set[str] = set()

    def hide(match: re.Match[str], quote: str = "") -> str:
        token = match[0]
        if token[0] == '"':
            return (
                '"' + re.sub(rf"\\(?:{_EXPANSION}|.)|{_EXPANSION}", lambda inner: hide(inner, '"'), token[1:-1]) + '"'
            )
        if token[0] != "$":
            literal.update(re.findall(_EXPANSION, token))
            return token[1:] if quote and token.startswith("\\$") else token
        spellings.setdefault(token, quote + token + quote)
        return chr(_PRIVATE_USE + list(spellings).index(token))

    hidden = re.sub(rf"""{_EXPANSION}|\\(?:{_EXPANSION}|.)|'[^']*'|"(?:\\.|[^"\\])*\"""", hide, text)
    return hidden, {token: "" if token in literal else spelling for token, spelling in spellings.items()}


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
    rest, expansions = (line[start.end() :], {}) if windows else _hide_expansions(line[start.end() :])
    shown = dict(enumerate(expansions, _PRIVATE_USE))
    masked = re.sub(r"\"[^\"]*\"|'[^']*'", lambda match: "_" * len(match[0]), rest)
    end = re.search(r"\s\d?>|[|;&<>]|\s#", masked)
    lexer = shlex.shlex(rest[: end.start()] if end else rest, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if windows:
        lexer.escape = ""
    try:
        words = [word.translate(shown) for word in lexer]
    except ValueError as problem:
        message = f"the trtexec command cannot be read: {str(problem).lower()}"
        raise failure("invalid-argument", message, evidence=line[:500]) from None
    tail = rest[end.start() :].strip().translate(shown) if end else ""
    return Command(start[1].split(), program, words, tail, windows, expansions)
