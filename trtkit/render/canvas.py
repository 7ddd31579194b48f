"""Shapes and text on a sheet that turns light or dark with the page that shows it."""

from __future__ import annotations

import html
import itertools
import re
import unicodedata
from collections.abc import Iterable

from trtkit.findings import terminal
from trtkit.render.picture import Picture

WIDTH = 720
MARGIN = 12
BLUE, ORANGE, GREEN, RED, PURPLE, GREY = "#3787c8", "#dc8f00", "#2a9d6f", "#d9534f", "#a070c8", "#8a8a8a"
SERIES = (BLUE, ORANGE, GREEN, PURPLE, RED, "#2fb0c0", "#a6793f", GREY)

# The sheet is opaque, so it stays legible even where a viewer guesses the page's theme wrongly.
_STYLE = (
    "svg{font:12px system-ui,sans-serif;color:#222}.sheet{fill:#fff}.faint{opacity:.72}.bold{font-weight:600}"
    "@media(prefers-color-scheme:dark){svg{color:#e6e6e6}.sheet{fill:#111}}"
)
_UNSHOWABLE = re.compile("[\u202a-\u202e\u2066-\u2069\ufffe\uffff]")  # these reorder their neighbours, or break XML


def colour(number: int) -> str:
    return SERIES[number % len(SERIES)]


def css(rgb: Iterable[int]) -> str:
    return "#" + bytes(rgb).hex()


def _width(character: str) -> float:
    if unicodedata.east_asian_width(character) in "WF" or character in "MWmw@%…—":
        return 12
    return 4.4 if character in "iljtfrI.,:;/'|!()[] -" else 8.8 if character.isupper() else 7.5


def width_of(text: str) -> float:
    """In pixels, at about the widest that system fonts set it."""
    return sum(map(_width, text))


def fitted(text: object, room: float) -> str:
    """On one line, with the middle left out if it is wider than `room`."""
    line = " ".join(_UNSHOWABLE.sub("\ufffd", terminal.printable(str(text))).split())
    if len(line) <= room and width_of(line) <= room:
        return line
    head, tail = (
        sum(total <= (room - 12) / 2 for total in itertools.accumulate(map(_width, part[: int(room)])))
        for part in (line, line[::-1])
    )
    return line[:head] + "…" + line[len(line) - tail :]


def number(value: float) -> str:
    """Three significant digits, and no exponent for everyday sizes."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"


class Canvas:
    """`top` is the first free row: the title and legends move it down."""

    def __init__(self, title: str = "", width: float = WIDTH) -> None:
        self.width, self.top, self._title = width, float(MARGIN), fitted(title, 4000)
        self._parts: list[str] = []
        if title:
            self.text(MARGIN, self.top + 8, title, room=(width - 2 * MARGIN) / 1.1, look="bold")
            self.top += 24

    def add(self, tag: str, content: str = "", **attributes: object) -> None:
        """`content` is SVG. An attribute's underscores become hyphens."""
        pairs = "".join(
            f" {name.strip('_').replace('_', '-')}='{f'{round(value, 1):g}' if isinstance(value, float) else value}'"
            for name, value in attributes.items()
            if value is not None
        )
        self._parts.append(f"<{tag}{pairs}>{content}</{tag}>" if content else f"<{tag}{pairs}/>")

    def text(
        self,
        x: float,
        y: float,
        text: object,
        *,
        room: float = WIDTH,
        anchor: str | None = None,
        look: str | None = None,
        fill: str | None = None,
    ) -> None:
        """`y` is the middle of the line."""
        content = html.escape(fitted(text, room), quote=False)
        self.add("text", content, x=float(x), y=float(y) + 4, text_anchor=anchor, class_=look, fill=fill)

    def box(self, x: float, y: float, width: float, height: float, fill: str, **more: object) -> None:
        self.add("rect", "", x=float(x), y=float(y), width=float(width), height=float(height), fill=fill, **more)

    def line(self, points: Iterable[tuple[float, float]], stroke: str = "#8884", **more: object) -> None:
        self.add(
            "path", "", d="M" + " ".join(f"{x:.1f} {y:.1f}" for x, y in points), fill="none", stroke=stroke, **more
        )

    def legend(self, entries: Iterable[tuple[object, str]]) -> None:
        """Labels with their colours, in as many rows as they need."""
        x = float(MARGIN)
        for name, fill in entries:
            label = fitted(name, min(300, self.width - 2 * MARGIN - 16))
            if x + 16 + width_of(label) > self.width - MARGIN and x > MARGIN:
                x, self.top = MARGIN, self.top + 18
            self.box(x, self.top + 1, 11, 11, fill, rx=2)
            self.text(x + 16, self.top + 7, label)
            x += 28 + width_of(label)
        self.top += 22 * (x > MARGIN)

    def caption(self, text: str) -> None:
        self.text(MARGIN, self.top + 8, text, room=self.width - 2 * MARGIN, look="faint")
        self.top += 20

    def picture(self, details: Iterable[object] = ()) -> Picture:
        """The sheet down to `top`. `details` follow the title in its description."""
        width, height = round(self.width), round(self.top + MARGIN / 2)
        svg = (
            f"<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' "
            f"viewBox='0 0 {width} {height}' fill='currentColor'><style>{_STYLE}</style>"
            f"<rect class='sheet' width='100%' height='100%' rx='4'/>{''.join(self._parts)}</svg>"
        )
        listed = ", ".join(fitted(detail, 500) for detail in itertools.islice(details, 8))
        return Picture(svg, ": ".join(filter(None, (self._title, listed))))
