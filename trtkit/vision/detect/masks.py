"""`Masks`: the instance masks of one image's detections."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from trtkit.vision.detect.outlines import outline

WORD_BITS = 32


class Masks:
    """A binary mask for each detection, at the image's size. Only the bits inside each box are stored.

    `masks[i]` is one mask as a (height, width) bool array, and `np.asarray(masks)` is all of them. A slice, a bool
    array or a list of numbers gives a subset.

    Attributes:
        size: the image's height and width.
        windows: (n, 4) of left, top, right and bottom, in whole pixels. A mask is empty outside its window.
        shape: the number of masks, the height and the width.
        areas: (n,) the number of pixels in each mask.
    """

    __slots__ = ("_starts", "_words", "size", "windows")

    def __init__(
        self, size: tuple[int, int], windows: np.ndarray, words: np.ndarray, starts: np.ndarray | None = None
    ) -> None:
        """`words` has the windows one after another, or at `starts`. Each row fills whole words, lowest bit first."""
        self.size, self.windows, self._words = size, windows, words
        if starts is None:
            counts = word_counts(windows)
            starts = counts.cumsum() - counts
        self._starts = starts

    @classmethod
    def from_crops(cls, size: tuple[int, int], windows: np.ndarray, crops: Sequence[np.ndarray]) -> Masks:
        """Make masks from their parts inside `windows`.

        Args:
            size, windows: as the attributes.
            crops: a bool array for each window, of its height and width.

        Returns:
            The masks.
        """
        padded = (np.pad(crop, ((0, 0), (0, -crop.shape[1] % WORD_BITS))) for crop in crops)
        packed = [np.packbits(crop, bitorder="little") for crop in padded]
        return cls(size, windows, np.concatenate([np.empty(0, np.uint8), *packed]).view("<u4"))

    @classmethod
    def from_array(cls, masks: np.ndarray) -> Masks:
        """Make masks from whole ones.

        Args:
            masks: (n, height, width), where any value but 0 is inside the mask.

        Returns:
            The masks, each with the smallest window that holds it.
        """
        windows, crops = np.zeros((len(masks), 4), np.int64), []
        for window, mask in zip(windows, np.asarray(masks, bool), strict=True):
            rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
            if len(rows):
                window[:] = columns[0], rows[0], columns[-1] + 1, rows[-1] + 1
            crops.append(mask[window[1] : window[3], window[0] : window[2]])
        return cls.from_crops((masks.shape[1], masks.shape[2]), windows, crops)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self), *self.size

    @property
    def areas(self) -> np.ndarray:
        return np.array([np.count_nonzero(self.crop(index)) for index in range(len(self))], np.int64)

    def crop(self, index: int) -> np.ndarray:
        """The part of one mask that lies in its window.

        Args:
            index: the detection's number.

        Returns:
            A new bool array of the window's height and width.
        """
        left, top, right, bottom = self.windows[index].tolist()
        height, row, start = bottom - top, -((left - right) // WORD_BITS), self._starts[index]
        packed = self._words[start : start + height * row].view(np.uint8).reshape(height, row * 4)
        return np.unpackbits(packed, axis=1, bitorder="little")[:, : right - left].view(bool)

    def polygon(self, index: int) -> np.ndarray:
        """The outline of one mask. Separate parts are joined by lines of no width, and holes are left out.

        Args:
            index: the detection's number.

        Returns:
            (points, 2) of x and y: the corners of the path through the mask's outermost pixels, as OpenCV fills it.
        """
        return outline(self.crop(index)) + self.windows[index, :2]

    def filled(self) -> np.ndarray:
        """For each mask, whether it has any pixel."""
        ends = self._starts + word_counts(self.windows)
        spans = zip(self._starts.tolist(), ends.tolist(), strict=True)
        return np.array([np.count_nonzero(self._words[start:end]) > 0 for start, end in spans], bool)

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, which: Any) -> Any:
        if not isinstance(which, int | np.integer):
            return Masks(self.size, self.windows[which], self._words, self._starts[which])
        left, top, right, bottom = self.windows[which]
        mask = np.zeros(self.size, bool)
        mask[top:bottom, left:right] = self.crop(int(which))
        return mask

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        masks = np.zeros(self.shape, bool if dtype is None else dtype)
        for index, (left, top, right, bottom) in enumerate(self.windows.tolist()):
            masks[index, top:bottom, left:right] = self.crop(index)
        return masks

    def __repr__(self) -> str:
        return f"<Masks: {len(self)} of {self.size[0]}x{self.size[1]}>"


def word_counts(windows: np.ndarray) -> np.ndarray:
    return (windows[:, 3] - windows[:, 1]) * -((windows[:, 0] - windows[:, 2]) // WORD_BITS)
