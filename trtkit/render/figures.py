"""What all figures share: size, title, legend, caption and labels. Call these within `style.applied()`.

Lengths are in pixels.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from trtkit.findings import terminal
from trtkit.render.picture import Picture
from trtkit.render.style import FAINT

WIDTH, MARGIN = 720, 12
Box = tuple[float, float, float, float]  # x, y, width, height

_UNSHOWABLE = re.compile("[\u202a-\u202e\u2066-\u2069\ufffe\uffff]")  # these reorder their neighbours, or break XML


def number(value: float) -> str:
    """Three significant digits, and no exponent for everyday sizes."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"


def text_width(text: str, weight: str = "normal") -> float:
    from trtkit.render import svg

    return svg.text_width(text, weight)


def shorten(text: object, room: float, weight: str = "normal") -> str:
    """Any text as one printable line, with its middle left out if it is wider than `room`."""
    line = " ".join(_UNSHOWABLE.sub("\ufffd", terminal.printable(str(text))).split())
    keep = int(room / 6)
    short = line if len(line) <= 2 * keep else f"{line[:keep]}…{line[-keep:]}"
    while keep > 1 and (width := text_width(short, weight)) > room:
        keep = max(int(len(short) // 2 * room / width), 1)
        short = f"{line[:keep]}…{line[-keep:]}"
    return short


def wrap(listing: str, room: float, most: int = 3) -> list[str]:
    """A list of things between commas, as lines that fit `room`. The last line takes whatever is left."""
    lines: list[str] = []
    for item in listing.split(", "):
        if lines and (len(lines) == most or text_width(shorten(f"{lines[-1]}, {item},", 2 * room)) <= room):
            lines[-1] += f", {item}"
        else:
            lines.append(item)
    return [f"{line}," for line in lines[:-1]] + lines[-1:]


def least_covered(candidates: Iterable[Box], taken: list[Box]) -> Box:
    """The first place for a label among those that overlap the fewest of `taken`, to which it is added."""

    def overlaps(box: Box) -> int:
        x, y, width, height = box
        return sum(a - width < x < a + across and b - height < y < b + down for a, b, across, down in taken)

    taken.append(min(candidates, key=overlaps))
    return taken[-1]


def new(height: float, width: float = WIDTH) -> Any:
    """A figure with `height` for its axes; `finish` adds to that. pyplot does not know of it, so it cannot leak."""
    from matplotlib.figure import Figure

    return Figure((width / 72, (height + 16) / 72))


def finish(
    figure: Any, title: str, details: Iterable[str], legend: Sequence[tuple[str, Any]] = (), caption: Sequence[str] = ()
) -> Picture:
    """Add the title above the axes, and the caption's lines and the legend below.

    `details` follow the title in the picture's description. A legend entry is a label with a colour or a line.
    """
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch
    from matplotlib.text import Text

    width, height = figure.bbox.size
    room = width - 2 * MARGIN
    if title:
        figure.suptitle(shorten(title, room, "bold"), x=MARGIN / width, ha="left")
        height += 28
    if legend or caption:
        labels = [shorten(label, 200) for label, _ in legend]
        handles = [key if isinstance(key, Line2D) else Patch(facecolor=key) for _, key in legend]
        # A key takes 20 pixels, and there are 14 between columns.
        columns = int((room + 14) // (max(map(text_width, labels), default=0) + 34))
        # The labels are set afterwards, since a legend skips those that start with an underscore.
        box = figure.legend(handles, [" "] * len(labels), loc="outside lower left", ncols=columns, alignment="left")
        for text, label in zip(box.get_texts(), labels, strict=True):
            text.set_text(label)
        box.set_title("\n".join(shorten(line, room) for line in caption))
        box.get_title().set(color=FAINT, linespacing=1.4)
        height += 18 * (math.ceil(len(labels) / columns) + len(caption)) + 8
    figure.set_figheight(height / 72)
    for text in figure.findobj(Text):
        if "$" in text.get_text():
            text.set_parse_math(False)
    listed = ", ".join(shorten(detail, 500) for detail in list(details)[:8])
    return Picture(description=": ".join(filter(None, (shorten(title, 4000), listed))), figure=figure)
