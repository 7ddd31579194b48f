"""Logs for tests, and the ways in which pasting and saving change them."""

import textwrap

from tests.support.helpers import ROOT


def provoked():
    """What TensorRT 8.5.3.1 printed on a GPU for each of a series of deliberate mistakes: name to (code, log)."""
    sections = (ROOT / "tests" / "support" / "logs-8.5.txt").read_text(encoding="utf-8").split("##### ")[1:]
    return {
        head.split()[0]: (head.split()[1], log) for head, _, log in (section.partition("\n") for section in sections)
    }


def answer(report):
    return next((finding.code for finding in report if finding.severity != "note"), "none")


def _each(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def _cut(width):
    return _each(lambda line: "\n".join(line[start : start + width] for start in range(0, len(line), width)))


def _filled(width, **options):
    return _each(lambda line: textwrap.fill(line, width, **options))


_quoted = _each(lambda line: f"> {line}")

FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r"),
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "utf-16 big-endian": lambda text: text.encode("utf-16-be"),
    "gbk": lambda text: f"正在加载模型，请稍候\n{text}".encode("gbk", "replace"),
    "cp1252": lambda text: f"Modèle chargé\n{text}".encode("cp1252", "replace"),
    "colour": _each(lambda line: f"\x1b[1;31m{line[:25]}\x1b[0m\x1b[K{line[25:]}"),
    "colour without escapes": _each(lambda line: f"[31m{line}[0m"),
    "ci timestamps": _each(lambda line: f"2026-03-04T05:06:07.1234567Z {line}"),
    "plain timestamps": _each(lambda line: f"[2026-03-04 05:06:07] {line}"),
    "journal": _each(lambda line: f"Mar  4 05:06:07 box app[123]: {line}"),
    "docker build": _each(lambda line: f"#12 34.567 {line}"),
    "compose": _each(lambda line: f"app-1  | {line}"),
    "quoted": _quoted,
    "quoted twice": lambda text: _quoted(_quoted(text)),
    "indented in a fence": lambda text: f"It fails:\n```\n{textwrap.indent(text, '    ')}\n```\nAny idea?",
    "double spaced": _each(lambda line: line + "\n"),
    "typographic": lambda text: text.replace("'", "’").replace(" ", "\xa0"),
    "cut at 80": _cut(80),
    "cut at 120": _cut(120),
    "cut at 57": _cut(57),
    "filled to 72": _filled(72),
    "filled to 60 around long words": _filled(60, break_long_words=False, break_on_hyphens=False),
    "filled with a hanging indent": _filled(100, subsequent_indent="    "),
    "filled and quoted": lambda text: _quoted(_filled(76)(text)),
    "cut with timestamps": lambda text: _cut(80)(_each(lambda line: f"2026-03-04T05:06:07.123Z {line}")(text)),
}
