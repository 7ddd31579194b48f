"""Explaining a tensor's values: which of the image's channels each holds, and how pixels were turned into them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trtkit.vision.checks.recipe import LUMA, Recipe

_NORMALISATIONS = {
    "ImageNet's": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "CLIP's": ((0.4815, 0.4578, 0.4082), (0.2686, 0.2613, 0.2758)),
    "a shift to -1..1": ((0.5,) * 3, (0.5,) * 3),
    "MNIST's": ((0.1307,) * 3, (0.3081,) * 3),
}
_CAFFE = np.array([123.68, 116.78, 103.94])
_LEVELS = 1.5  # rounding, float16 and dividing by 256 all stay within this many of a pixel's 255 levels


@dataclass(frozen=True, eq=False)
class Formula:
    """`(pixel * scale - mean) / std`, and which parts of it are not as expected."""

    scale: float
    mean: np.ndarray
    std: np.ndarray
    wrong_scale: bool = False
    wrong_normalisation: bool = False
    name: str = ""

    def pixels(self, values: np.ndarray) -> np.ndarray:
        return (values * self.std + self.mean) / self.scale


@dataclass(frozen=True, eq=False)
class Explanation:
    """`order` spells the tensor's channels, such as "bgr", or is "grey". `certain` is False if colours cannot tell.

    `usual` is False if the formula is a fitted line, and none that is in use.
    """

    order: str
    formula: Formula
    certain: bool
    usual: bool


def explain(bgr: np.ndarray, tensor: np.ndarray, expected: Recipe) -> Explanation:
    """Both are the same cells of the image, with channels on the last axis."""
    bgr, tensor = bgr.reshape(-1, 3), tensor.reshape(-1, tensor.shape[-1])
    grey = bgr @ LUMA[:, None]
    if tensor.shape[1] == 1 or expected.depth == 1:
        tensor = np.repeat(tensor[:, :1], expected.depth, axis=1)
        formula, named = _formula(np.repeat(grey, expected.depth, axis=1), tensor, expected)
        return Explanation("grey", formula, True, named)
    orders = {"".join(order): bgr[:, ["bgr".index(name) for name in order]] for order in itertools.permutations("rgb")}
    orders["grey"] = np.repeat(grey, 3, axis=1)
    tried = {}
    for order, pixels in orders.items():
        formula, named = _formula(pixels, tensor, expected)
        # Resizing errs alike in all channels, so what is left between them shows even faint colours.
        left = formula.pixels(tensor) - pixels
        tried[order] = formula, _rms(left - left.mean(axis=1, keepdims=True)) + (0 if named else 0.3), named
    best = expected.channels
    for order in (expected.channels[::-1], *orders):
        if tried[order][1] < 0.6 * tried[best][1] - (0.1 if order == expected.channels[::-1] else 0.5):
            best = order
    return Explanation(
        best, tried[best][0], best != expected.channels or _rms(bgr[:, 0] - bgr[:, 2]) > 1, tried[best][2]
    )


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _error(found: np.ndarray, pixels: np.ndarray) -> float:
    """A formula that leaves next to no contrast explains nothing, however near the mean it lands."""
    return np.inf if found.std() < (pixels.std() - _LEVELS) / 20 else _rms(found - pixels)


def _formula(pixels: np.ndarray, tensor: np.ndarray, expected: Recipe) -> tuple[Formula, bool]:
    """The usual formula that fits as well as any straight line does, and True; or else that line, and False."""
    line = _fitted(pixels, tensor, expected)
    allowed = _LEVELS + 1.25 * min(_rms(line.pixels(tensor) - pixels), 12)
    errors = [(_error(formula.pixels(tensor), pixels), formula) for formula in _usual(expected)]
    error, best = min(errors, key=lambda pair: pair[0])
    if errors[0][0] <= min(allowed, 1.25 * error + 0.5):
        return errors[0][1], True
    return (best, True) if error <= allowed else (line, False)


def _usual(expected: Recipe) -> Iterator[Formula]:
    """The expected formula first."""
    depth = expected.depth
    shifts = [("", expected.mean, expected.std), ("none", np.zeros(depth), np.ones(depth))]
    shifts.append(("the expected one in reversed channel order", expected.mean[::-1], expected.std[::-1]))
    for name, pair in _NORMALISATIONS.items():
        shifts += [(name, np.array(pair[0][::step][:depth]), np.array(pair[1][::step][:depth])) for step in (1, -1)]
    for scale in dict.fromkeys((expected.scale, 1 / 255, 1.0, 1 / 255**2)):
        for number, (name, mean, std) in enumerate(shifts):
            yield Formula(scale, mean, std, scale != expected.scale, number > 0, name)
    for step in (1, -1):
        yield Formula(1.0, _CAFFE[::step][:depth], np.ones(depth), expected.scale != 1, True, "Caffe's")


def _fitted(pixels: np.ndarray, tensor: np.ndarray, expected: Recipe) -> Formula:
    """A line for each channel; one factor for all if that is enough."""
    plain = tensor * expected.std + expected.mean
    factor = float((plain * pixels).sum() / ((pixels**2).sum() or 1)) or expected.scale
    centred = pixels - pixels.mean(axis=0)
    spread = (centred**2).sum(axis=0)
    gain = np.divide((centred * tensor).sum(axis=0), spread, out=np.zeros(len(spread)), where=spread > 1e-3)
    gain = np.where(np.abs(gain) > 1e-12, gain, factor / expected.std)
    offset = tensor.mean(axis=0) - gain * pixels.mean(axis=0)
    # No normalisation in use changes the spread twentyfold, so beyond that the scale is wrong as well.
    ratio = float(np.abs(gain * expected.std).mean() / expected.scale)
    scale = expected.scale * (255.0 if ratio > 20 else 1 / 255 if ratio < 1 / 20 else 1)
    line = Formula(scale, -offset * scale / gain, scale / gain, scale != expected.scale, True)
    scaled = Formula(factor, expected.mean, expected.std, True)
    enough = _rms(scaled.pixels(tensor) - pixels) <= 1.1 * _rms(line.pixels(tensor) - pixels) + 0.5
    return scaled if enough and factor > 0 else line
