"""How the results of the pipelines show themselves in a notebook: on their image, or else as a table."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np

from trtkit.findings import markup
from trtkit.findings.terminal import plural
from trtkit.vision.backdrop import Backdrop
from trtkit.vision.draw import Colour, hex_colour, inline
from trtkit.vision.folders import is_video
from trtkit.vision.images import Frame

Room = tuple[int, int]  # the most height and width that a picture may take

MAX_LEGEND = 12
_MAX_ROWS, _MAX_PICTURES = 20, 12
_THUMBNAIL = 240, 320

_R = TypeVar("_R", bound="ImageResult")


class ImageResult(abc.ABC):
    """The base of `Detections`, `Segmentation` and `Classification`. Its slot is no field of theirs."""

    __slots__ = ("_backdrop",)

    _room: ClassVar[Room] = 480, 640
    _backdrop: Backdrop | None
    source: str
    index: int

    @abc.abstractmethod
    def _drawn(self, room: Room) -> np.ndarray | str:
        """See `picture`."""

    @abc.abstractmethod
    def _legend(self) -> list[tuple[str, Colour | None]]:
        """What was found, each with the colour that it is drawn in."""

    @abc.abstractmethod
    def _table(self) -> tuple[Sequence[str], Sequence[Sequence[object]]]:
        """The header and the rows that stand in for a picture."""

    def __setstate__(self: Any, state: tuple[dict[str, Any] | None, dict[str, Any]]) -> None:
        """A field that an earlier release's pickle lacks gets its default."""
        fields = (field for field in dataclasses.fields(self) if field.default is not dataclasses.MISSING)
        for name, value in ({field.name: field.default for field in fields} | (state[0] or {}) | state[1]).items():
            setattr(self, name, value)

    def _frame(self) -> Frame | str:
        backdrop = backdrop_of(self)
        return backdrop.frame() if backdrop else ""

    def to_html(self) -> str:
        """The result on its image, with a caption. Without the image, a table."""
        drawn = self._drawn(self._room)
        if not isinstance(drawn, str):
            return _figure(self, drawn)
        header, rows = self._table()
        html = markup.paragraph(markup.Html(f"<b>{markup.escape(self)}</b>"))
        html += markup.table(header, rows[:_MAX_ROWS]) if rows else ""
        if len(rows) > _MAX_ROWS:
            html += markup.small(f"And {len(rows) - _MAX_ROWS:,} more, in `to_list()`.")
        return html + (markup.small(f"Not drawn: {drawn}.") if drawn else "")

    def _repr_html_(self) -> str:
        return markup.fragment(self.to_html())


class Results(list[_R]):
    """A list that shows its first results as small pictures."""

    def __getitem__(self, which: Any) -> Any:
        chosen = super().__getitem__(which)
        return Results(chosen) if isinstance(which, slice) else chosen

    def _repr_html_(self) -> str | None:
        first = self[:_MAX_PICTURES]
        if not first or not all(isinstance(result, ImageResult) for result in first):
            return None
        figures = []
        for place, result in enumerate(first):
            room = min(_THUMBNAIL, result._room)
            figures.append(_figure(result, result._drawn(room), f"[{place}]"))
        rest = len(self) - len(first)
        more = markup.small(f"And {plural(rest, 'more result')}: slice the list to see them.") if rest else ""
        return markup.fragment(side_by_side(figures) + more)


def attach(result: _R, backdrop: Backdrop | None) -> _R:
    result._backdrop = backdrop
    return result


def backdrop_of(result: ImageResult) -> Backdrop | None:
    return getattr(result, "_backdrop", None)


def picture(result: ImageResult, room: Room) -> np.ndarray | str:
    """The result on its image as BGR, with labels for that size. Otherwise why not, or "" if it never had an image."""
    return result._drawn(room)


def side_by_side(figures: Sequence[str]) -> str:
    """The style is inline, since without it the pictures of an untrusted notebook would fill many screens."""
    return f'<div style="display:flex;flex-wrap:wrap;gap:12px;align-items:flex-start">{"".join(figures)}</div>'


def figure(body: str, caption: str, width: int) -> str:
    """Both arguments are markup. The caption wraps at `width`."""
    style = f"margin:0;width:{width}px;max-width:100%;overflow-wrap:anywhere"
    return f'<figure style="{style}">{body}<figcaption>{caption}</figcaption></figure>'


def _figure(result: ImageResult, drawn: np.ndarray | str, place: str = "") -> str:
    legend = result._legend()
    keys = [_key(text, colour) for text, colour in legend[:MAX_LEGEND]] or [markup.escape(result)]
    if len(legend) > MAX_LEGEND:
        keys.append(f"and {len(legend) - MAX_LEGEND} more")
    name = Path(result.source).name + (f", frame {result.index}" if is_video(result.source) else "")
    remarks = [markup.escape(f"{place} {name}".strip())]
    if isinstance(drawn, str):
        body, width = "", _THUMBNAIL[0]
        remarks.append(markup.prose(f"not drawn: {drawn}") if drawn else "")
    else:
        body, width = inline(drawn, str(result), None), max(drawn.shape[1], 160 if place else 480)
        if (backdrop := backdrop_of(result)) and backdrop.on_gpu:
            remarks.append("drawn on what the GPU array holds now")
    remark = "; ".join(filter(None, remarks))
    return figure(body, " &ensp;".join(keys) + (remark and f"<br><small>{remark}</small>"), width)


def _key(text: str, colour: Colour | None) -> str:
    swatch = f'<span style="color:{hex_colour(colour)}">■</span>&nbsp;' if colour else ""
    return f'<span style="display:inline-block">{swatch}{markup.escape(text)}</span>'
