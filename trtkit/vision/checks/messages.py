"""The findings of `check_preprocessing`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from trtkit.findings import Finding, error, note, warning
from trtkit.findings.terminal import plural
from trtkit.vision.checks.geometry import Fit
from trtkit.vision.checks.input_spec import Formula, InputSpec
from trtkit.vision.checks.tensor_layouts import TensorLayout
from trtkit.vision.checks.values import Explanation

_LAYOUTS = {"nchw": "channels first (NCHW)", "nhwc": "channels last (NHWC)"}
_RESIZES = {
    "letterbox": "scaled to fit, centred and padded",
    "letterbox-corner": "scaled to fit, and padded on the right and below",
    "stretch": "stretched to fill the input",
    "crop": "scaled to cover the input, and cropped",
}


def _numbers(values: np.ndarray, digits: int = 3) -> str:
    texts = [f"{float(f'{value:.{digits}g}') + 0:g}" for value in np.round(values, 6)]
    return texts[0] if len(set(texts)) == 1 else f"({', '.join(texts)})"


def _range_text(flat: np.ndarray) -> str:
    return f"values from {float(flat.min()):.4g} to {float(flat.max()):.4g}"


def _formula_text(formula: Formula) -> str:
    text = "pixel"
    if formula.scale != 1:
        text += f" / {1 / formula.scale:.5g}" if formula.scale < 1 else f" * {formula.scale:.4g}"
    if formula.mean.any():
        text += f" - {_numbers(formula.mean)}"
    return text if (formula.std == 1).all() else f"({text}) / {_numbers(formula.std)}"


def layout_findings(layout: TensorLayout, expected: InputSpec) -> Iterator[Finding]:
    if layout.depth > 1 and layout.order != expected.layout:
        message = f"the values lie {_LAYOUTS[layout.order]}, but the model reads {_LAYOUTS[expected.layout]}"
        reshaped = layout.declared == expected.layout
        evidence = "the shape is right, but reshape and view do not move values" if reshaped else ""
        call = "transpose(2, 0, 1)" if expected.layout == "nchw" else "transpose(1, 2, 0)"
        advice = f"move the channel axis with {call}, and copy the result; in C++, change the index that you write to"
        yield error("input-layout", message, evidence=evidence, help=advice)
    elif layout.declared not in ("", expected.layout):
        message = f"the shape says {_LAYOUTS[layout.declared]}, but the model takes {_LAYOUTS[expected.layout]}"
        yield error("input-layout", message, help="the values are in the right order, so reshape it")
    if layout.orientation:
        advice = "look for `::-1` on the wrong axis, swapped x and y, or an EXIF rotation that one reader ignores"
        yield error("input-layout", f"the image in the tensor is {layout.orientation}", help=advice)
    if layout.depth != expected.depth:
        message = f"the tensor has {plural(layout.depth, 'channel')}, but the model takes {expected.depth}"
        yield error("input-layout", message, help=f"convert the image to {expected.channels.upper()} first")
    if expected.size not in (None, layout.size):
        swapped = expected.size == layout.size[::-1]
        advice = "cv2.resize and Pillow take (width, height)" if swapped else "resize to that"
        message = f"the tensor's height and width are {layout.size}, but the model takes {expected.size}"
        yield error("shape-mismatch", message, help=advice)


def value_findings(found: Explanation, layout: TensorLayout, expected: InputSpec) -> Iterator[Finding]:
    formula = found.formula
    evidence = f"{_range_text(layout.flat)}, made as {_formula_text(formula)}"
    advice = f"compute {_formula_text(expected)}, in floating point"
    if formula.wrong_scale:
        times = formula.scale / expected.scale
        how = f"{times:.3g} times too large" if times > 1 else f"{1 / times:.3g} times too small"
        yield error("input-scale", f"pixel values are {how}", evidence=evidence, help=advice)
    if formula.wrong_normalisation:
        name = f" ({formula.name})" if formula.name else ""
        if not expected.mean.any() and (expected.std == 1).all():
            message = f"values are normalised{name}, but the model expects no mean or std"
        elif formula.name == "none":
            message = "values are not normalised with the model's mean and std"
        else:
            message = f"values are normalised with another mean and std{name}"
        yield error("input-normalization", message, evidence=evidence, help=advice)
    if found.order != expected.channels and layout.depth > 1:
        advice = "reverse the channel axis once: image[..., ::-1], cv2.cvtColor, or swapRB in blobFromImage"
        if found.order != expected.channels[::-1]:
            advice = "copy each of the image's three channels to its own place"
        message = f"the channels are {found.order.upper()}, but the model expects {expected.channels.upper()}"
        yield error("channel-order", message, help=advice)
    elif not found.certain:
        message = "red and blue are alike in this image, so their order was not checked"
        yield note("weak-evidence", message, help="check a colourful image too")


def wrong_padding(fit: Fit, formula: Formula, expected: InputSpec) -> np.ndarray | None:
    """The padding as a pixel, unless it is right as the model sees it, or will be once the formula is fixed."""
    for colour in fit.colours.values():
        if colour is not None:
            colour = np.resize(colour, expected.depth)
            pixel = formula.pixels(colour)
            if all(np.abs(one - expected.padding).max() > 2.5 for one in (pixel, pixel[::-1], expected.pixels(colour))):
                return pixel
    return None


def placement_findings(fit: Fit, ideal: Fit, formula: Formula, expected: InputSpec, same: bool) -> Iterator[Finding]:
    """`ideal` is the expected placement. `same` means that letterboxing and stretching this image are the same."""
    fix = f"the image must be {_RESIZES[expected.resize]}"
    if letterboxed := expected.resize.startswith("letterbox"):
        fix += f" with {_numbers(expected.padding)}, before values are scaled"
    if fit.kind != expected.resize:
        evidence = f"the image fills {_target_text(fit)}; expected {_target_text(ideal)}"
        padded = fit.kind not in ("stretch", "crop")
        finding = _wrong_placement(fit, ideal, letterboxed)
        yield replace(finding, evidence=evidence if padded or letterboxed else "", help=fix)
        if not (padded and letterboxed):
            return
    if not fit.uniform:
        message = "the padding is not one colour: it repeats the image, or was never filled"
        yield error("letterbox-padding", message, help=fix)
    elif (pixel := wrong_padding(fit, formula, expected)) is not None:
        message = f"the padding has the pixel value {_numbers(pixel.round(), 6)}, not {_numbers(expected.padding)}"
        yield error("letterbox-padding", message, help=fix)
    elif same:
        message = "the image has the input's proportions, so stretching and padding were not checked"
        yield note("weak-evidence", message, help="check a wide or a tall image too")


def _wrong_placement(fit: Fit, ideal: Fit, letterboxed: bool) -> Finding:
    if fit.kind in ("stretch", "crop"):
        message = f"the image is {_RESIZES[fit.kind]}"
        return error("stretched-not-letterboxed", f"{message}, not letterboxed" if letterboxed else message)
    if not letterboxed:
        return error("letterbox-padding", "the image is padded, but should fill the input")
    if np.abs(np.subtract(fit.target.size, ideal.target.size)).max() <= 2:
        return error("letterbox-padding", "the padding is on the wrong sides")
    ratios = np.divide(fit.target.size, ideal.target.size)
    if abs(ratios[0] / ratios[1] - 1) > 0.02 + 2 / min(fit.target.size):
        return error("stretched-not-letterboxed", "the image is padded, but also distorted")
    return warning("letterbox-padding", "the image is smaller than would fit")


def _target_text(fit: Fit) -> str:
    height, width = fit.target.size
    return f"{width:.0f}x{height:.0f} at x={fit.target.left:.0f}, y={fit.target.top:.0f}"


def image_not_found(layout: TensorLayout, expected: InputSpec) -> Finding:
    flat = layout.flat
    if broken := int((~np.isfinite(flat)).sum()):
        message = f"{broken:,} of the tensor's {flat.size:,} values are NaN or infinite"
        advice = "look for a division by zero, and for uninitialised memory"
        return error("input-unrelated", message, help=advice)
    levels = np.unique(flat)
    if len(levels) <= 3 and np.mean(flat == 0) > 0.2 and levels[0] == 0 and levels[-1] <= 1:
        advice = (
            f"compute {_formula_text(expected)} in floating point; if it is, check that the image is copied in at all"
        )
        message = "nearly all of the image became 0, likely through an integer division by 255"
        return error("input-scale", message, evidence=f"the only values are {_numbers(levels)}", help=advice)
    return error(
        "input-unrelated",
        "the image was not found in the tensor",
        evidence=f"read as {flat.dtype.name} at {layout.size}: {_range_text(flat)}",
        help="check that both come from the same frame, that rows are copied with the image's own stride, and that "
        "GPU work had finished; for a raw dump, give `size` and `dtype`",
    )
