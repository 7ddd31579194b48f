"""The preprocessing that a model expects, and the formula that turns pixels into its input values."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from trtkit.findings import failure

_CHOICES = {
    "channels": ("rgb", "bgr", "grey"),
    "layout": ("nchw", "nhwc"),
    "resize": ("letterbox", "letterbox-corner", "stretch", "crop"),
}
LUMA = np.array([0.114, 0.587, 0.299])  # of blue, green and red


@dataclass(frozen=True, eq=False)
class Formula:
    """A value is `(pixel * scale - mean) / std`. `mean` and `std` have one item for each channel."""

    scale: float
    mean: np.ndarray
    std: np.ndarray

    def values(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels * self.scale - self.mean) / self.std

    def pixels(self, values: np.ndarray) -> np.ndarray:
        return (values * self.std + self.mean) / self.scale


@dataclass(frozen=True, eq=False)
class InputSpec(Formula):
    """The arguments of `check_preprocessing` that describe the model's input."""

    size: tuple[int, int] | None
    channels: str
    layout: str
    resize: str
    padding: np.ndarray

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise failure("invalid-argument", f"{name} must be one of {', '.join(choices)}, not {value!r}")

    @property
    def depth(self) -> int:
        return len(self.mean)

    def ordered(self, bgr: np.ndarray) -> np.ndarray:
        """Pixels with the model's channels on their last axis."""
        if self.channels == "grey":
            return bgr @ LUMA[:, None]
        return bgr[..., ::-1] if self.channels == "rgb" else bgr

    def to_bgr(self, values: np.ndarray) -> np.ndarray:
        """Undo the preprocessing of height x width x channels values, to show the image that the model sees."""
        pixels = np.nan_to_num(self.pixels(values)).clip(0, 255).round().astype(np.uint8)
        return np.repeat(pixels, 3, axis=2) if self.depth == 1 else np.ascontiguousarray(self.ordered(pixels))
