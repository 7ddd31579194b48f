"""HTML for notebooks and reports. Every function escapes the text it is given; only `fragment` and `page` take HTML."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence

from trtkit.findings.terminal import printable

# Colours are translucent or inherited, so that they suit light and dark notebook themes alike.
_STYLE = """
.trtkit{font-family:system-ui,sans-serif;line-height:1.45}
.trtkit .finding{border-left:4px solid #2b7bb9;background:#8881;padding:.5em .8em;margin:.6em 0}
.trtkit .finding.error{border-color:#d33}.trtkit .finding.warning{border-color:#d89000}
.trtkit dl{display:grid;grid-template-columns:3.5em minmax(0,1fr);gap:.15em .6em;margin:.4em 0 0}
.trtkit dt{opacity:.7;float:none;width:auto;font-weight:normal;padding:0}
.trtkit dd{margin:0;float:none;width:auto;padding:0;white-space:pre-wrap;overflow-wrap:anywhere}
.trtkit dd.found,.trtkit code{font-family:ui-monospace,monospace;font-size:.9em}
.trtkit table{border-collapse:collapse;margin:.6em 0}
.trtkit th,.trtkit td{text-align:left!important;vertical-align:top;padding:.25em 1.2em .25em 0;
border-bottom:1px solid #8884}
.trtkit img,.trtkit svg{max-width:100%;height:auto}
"""


def escape(text: object) -> str:
    return html.escape(printable(str(text)))


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def heading(text: str, level: int = 2) -> str:
    return f"<h{level}>{escape(text)}</h{level}>"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """An empty `header` is left out."""

    def line(tag: str, cells: Sequence[object]) -> str:
        content = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells)
        return f"<tr>{content}</tr>" if cells else ""

    return f"<table>{line('th', header)}{''.join(line('td', row) for row in rows)}</table>"


def finding(severity: str, code: str, message: str, details: Iterable[tuple[str, str]]) -> str:
    rows = "".join(f'<dt>{label}</dt><dd class="{label}">{escape(text)}</dd>' for label, text in details)
    return (
        f'<div class="finding {severity}"><b>{severity}</b> <code>[{escape(code)}]</code> {escape(message)}'
        f"<dl>{rows}</dl></div>"
    )


def fragment(body: str) -> str:
    """`body` with its style sheet, for a notebook cell. MathJax is told to leave the dollar signs in it alone."""
    return f'<div class="trtkit tex2jax_ignore mathjax_ignore"><style>{_STYLE}</style>{body}</div>'


def page(title: str, body: str) -> str:
    """A complete document that loads nothing from elsewhere and can run no script."""
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">"
        f"<title>{escape(title)}</title>"
        "<style>:root{color-scheme:light dark}body{max-width:62em;margin:2em auto;padding:0 1em}</style>"
        f"</head><body>{fragment(heading(title, 1) + body)}</body></html>\n"
    )
