"""A report that also shows two pictures."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from trtkit.findings import Finding, Report, markup
from trtkit.vision.draw import inline

_FRAME = "border:1px solid #888;line-height:0;width:fit-content"


class PicturedReport(Report):
    """Findings, with `expected` and `actual` as BGR images of one size. In a notebook it shows both."""

    def __init__(
        self, findings: Iterable[Finding], expected: np.ndarray, actual: np.ndarray, captions: tuple[str, str]
    ) -> None:
        super().__init__(findings)
        self.expected, self.actual, self.captions = expected, actual, captions

    def picture(self) -> np.ndarray:
        """Both side by side, the expected one on the left."""
        return np.hstack([self.expected, np.full((len(self.actual), 8, 3), 255, np.uint8), self.actual])

    def to_html(self) -> str:
        figures = "".join(
            f'<figure style="margin:0"><figcaption>{markup.escape(caption)}</figcaption>'
            f'<div style="{_FRAME}">{inline(_enlarged(image), caption, 360)}</div></figure>'
            for image, caption in zip((self.expected, self.actual), self.captions, strict=True)
        )
        return f'<div style="display:flex;flex-wrap:wrap;gap:1em">{figures}</div>{super().to_html()}'


def _enlarged(image: np.ndarray) -> np.ndarray:
    times = max(360 // max(image.shape[:2]), 1)
    return image.repeat(times, axis=0).repeat(times, axis=1)
