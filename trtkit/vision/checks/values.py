"""Infer a tensor's channel order, and the scale, mean and std that turned pixels into its values."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trtkit.vision.checks.input_spec import LUMA, Formula, InputSpec

_NORMALISATIONS = {
    "ImageNet's": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "CLIP's": ((0.4815, 0.4578, 0.4082), (0.2686, 0.2613, 0.2758)),
    "a shift to -1..1": ((0.5,) * 3, (0.5,) * 3),
    "MNIST's": ((0.1307,) * 3, (0.3081,) * 3),
}
_CAFFE = np.array([123.68, 116.78, 103.94])
_MAX_ROUNDING_ERROR = 1.5  # rounding, float16 and dividing by 256 all stay within this many of a pixel's 255 levels


@dataclass(frozen=True, eq=False)
class Candidate(Formula):
    """A formula that may have made the tensor, and which parts of it are not as expected.

    `fitted` is True for a least-squares line, and False for a commonly used formula.
    """

    wrong_scale: bool = False
    wrong_normalisation: bool = False
    name: str = ""
    fitted: bool = False


@dataclass(frozen=True, eq=False)
class Explanation:
    """`order` is the tensor's channel order, such as "bgr", or "grey". `certain` is False if colours cannot show it."""

    order: str
    formula: Candidate
    certain: bool


def explain(bgr: np.ndarray, tensor: np.ndarray, expected: InputSpec) -> Explanation:
    """Both are the same cells of the image, with channels on the last axis."""
    bgr, tensor = bgr.reshape(-1, 3), tensor.reshape(-1, tensor.shape[-1])
    grey = bgr @ LUMA[:, None]
    if tensor.shape[1] == 1 or expected.depth == 1:
        tensor = np.repeat(tensor[:, :1], expected.depth, axis=1)
        return Explanation("grey", _best_formula(np.repeat(grey, expected.depth, axis=1), tensor, expected), True)
    orders = {"".join(order): bgr[:, ["bgr".index(name) for name in order]] for order in itertools.permutations("rgb")}
    orders["grey"] = np.repeat(grey, 3, axis=1)
    formulas, errors = {}, {}
    for order, pixels in orders.items():
        formula = formulas[order] = _best_formula(pixels, tensor, expected)
        # Resizing errors are alike in all channels, so the residual between channels shows even faint colours.
        residual = formula.pixels(tensor) - pixels
        errors[order] = _rms(residual - residual.mean(axis=1, keepdims=True)) + (0.3 if formula.fitted else 0)
    best = expected.channels
    for order in (expected.channels[::-1], *orders):
        if errors[order] < 0.6 * errors[best] - (0.1 if order == expected.channels[::-1] else 0.5):
            best = order
    return Explanation(best, formulas[best], best != expected.channels or _rms(bgr[:, 0] - bgr[:, 2]) > 1)


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _error(found: np.ndarray, pixels: np.ndarray) -> float:
    """A formula that leaves next to no contrast explains nothing, however near the mean it lands."""
    return np.inf if found.std() < (pixels.std() - _MAX_ROUNDING_ERROR) / 20 else _rms(found - pixels)


def _best_formula(pixels: np.ndarray, tensor: np.ndarray, expected: InputSpec) -> Candidate:
    """The common formula that fits as well as any straight line does, or else that line."""
    line = _least_squares(pixels, tensor, expected)
    allowed = _MAX_ROUNDING_ERROR + 1.25 * min(_rms(line.pixels(tensor) - pixels), 12)
    errors = [(_error(formula.pixels(tensor), pixels), formula) for formula in _common_formulas(expected)]
    error, best = min(errors, key=lambda pair: pair[0])
    if errors[0][0] <= min(allowed, 1.25 * error + 0.5):
        return errors[0][1]
    return best if error <= allowed else line


def _common_formulas(expected: InputSpec) -> Iterator[Candidate]:
    """The expected formula first."""
    depth = expected.depth
    shifts = [("", expected.mean, expected.std), ("none", np.zeros(depth), np.ones(depth))]
    shifts.append(("the expected one in reversed channel order", expected.mean[::-1], expected.std[::-1]))
    for name, pair in _NORMALISATIONS.items():
        shifts += [(name, np.array(pair[0][::step][:depth]), np.array(pair[1][::step][:depth])) for step in (1, -1)]
    for scale in dict.fromkeys((expected.scale, 1 / 255, 1.0, 1 / 255**2)):
        for number, (name, mean, std) in enumerate(shifts):
            yield Candidate(scale, mean, std, scale != expected.scale, number > 0, name)
    for step in (1, -1):
        yield Candidate(1.0, _CAFFE[::step][:depth], np.ones(depth), expected.scale != 1, True, "Caffe's")


def _least_squares(pixels: np.ndarray, tensor: np.ndarray, expected: InputSpec) -> Candidate:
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
    scale = expected.scale
    if ratio > 20 or ratio < 1 / 20:
        scale *= 255.0 if ratio > 20 else 1 / 255
    line = Candidate(scale, -offset * scale / gain, scale / gain, scale != expected.scale, True, fitted=True)
    scaled = Candidate(factor, expected.mean, expected.std, wrong_scale=True, fitted=True)
    enough = _rms(scaled.pixels(tensor) - pixels) <= 1.1 * _rms(line.pixels(tensor) - pixels) + 0.5
    return scaled if enough and factor > 0 else line
