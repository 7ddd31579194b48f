"""From the pixels of mask files to class numbers.

One mask cannot tell whether 255 is the foreground or marks pixels to ignore, so the meaning is decided for a whole set.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from trtkit.findings import Finding, failure, note, warning
from trtkit.vision.datasets.dataset import BadLabel, listed
from trtkit.vision.images import UNREADABLE
from trtkit.vision.segment.dice import VOID

_LEVELS = 1 << 16
_WHITE = 255
_SOFT = 32  # how far from black and white compression takes a pixel


def read_mask(path: Path, binary: bool) -> np.ndarray:
    """One number for each pixel: its grey level or its palette index. Raises `BadLabel`."""
    try:
        with Image.open(path) as opened:
            if not binary and opened.format == "JPEG":
                raise BadLabel(path, "JPEG compression changes class numbers; save the mask as PNG")
            values = _values(ImageOps.exif_transpose(opened) or opened, binary)
    except UNREADABLE as problem:
        raise BadLabel(path, f"it cannot be read as a mask: {problem}") from None
    if values.dtype.kind not in "ub" and not ((values >= 0) & (values < _LEVELS) & (values % 1 == 0)).all():
        raise BadLabel(path, "its values are not whole class numbers")
    return values.astype(np.uint16)


def _values(image: Image.Image, binary: bool) -> np.ndarray:
    if image.mode == "P":
        indices = np.asarray(image)
        palette = np.reshape(image.getpalette() or [], (-1, 3))
        used = [tuple(palette[index]) for index in np.unique(indices) if index < len(palette)]
        # An optimiser that turns a black and white image into a palette may put white first.
        if not binary or sorted(used) not in ([(0,) * 3], [(_WHITE,) * 3], [(0,) * 3, (_WHITE,) * 3]):
            return indices
    elif len(image.getbands()) == 1:
        return np.asarray(image)
    pixels = np.asarray(image.convert("RGBA"))
    brightest, alpha = pixels[..., :3].max(axis=2), pixels[..., 3]
    if binary and alpha.min() < alpha.max():  # painted on a transparent layer
        return alpha if np.ptp(brightest[alpha > 0]) == 0 else np.where(alpha > 0, brightest, 0)
    if not binary and (pixels[..., :3] != brightest[..., None]).any():
        raise ValueError("it has colours, and not class numbers; save it as a grey or palette PNG")
    return brightest


class Survey:
    """The values in a set of masks, for a model with this many classes, including the background."""

    def __init__(self, classes: int) -> None:
        self._classes, self._pixels = classes, np.zeros(_LEVELS, np.int64)
        self._white_alone = self._white_beside_class = 0  # masks

    def add(self, values: np.ndarray) -> None:
        counts = np.bincount(values.ravel(), minlength=_WHITE + 1)
        self._pixels[: len(counts)] += counts
        if counts[_WHITE]:
            self._white_beside_class += bool(counts[1:_WHITE].any())
            self._white_alone += not counts[1:_WHITE].any()

    def table(self) -> tuple[np.ndarray, list[Finding]]:
        """The class for each value, and what was assumed. A value that means nothing gets a class that is too high."""
        present = np.flatnonzero(self._pixels).tolist()
        table, findings = np.arange(_LEVELS, dtype=np.int32), []
        evidence = f"the masks hold the values {listed(present)}"
        void = self._classes <= _WHITE and _WHITE in present
        if self._classes == 2:
            if self._is_soft(present):
                message = "the masks have soft edges, so pixels above 127 were taken as the foreground"
                return (table > 127).astype(np.int32), [note("labels-interpreted", message, evidence=evidence)]
            void &= self._white_beside_class > self._white_alone
            objects = [value for value in present if value and not (void and value == _WHITE)]
            if len(objects) > 1 and not set(objects) <= {1, _WHITE, _LEVELS - 1}:
                if present[0]:
                    message = "the masks have several values and no 0, so their background is unknown"
                    raise failure("classes-differ", message, evidence=evidence, help="save the background as 0")
                message = f"the model has one class, so all {len(objects)} values above 0 were taken as the foreground"
                findings.append(warning("classes-differ", message, evidence=evidence))
            table = table.clip(0, 1)
        elif void and set(present) <= {0, _WHITE}:
            message = f"the masks are black and white, but there are {self._classes} classes"
            raise failure("classes-differ", message, evidence=evidence, help="save each pixel's class number")
        if void:
            table[_WHITE] = VOID
            findings.append(note("labels-interpreted", "pixels of value 255 were not scored", evidence=evidence))
        return table, findings

    def _is_soft(self, present: list[int]) -> bool:
        """Whether these are black and white masks that were compressed or resized, and not numbered instances."""
        commonest = _SOFT + int(self._pixels[_SOFT:].argmax())
        greys = [value for value in present if _WHITE // 2 <= value < _WHITE]
        return len(present) > 3 and present[-1] <= _WHITE and commonest > _WHITE - _SOFT and bool(greys)
