"""`check_preprocessing`: how an input tensor made by other code differs from what the model expects."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image

from trtkit.findings import Finding, notices
from trtkit.vision.checks import geometry, messages, tensor_layouts, values
from trtkit.vision.checks.areas import Box, SourceImage
from trtkit.vision.checks.geometry import Fit
from trtkit.vision.checks.input_spec import InputSpec
from trtkit.vision.checks.result import PicturedReport
from trtkit.vision.checks.tensor_layouts import TensorLayout
from trtkit.vision.images import as_frame
from trtkit.vision.preprocess import PADDING, as_size, per_channel


def check_preprocessing(
    bgr_image: Any,
    tensor: Any,
    *,
    size: int | Sequence[int] | None = None,
    channels: str = "rgb",
    layout: str = "nchw",
    resize: str = "letterbox",
    padding: float | Sequence[float] = PADDING,
    scale: float = 1 / 255,
    mean: float | Sequence[float] = 0,
    std: float | Sequence[float] = 1,
    dtype: str | None = None,
) -> PicturedReport:
    """Name each mistake in a tensor that your own code made from an image. The defaults are what Ultralytics does.

    Args:
        bgr_image: an array as `cv2.imread` gives it, a path or a PIL image.
        tensor: an array on the host or the GPU, a `.npy` file, or a raw dump as a file or bytes. Of a batch, the
            first image is checked.
        size: the model's input, as a side or (height, width). By default any size is accepted.
        channels: "rgb", "bgr" or "grey".
        layout: "nchw" or "nhwc".
        resize: "letterbox", "letterbox-corner" (padded right and below), "stretch" or "crop" (from the centre).
        padding: the letterbox's colour, as pixel values.
        scale, mean, std: the model expects `(pixel * scale - mean) / std`.
        dtype: the type in a raw dump, if the guess is wrong: "float32", "float16", "uint8" or "float64".

    Returns:
        A `Report` with a finding for each mistake. Its `expected` and `actual` are BGR images of the right input and of
        what the model sees in your tensor.

    Raises:
        TrtkitError: `image-invalid` if the image cannot be read, `file-not-found` or `file-unreadable` for the tensor's
            file, or `invalid-argument` for a bad setting or a tensor that cannot hold an image.

    Example:
        >>> import trtkit
        >>> from trtkit.examples import scenes
        >>> from trtkit.vision.letterboxing import letterbox
        >>> image, _ = scenes.digit_scene()
        >>> tensor, _ = letterbox(image, (160, 160))
        >>> trtkit.check_preprocessing(image, tensor[:, ::-1]).codes
        ['channel-order']
    """
    depth = 1 if channels == "grey" else 3
    factor = per_channel("scale", scale, 1, positive=True).item()
    means, stds = per_channel("mean", mean, depth), per_channel("std", std, depth, positive=True)
    input_size = None if size is None else as_size(size)
    fill = per_channel("padding", padding, depth)
    expected = InputSpec(factor, means, stds, input_size, channels, layout, resize, fill)
    with notices.collecting() as noticed:
        bgr = as_frame(bgr_image).bgr()
    layouts = tensor_layouts.candidates(tensor, expected, (bgr.shape[0], bgr.shape[1]), dtype)
    image = SourceImage(bgr, min(max(layouts[0].size), 1280))
    best, fits = _best_layout(image, layouts)
    seen = best.to_hwc(expected.layout if best.depth == depth else best.order)
    return PicturedReport(
        [*_findings(image, best, fits, expected), *noticed],
        _expected_image(bgr, best.size, expected),
        expected.to_bgr(seen[..., np.arange(depth) % best.depth]),
        ("What the model expects", "What it sees in your tensor"),
    )


def _best_layout(image: SourceImage, layouts: list[TensorLayout]) -> tuple[TensorLayout, list[Fit]]:
    """The layout that shows the image best, with its placements. A later one has to be clearly better."""
    best: tuple[float, TensorLayout, list[Fit]] = (np.inf, layouts[0], [])
    for layout in itertools.chain(layouts, tensor_layouts.reoriented(layouts[:4])):
        rival = layout.size == best[1].size and not layout.orientation  # a smooth image fits even in the wrong order
        if best[0] < (0.01 if rival else geometry.GOOD_FIT):
            break
        if np.isfinite(layout.flat).all():
            fits = geometry.fits(image, layout.upright())
            cost = min((fit.penalised_cost for fit in fits if fit.related()), default=4)
            if cost < (0.8 if rival else 0.5) * best[0]:
                best = cost, layout, fits
    return best[1:]


def _findings(image: SourceImage, layout: TensorLayout, fits: list[Fit], expected: InputSpec) -> Iterator[Finding]:
    related = [fit for fit in fits if fit.related()]
    if not related:
        plain = TensorLayout(layout.flat, layout.size, layout.declared or expected.layout, layout.declared)
        yield from messages.layout_findings(plain, expected)
        yield messages.image_not_found(layout, expected)
        return
    ideal = min((fit for fit in fits if fit.kind == expected.resize), key=lambda fit: fit.cost)
    fit = _best_fit(related, ideal, expected)
    found = values.explain(fit.image, fit.tensor, expected)
    if found.formula.fitted:  # on a smooth slope, the half pixel between two ways of resizing looks like a mean
        others = (values.explain(grid, fit.tensor, expected) for grid in geometry.samplings(fit, image))
        found = next((other for other in others if not other.formula.fitted), found)
    yield from messages.layout_findings(layout, expected)
    yield from messages.value_findings(found, layout, expected)
    yield from messages.placement_findings(fit, ideal, found.formula, expected, same=not fits[0].colours)


def _best_fit(fits: list[Fit], ideal: Fit, expected: InputSpec) -> Fit:
    """Prefer the expected placement if it fits nearly as well as the best, unless its padding is uneven."""
    best = min(fits, key=lambda fit: fit.penalised_cost)
    close = [fit for fit in fits if fit.uniform and fit.cost <= 1.25 * best.cost + 0.01]
    if ideal.uniform and ideal in fits and ideal.cost <= 1.5 * best.cost + 0.06:
        formula = values.explain(ideal.image, ideal.tensor, expected).formula
        if messages.wrong_padding(ideal, formula, expected) is None:
            return ideal
    # Uniform borders that the placement does not account for are the image's own only if it fits better.
    return min(close, key=_tie_break, default=best)


def _tie_break(fit: Fit) -> tuple[bool, float, int]:
    """Where placements fit alike, as for an image of one colour, the one with the least padding explains most."""
    return fit.kind in ("crop", "elsewhere"), round(fit.cost, 6), len(fit.colours)


def _expected_image(bgr: np.ndarray, size: tuple[int, int], expected: InputSpec) -> np.ndarray:
    placements = geometry.placements((bgr.shape[0], bgr.shape[1]), size)
    _, target, source = next(item for item in placements if item[0] == expected.resize)
    top, left, bottom, right = map(int, target)
    part = Box(0, 0, *bgr.shape[:2]).part(Box(*np.clip(source, 0, 1)))
    resized = Image.fromarray(np.ascontiguousarray(bgr)).resize(
        (right - left, bottom - top),
        Image.Resampling.BILINEAR,
        (part.left, part.top, min(part.right, bgr.shape[1]), min(part.bottom, bgr.shape[0])),
    )
    canvas = np.full((*size, expected.depth), expected.padding)
    canvas[top:bottom, left:right] = expected.ordered(np.asarray(resized))
    return expected.to_bgr(expected.values(canvas))
