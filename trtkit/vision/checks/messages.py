"""Putting what was found in a tensor into words."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from trtkit.findings import Finding, error, note, warning
from trtkit.vision.checks.geometry import Fit
from trtkit.vision.checks.recipe import Recipe
from trtkit.vision.checks.tensor_layouts import Reading
from trtkit.vision.checks.values import Explanation, Formula

_LAYOUTS = {"nchw": "channels first (NCHW)", "nhwc": "channels last (NHWC)"}
_PLACES = {
    "letterbox": "scaled to fit, centred and padded",
    "letterbox-corner": "scaled to fit, and padded on the right and below",
    "stretch": "stretched to fill the input",
    "crop": "scaled to cover the input, and cropped",
}


def _numbers(values: np.ndarray, digits: int = 3) -> str:
    texts = [f"{float(f'{value:.{digits}g}') + 0:g}" for value in np.round(values, 6)]
    return texts[0] if len(set(texts)) == 1 else f"({', '.join(texts)})"


def _span(flat: np.ndarray) -> str:
    return f"values from {float(flat.min()):.4g} to {float(flat.max()):.4g}"


def _spelled(formula: Formula | Recipe) -> str:
    scale = formula.scale
    text = "pixel" if scale == 1 else f"pixel / {1 / scale:.5g}" if scale < 1 else f"pixel * {scale:.4g}"
    if formula.mean.any():
        text += f" - {_numbers(formula.mean)}"
    return text if (formula.std == 1).all() else f"({text}) / {_numbers(formula.std)}"


def arrangement(reading: Reading, expected: Recipe) -> Iterator[Finding]:
    axes = "(2, 0, 1)" if expected.layout == "nchw" else "(1, 2, 0)"
    move = (
        f"move the channel axis with transpose{axes}, and copy the result; in C++, change the index that you write to"
    )
    if reading.depth > 1 and reading.layout != expected.layout:
        message = f"the values lie {_LAYOUTS[reading.layout]}, but the model reads {_LAYOUTS[expected.layout]}"
        reshaped = "the shape is right, but reshape and view do not move values" * (reading.declared == expected.layout)
        yield error("input-layout", message, evidence=reshaped, help=move)
    elif reading.declared not in ("", expected.layout):
        message = f"the shape says {_LAYOUTS[reading.declared]}, but the model takes {_LAYOUTS[expected.layout]}"
        yield error("input-layout", message, help="the values are in the right order, so reshape it")
    if reading.turn:
        advice = (
            "look for `::-1` on the wrong axis, for swapped x and y, and for an EXIF rotation that one reader ignores"
        )
        yield error("input-layout", f"the image in the tensor is {reading.turn}", help=advice)
    if reading.depth != expected.depth:
        message = (
            f"the tensor has {reading.depth} channel{'s' * (reading.depth > 1)}, but the model takes {expected.depth}"
        )
        yield error("input-layout", message, help=f"convert the image to {expected.channels.upper()} first")
    if expected.size not in (None, reading.size):
        advice = (
            "cv2.resize and Pillow take (width, height)" if expected.size == reading.size[::-1] else "resize to that"
        )
        message = f"the tensor's height and width are {reading.size}, but the model takes {expected.size}"
        yield error("shape-mismatch", message, help=advice)


def values(found: Explanation, reading: Reading, expected: Recipe) -> Iterator[Finding]:
    formula = found.formula
    evidence = f"{_span(reading.flat)}, made as {_spelled(formula)}"
    advice = f"compute {_spelled(expected)}, in floating point"
    if formula.wrong_scale:
        times = formula.scale / expected.scale
        how = f"{times:.3g} times too large" if times > 1 else f"{1 / times:.3g} times too small"
        yield error("input-scale", f"pixel values are {how}", evidence=evidence, help=advice)
    if formula.wrong_normalisation:
        if not expected.mean.any() and (expected.std == 1).all():
            message = (
                "values are normalised"
                + f" ({formula.name})" * bool(formula.name)
                + ", but the model expects no mean or std"
            )
        elif formula.name == "none":
            message = "values are not normalised with the model's mean and std"
        else:
            message = "values are normalised with another mean and std" + f" ({formula.name})" * bool(formula.name)
        yield error("input-normalization", message, evidence=evidence, help=advice)
    if found.order != expected.channels and reading.depth > 1:
        advice = "reverse the channel axis once: image[..., ::-1], cv2.cvtColor, or swapRB in blobFromImage"
        if found.order != expected.channels[::-1]:
            advice = "copy each of the image's three channels to its own place"
        message = f"the channels are {found.order.upper()}, but the model expects {expected.channels.upper()}"
        yield error("channel-order", message, help=advice)
    elif not found.certain:
        message = "red and blue are alike in this image, so their order was not checked"
        yield note("weak-evidence", message, help="check a colourful image too")


def wrong_padding(fit: Fit, formula: Formula, expected: Recipe) -> np.ndarray | None:
    """The padding as a pixel, unless it is right as the model sees it, or will be once the formula is put right."""
    own = Formula(expected.scale, expected.mean, expected.std)
    for colour in fit.colours.values():
        if colour is not None:
            colour = np.resize(colour, expected.depth)
            pixel = formula.pixels(colour)
            if all(np.abs(one - expected.padding).max() > 2.5 for one in (pixel, pixel[::-1], own.pixels(colour))):
                return pixel
    return None


def placement(fit: Fit, wanted: Fit, formula: Formula, expected: Recipe, same: bool) -> Iterator[Finding]:
    """`wanted` is the expected placement, and `same` says that this image cannot tell the two apart."""
    fix = f"the image must be {_PLACES[expected.resize]}"
    if letterboxed := expected.resize.startswith("letterbox"):
        fix += f" with {_numbers(expected.padding)}, before values are scaled"
    evidence = f"the image fills {_spot(fit)}; expected {_spot(wanted)}"
    if fit.kind in ("stretch", "crop") and fit.kind != expected.resize:
        message = f"the image is {_PLACES[fit.kind]}" + ", not letterboxed" * letterboxed
        yield error("stretched-not-letterboxed", message, evidence=evidence * letterboxed, help=fix)
        return
    if fit.kind != expected.resize:
        if not letterboxed:
            yield error(
                "letterbox-padding", "the image is padded, but should fill the input", evidence=evidence, help=fix
            )
            return
        ratios = np.divide(fit.target.size, wanted.target.size)
        if np.abs(np.subtract(fit.target.size, wanted.target.size)).max() <= 2:
            yield error("letterbox-padding", "the padding is on the wrong sides", evidence=evidence, help=fix)
        elif abs(ratios[0] / ratios[1] - 1) > 0.02 + 2 / min(fit.target.size):
            yield error(
                "stretched-not-letterboxed", "the image is padded, but also distorted", evidence=evidence, help=fix
            )
        else:
            yield warning("letterbox-padding", "the image is smaller than would fit", evidence=evidence, help=fix)
    if not fit.uniform:
        message = "the padding is not one colour: it repeats the image, or was never filled"
        yield error("letterbox-padding", message, help=fix)
    elif (pixel := wrong_padding(fit, formula, expected)) is not None:
        message = f"the padding has the pixel value {_numbers(pixel.round(), 6)}, not {_numbers(expected.padding)}"
        yield error("letterbox-padding", message, help=fix)
    elif same:
        message = "the image has the input's proportions, so stretching and padding were not checked"
        yield note("weak-evidence", message, help="check a wide or a tall image too")


def _spot(fit: Fit) -> str:
    height, width = fit.target.size
    return f"{width:.0f}x{height:.0f} at x={fit.target.left:.0f}, y={fit.target.top:.0f}"


def unreadable(reading: Reading, expected: Recipe) -> Finding:
    """For a tensor in which the image was not found."""
    flat = reading.flat
    if broken := int((~np.isfinite(flat)).sum()):
        message = f"{broken:,} of the tensor's {flat.size:,} values are NaN or infinite"
        return error(
            "input-unrelated", message, help="look for a division by zero, and for memory that was never filled"
        )
    levels = np.unique(flat)
    if len(levels) <= 3 and np.mean(flat == 0) > 0.2 and levels[0] == 0 and levels[-1] <= 1:
        advice = f"compute {_spelled(expected)} in floating point; if it is, check that the image is copied in at all"
        message = "nearly all of the image became 0, likely through an integer division by 255"
        return error("input-scale", message, evidence=f"the only values are {_numbers(levels)}", help=advice)
    return error(
        "input-unrelated",
        "the image was not found in the tensor",
        evidence=f"read as {flat.dtype.name} at {reading.size}: {_span(flat)}",
        help="check that both come from the same frame, that rows are copied with the image's own stride, and that "
        "GPU work had finished; for a raw dump, give `size` and `dtype`",
    )
