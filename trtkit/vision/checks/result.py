"""A report that also shows two pictures."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from trtkit.findings import Finding, Report, markup
from trtkit.findings.terminal import plural
from trtkit.vision.draw import inline
from trtkit.vision.showing import figure, side_by_side

SHOWN_SIDE = 360


@dataclass(frozen=True)
class BoxCounts:
    given: int
    expected: int
    matched: int

    def __str__(self) -> str:
        missing, extra = self.expected - self.matched, self.given - self.matched
        found = f"{self.matched} of {plural(self.expected, 'reference box', 'reference boxes')}"
        return f"the boxes match {found}: {missing} missing, {extra} extra"


class PicturedReport(Report):
    """Findings, with `expected` and `actual` as BGR images of one size. In a notebook it shows both."""

    def __init__(
        self,
        findings: Iterable[Finding],
        expected: np.ndarray,
        actual: np.ndarray,
        captions: tuple[str, str],
        counts: BoxCounts | None = None,
    ) -> None:
        super().__init__(findings)
        self.expected, self.actual, self.captions = expected, actual, captions
        self.counts = counts

    def _remark(self) -> str:
        """The counts, if some boxes have no partner and no finding says so."""
        counts = self.counts
        if counts is None or "boxes-unmatched" in self.codes or counts.matched == max(counts.given, counts.expected):
            return ""
        return f"{counts}.".capitalize()

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | ({"counts": asdict(self.counts)} if self.counts else {})

    def to_text(self, *, colour: bool = False) -> str:
        remark = self._remark()
        return "\n\n".join(filter(None, [super().to_text(colour=colour) if self or not remark else "", remark]))

    def picture(self) -> np.ndarray:
        """Both side by side, the expected one on the left."""
        return np.hstack([self.expected, np.full((len(self.actual), 8, 3), 255, np.uint8), self.actual])

    def to_html(self) -> str:
        figures = [
            figure(inline(_enlarged(image), caption, SHOWN_SIDE), markup.escape(caption), SHOWN_SIDE)
            for image, caption in zip((self.expected, self.actual), self.captions, strict=True)
        ]
        remark = self._remark()
        text = (super().to_html() if self or not remark else "") + (remark and markup.paragraph(remark))
        return f'<div class="framed">{side_by_side(figures)}</div>{text}'


def _enlarged(image: np.ndarray) -> np.ndarray:
    times = max(SHOWN_SIDE // max(image.shape[:2]), 1)
    return image.repeat(times, axis=0).repeat(times, axis=1)
